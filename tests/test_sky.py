import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scipy.stats import kstest, norm

from lisamesh import InputError
from lisamesh.results.sky import SQUARE_DEGREES, SkyDensity, unit_vectors

ARCMINUTE = np.radians(1 / 60)


def turned(longitude, latitude, seed):
    x, y, z = Rotation.random(rng=seed).apply(unit_vectors(longitude, latitude)).T
    return np.arctan2(y, x) % (2 * np.pi), np.arctan2(z, np.hypot(x, y))


def spot(rng, n, widths=(ARCMINUTE, ARCMINUTE / 5)):
    area = 2 * np.pi * np.prod(widths)
    return rng.normal(0, widths, (n, 2)).T, lambda level: -area * np.log(1 - level)


def eight_modes(rng, n):
    weights, width = np.array([0.4, 0.25, 0.15, 0.1, 0.05, 0.03, 0.015, 0.005]), 0.002
    mode = rng.choice(8, n, p=weights)
    x, y = rng.normal(0, width, (2, n))

    def area(level):  # a mode whose peak is above the cut c holds w - c, in 2πσ² ln(w / c)
        cuts = np.geomspace(0.4, 1e-5, 5000)
        cut = np.interp(level, np.maximum(weights[:, None] - cuts, 0).sum(axis=0), cuts)
        return 2 * np.pi * width**2 * np.log(np.maximum(weights / cut, 1)).sum()

    return (mode * np.pi / 2 + x / np.cos(0.5), np.where(mode < 4, 0.5, -0.5) + y), area


def arc(rng, n):
    """Along a circle of latitude, 500 times longer than it is wide."""
    (x, y), area = spot(rng, n, (0.25, 0.0005))
    return (x / np.cos(1.2), 1.2 + y), area


def ring(rng, n):
    angles = rng.uniform(0, 2 * np.pi, n), rng.normal(0.8, 0.003, n)
    return angles, lambda level: 2 * np.pi * np.cos(0.8) * 0.006 * norm.ppf(0.5 + level / 2)


def whole_sky(rng, n):
    angles = rng.uniform(0, 2 * np.pi, n), np.arcsin(rng.uniform(-1, 1, n))
    return angles, lambda level: 4 * np.pi * level


def dipole(rng, n):
    """The density is 1 + sin(latitude)."""
    angles = rng.uniform(0, 2 * np.pi, n), np.arcsin(2 * np.sqrt(rng.uniform(size=n)) - 1)
    return angles, lambda level: 4 * np.pi * (1 - np.sqrt(1 - level))


SHAPES = [spot, eight_modes, arc, ring, whole_sky, dipole]


@pytest.mark.parametrize("shape", SHAPES)
def test_areas_match_closed_forms(shape):
    angles, area = shape(np.random.default_rng(1), 20000)
    sky = SkyDensity(*turned(*angles, 2))
    for level in (0.5, 0.9):
        assert sky.area(level) == pytest.approx(area(level) * SQUARE_DEGREES, rel=0.07)


@pytest.mark.parametrize("shape", SHAPES)
def test_levels_are_calibrated_with_few_samples_and_repeats(shape):
    rng = np.random.default_rng(3)
    samples = np.array(turned(*shape(rng, 2000)[0], 4))
    sky = SkyDensity(*np.repeat(samples, rng.integers(1, 6, 2000), axis=1))
    levels = sky.searched_probability(*turned(*shape(rng, 5000)[0], 4))
    assert kstest(levels, "uniform").statistic < 0.06  # 1.7 / √800, for the held-out samples


@settings(max_examples=8)
@given(st.floats(-6, -1), st.floats(0, 2), st.sampled_from([0, np.pi / 2, -np.pi / 2, 1]))
def test_no_scale_pole_or_seam_is_special(log_width, log_aspect, latitude):
    widths = 10**log_width * np.array([1, 10 ** (-log_aspect * min(1, (log_width + 6) / 2))])
    angles, area = spot(np.random.default_rng(5), 6000, widths)
    x, y, z = Rotation.from_euler("y", -latitude).apply(unit_vectors(*angles)).T
    sky = SkyDensity(np.arctan2(y, x) % (2 * np.pi), np.arctan2(z, np.hypot(x, y)))
    assert sky.area(0.9) == pytest.approx(area(0.9) * SQUARE_DEGREES, rel=0.08)
    assert sky.searched_probability(0, latitude) < 0.05
    assert sky.searched_probability(np.pi, -latitude) > 0.999


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("minor", [0.01, 0.08, 0.15])
def test_a_minor_mode_far_away_is_never_lost(minor, seed):
    rng = np.random.default_rng(seed)
    (x, y), _ = spot(rng, 8000, (0.05, 0.01))
    y += np.where(rng.uniform(size=8000) < minor, -1.2, 1.2)
    sky = SkyDensity(*turned(x, y, seed))
    peaks = sky.density(*turned([0, 0], [-1.2, 1.2], seed))
    assert peaks[0] / peaks.sum() == pytest.approx(minor, rel=0.5)


def test_a_fixed_position_has_no_area_and_bad_input_is_refused():
    sky = SkyDensity(np.full(100, 1.0), np.full(100, 0.3))
    assert sky.area(0.9) < 1e-8 and sky.searched_probability(1.0, 0.31) == 1
    with pytest.raises(InputError, match="between 0 and 1"):
        sky.area(90)
    with pytest.raises(InputError, match="finite"):
        SkyDensity([np.nan], [0.0])
