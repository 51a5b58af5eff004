import numpy as np
import pytest
from common import PHENOM_D, REF, assert_contains, exact_of, record_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp, sici

import lisamesh
from lisamesh.likelihood.band_nodes import mismatches, place_nodes
from lisamesh.likelihood.bands import Bands
from lisamesh.meshfree.fitting import interpolant_through
from lisamesh.meshfree.region import Region
from lisamesh.physics.band_response import BandResponse, band_carrier
from lisamesh.physics.detector import XYZ_TO_AET, Detector
from lisamesh.physics.frames import direction, lisa_time
from lisamesh.physics.parameters import Source, from_chirp_times, to_chirp_times, to_smooth
from lisamesh.physics.response import Response
from lisamesh.settings import BandedSettings

DETECTOR = Detector()
EDGES = np.array([1e-4, 1.1e-4, 2e-3, 3e-3, 0.03, 0.1])
STILL = np.zeros(len(EDGES) - 1)


def averaged(source):
    time = lisa_time(source, DETECTOR.orbit)
    return BandResponse(DETECTOR, PHENOM_D, EDGES, time, STILL)(source.batch)[0][0]


def by_quadrature(source):
    x, weights = np.polynomial.legendre.leggauss(32)
    f = (EDGES[:-1, None] + np.outer(np.diff(EDGES), (x + 1) / 2)).ravel()
    time, gain = lisa_time(source, DETECTOR.orbit), band_carrier(DETECTOR, f).conj()
    response = Response(DETECTOR, PHENOM_D, f, time, 0 * f[None], gain * np.ones((3, 1)))
    delay = BandResponse(DETECTOR, PHENOM_D, EDGES, time, STILL)(source.batch)[1]
    values = response(source.batch)[0, 0] * np.exp(2j * np.pi * f * delay)
    return (values.reshape(3, -1, 32) @ weights / 2).T


@given(st.floats(0, 6.28), st.floats(-1.57, 1.57), st.floats(0, 3.14), st.floats(0, 3.14))
def test_band_means_match_quadrature_of_the_response(longitude, latitude, iota, psi):
    source = REF._replace(
        ecliptic_longitude=longitude, ecliptic_latitude=latitude, iota=iota, psi=psi
    )
    assert_allclose(averaged(source), by_quadrature(source), atol=3e-6 / REF.luminosity_distance)


@pytest.mark.parametrize("tilt", [0, 1e-9, 1.4e-3, 1.5e-3])
def test_a_wave_along_an_arm_has_its_limit(tilt):
    source = REF
    for _ in range(3):  # the arm's direction depends on the arrival time
        x, y, z = np.subtract(*DETECTOR.orbit.offsets(lisa_time(source, DETECTOR.orbit))[:2])
        latitude = np.arctan2(z, np.hypot(x, y)) + tilt
        source = source._replace(ecliptic_longitude=np.arctan2(y, x), ecliptic_latitude=latitude)
    assert_allclose(averaged(source), by_quadrature(source), atol=3e-6 / REF.luminosity_distance)


def test_band_means_match_the_closed_forms_in_si_and_ci():
    source = REF._replace(iota=np.pi / 2, psi=0.0, phase=0.0, luminosity_distance=0.5)
    longitude, latitude, length = REF.ecliptic_longitude, REF.ecliptic_latitude, 2.5e9 / 299792458
    k, u = -direction(longitude, latitude), direction(longitude - np.pi / 2, 0.0)
    v = direction(longitude, latitude + np.pi / 2)
    places = DETECTOR.orbit.offsets(lisa_time(source, DETECTOR.orbit)) / length

    def arm(sender, receiver):
        n, x = places[receiver] - places[sender], 2 * np.pi * length * EDGES
        along, start, total = k @ n, k @ places[sender], 0
        for factor, delay in (
            (along - 1, start),
            (along + 1, 2 + start),
            (-2 * along, 1 + along + start),
        ):
            si, ci = sici(np.abs(x * delay))
            total += factor * (np.sign(delay) * si + 1j * ci)
        return ((u @ n) ** 2 - (v @ n) ** 2) * -np.diff(total) / np.diff(x) / (along**2 - 1)

    xyz = [arm(home, (home + 2) % 3) - arm(home, (home + 1) % 3) for home in range(3)]
    assert_allclose(averaged(source).T, XYZ_TO_AET @ xyz, atol=1e-9)


def test_an_interpolant_passes_through_its_nodes_and_follows_the_function():
    rng = np.random.default_rng(0)
    points = np.pad(rng.uniform(-1, 1, (500, 2)), ((0, 0), (0, 2)), constant_values=0.3)
    values = np.column_stack([np.sin(2 * points[:, 0] + points[:, 1]), np.exp(points[:, 1])])
    region = Region.around(points, np.array([[-2.0] * 4, [2.0] * 4]), 1.1)
    fit = interpolant_through(region, points[:300], values[:300], 5, np.ones(2), 1e-9)
    assert_allclose(fit(points[:300]), values[:300], atol=1e-6)
    assert_allclose(fit(points[300:]), values[300:], atol=2e-4)


@given(st.floats(10, 17), st.floats(-4, -0.01))
def test_chirp_times_round_trip(log_chirp_mass, log_ratio):
    point = np.array([log_chirp_mass, log_ratio, 0, 0])
    assert_allclose(from_chirp_times(to_chirp_times(point)), point, atol=1e-9)


def test_nodes_fill_the_box_or_the_contour_that_was_asked_for():
    bands, centre = Bands(exact_of(record_of()), REF, 20, "log"), to_smooth(REF.intrinsic)
    bounds = np.array([[0, -3, *centre[2:]], [30, 0, *centre[2:]]])
    ((_, nodes),) = place_nodes(bands, REF.batch, bounds, BandedSettings(nodes=100))
    ends = np.tile(centre, (4, 1))
    ends[:2, 0], ends[2:, 1] = np.quantile(nodes[:, :2], [0, 1], axis=0).T
    moved = to_chirp_times(ends) - to_chirp_times(centre)
    assert_allclose([*moved[:2, 0], *moved[2:, 1]], [2.5, -2.5, 2.5, -2.5], rtol=0.05)

    settings = BandedSettings(nodes=200, region="contour", match=0.9999)
    guide = REF._replace(mass_1=1e6 + np.array([0, 1, -1]), mass_2=5e5 + np.array([1, 0, 0]))
    ((_, nodes),) = place_nodes(bands, guide.batch, bounds, settings)
    assert 0.9e-4 < mismatches(bands, nodes).max() < 1e-4


@pytest.fixture(scope="module")
def source(finished_run):
    return lisamesh.load_results(finished_run[0]).sources[0]


@pytest.mark.parametrize("changes", [{}, {"patches": 2, "nodes": 500, "spacing": "snr"}])
def test_banded_with_spins_matches_its_direct_sum(source, changes):
    banded, rows = source.likelihood("banded", bands=40, **changes), source.samples[:40]
    assert banded.attempt(Source.of(source.samples).batch)[1].all()
    assert_allclose(banded(rows), banded.direct_sum(rows), rtol=0, atol=0.05)

    outside = {name: rows[name][0] for name in Source._fields} | {"mass_1": 1.1e6}
    late = outside | {"mass_1": rows["mass_1"][0], "coalescence_time": REF.coalescence_time + 4e3}
    for row in (outside, late):
        assert banded(row) == banded.direct_sum(row)


def test_the_banded_model_tends_to_the_exact_likelihood(source):
    exact, rows = source.likelihood("exact"), source.samples[:10]
    errors = {
        count: Bands(exact, Source.of(source.best_fit), count, "log")(rows) - exact(rows)
        for count in (50, 1000)
    }
    assert errors[1000].std() < errors[50].std() / 10
    assert abs(errors[1000].mean()) < abs(errors[50].mean()) / 30


def test_marginalising_over_phase_matches_quadrature():
    faint = REF._replace(luminosity_distance=5e6)
    bands = Bands(exact_of(record_of(faint), faint), faint, 30, "log")
    turned = faint._replace(phase=np.linspace(0, np.pi, 100, endpoint=False)).batch
    expected = logsumexp(bands.evaluate(turned)) - np.log(len(turned))
    assert_allclose(bands.over_phase(faint._asdict()), expected, atol=1e-6)


def test_a_banded_run_says_how_far_it_is_from_the_truth(data_file, tmp_path):
    config = {"priors": {"spin_1z": 0.2, "spin_2z": 0.4}, "banded": {"nodes": 200}}
    options = {"config": config, "likelihood": "Banded", "samples": 1000, "report": False}
    lisamesh.infer(data_file, tmp_path / "out", start=REF._asdict(), **options)
    (found,) = lisamesh.load_results(tmp_path / "out").sources
    rows, checks = found.samples[:30], found.checks
    assert_contains(found.samples, REF)
    assert_allclose(found.likelihood("banded")(rows), rows["log_likelihood"], rtol=0, atol=1e-3)
    errors = rows["log_likelihood"] - found.likelihood("exact")(rows)
    assert checks["likelihood"] == "banded" and checks["banded_interpolation_error"] < 0.05
    assert abs(errors.mean() - checks["banded_offset"]) < checks["banded_scatter"]
    assert any("bands bias" in warning for warning in found.warnings)


def test_too_few_vectors_give_no_posterior(data_file):
    config = {"priors": {"spin_1z": 0.2, "spin_2z": 0.4}, "banded": {"nodes": 60, "rank": 1}}
    options = {"config": config, "likelihood": "banded", "samples": 1000}
    (found,) = lisamesh.infer(data_file, start=REF._asdict(), **options).sources
    assert found.samples is None and "banded." in found.warnings[0]


def test_bad_banded_settings_are_named(source):
    with pytest.raises(lisamesh.InputError, match="Did you mean 'bands'"):
        source.likelihood("banded", band=50)
    with pytest.raises(lisamesh.InputError, match="has no setting 'bands'"):
        source.likelihood("meshfree", bands=50)
