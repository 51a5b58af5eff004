import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lisamesh.arrays import aligned
from lisamesh.meshfree.fitting import fit_interpolant
from lisamesh.meshfree.quadrature import choose_panels
from lisamesh.meshfree.region import Region

BOX = np.array([[-5.0] * 4, [5.0, 5.0, 5.0, 0.5]])


@given(st.floats(-0.8, 0.8), st.floats(1, 12))
def test_panels_hold_a_kink_and_integrate_its_square(kink, rate):
    x = np.linspace(-1, 1, 1500)
    measure = np.exp(-4 * x**2) * (x[1] - x[0])

    def function(x):
        return np.exp(1j * rate * x) * np.abs(x - kink) ** 1.5

    panels = choose_panels(x, measure, function(x)[None, None], 1e-5, multiple=2)
    held = panels.on(x).expand(function(panels.points))
    assert len(panels.points) % 16 == 0
    assert np.sqrt(measure @ abs(held - function(x)) ** 2) < 1e-4
    np.testing.assert_allclose(
        panels.weights @ abs(function(panels.points)) ** 2, measure @ abs(held) ** 2, rtol=1e-6
    )


def bent_cloud(count, rng):
    points = rng.normal(size=(count, 4)) * [0.5, 0.2, 0.01, 0.2]
    points[:, 2] += points[:, 0] ** 2
    return np.clip(points, *BOX)


def test_region_holds_its_points_and_its_draws():
    rng = np.random.default_rng(0)
    points = bent_cloud(2000, rng)
    region = Region.around(points, BOX, 2.0)
    draws = region.draw(2000, rng)
    assert abs(region.radius(points).max() - 0.5) < 1e-9
    assert 0.95 < region.radius(draws).max() <= 1
    assert np.all((draws >= BOX[0]) & (draws <= BOX[1]))


def test_interpolant_grows_to_meet_its_tolerance_and_knows_its_edge():
    def function(points):
        return np.sin(points @ np.linspace([0.2, 1, 0, 0.5], [1, 0, 0.7, 0.2], 30).T)

    rng = np.random.default_rng(0)
    guide, fresh = bent_cloud(4000, rng), bent_cloud(300, rng)
    region, sizes = Region.around(guide, BOX, 1.5), []
    for tolerance in (0.05, 1e-4):
        fit = fit_interpolant(function, region, guide, np.ones(30), tolerance, rng)
        assert np.quantile(np.linalg.norm(fit(fresh) - function(fresh), axis=1), 0.99) < tolerance
        sizes.append(fit.coefficients.size)
    assert sizes[1] > 2 * sizes[0]
    assert np.isnan(fit(np.array([[4.9, 4.9, -4.9, 0], [0, 0, 0, 0.51], [np.nan, 0, 0, 0]]))).all()


def test_patches_follow_a_jump_and_know_where_it_is():
    rng, box = np.random.default_rng(0), np.outer([-9, 9], np.ones(4))

    def function(x):
        return np.column_stack([np.sin(x[:, 0]) + 5.0 * (x[:, 1] > 0.2), x[:, 2] * x[:, 3]])

    guide, points = 0.4 * rng.normal(size=(2, 6000, 4))
    fit = fit_interpolant(function, Region.around(guide, box, 1.6), guide, np.ones(2), 0.01, rng)
    errors, torn = np.linalg.norm(fit(points) - function(points), axis=1), fit.is_torn(points)
    assert torn.mean() < 0.4 and np.mean(errors[~torn] > 1) < 0.01 < np.mean(errors > 1)


@pytest.mark.parametrize("offset", [-0.9, 0.1, 0.6])
def test_a_known_jump_needs_no_patches(offset):
    rng, box = np.random.default_rng(0), np.outer([-9, 9], np.ones(4))

    def seam(x):
        return x[:, 1] + 0.3 * x[:, 0] ** 2 - offset

    def function(x):
        jump = (5 + x[:, 2] * x[:, 0]) * (seam(x) > 0)
        return np.column_stack([np.sin(x[:, 0]) + jump, x[:, 2] * x[:, 3]])

    guide, points = 0.4 * rng.normal(size=(2, 6000, 4))
    region, seams = Region.around(guide, box, 1.6), [lambda x: x[:, 0] - 50, seam]
    fit = fit_interpolant(function, region, guide, np.ones(2), 0.01, rng, seams=seams)
    assert len(fit.seams) == 1 and not fit.sites.size
    assert np.quantile(np.linalg.norm(fit(points) - function(points), axis=1), 0.999) < 0.05


@pytest.mark.parametrize("shape", [(13,), (5, 96), (4, 0)])
def test_an_aligned_copy_starts_on_a_cache_line(shape):
    values = np.random.default_rng(0).normal(size=shape)
    copy = aligned(values, np.float32)
    np.testing.assert_array_equal(copy, values.astype(np.float32))
    assert copy.flags.c_contiguous and not (copy.size and copy.ctypes.data % 64)
