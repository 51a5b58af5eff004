import numpy as np
import pytest
from common import REF
from scipy import stats

from lisamesh import InputError
from lisamesh.inference.coordinates import Coordinates
from lisamesh.inference.priors import Prior
from lisamesh.inference.target import meshfree_target
from lisamesh.physics.frames import all_columns
from lisamesh.physics.orbits import EqualArmOrbit
from lisamesh.physics.parameters import Source
from lisamesh.sampling.charts import FittedChart
from lisamesh.settings import Settings

START, END = 1e7 - 3e5, 1e7 + 1e5


def coordinates_of(priors):
    return Coordinates(
        Prior(Settings.load({"priors": priors}).priors, START, END), EqualArmOrbit(), 1e7
    )


def weighted_prior_draws(priors, count=400_000):
    """Uniform points in the sampler's coordinates, and their weights, whose mean should be 1."""
    narrow = {"mass_1": [5e5, 2e6], "mass_2": [2e5, 1e6], "luminosity_distance": [1e3, 2e4]}
    coordinates, turn = coordinates_of(narrow | priors), 2 * np.pi
    low = np.array(
        [np.log(2e5), np.log(0.1), -1, -1, START - 1e7 - 600, 0, -1, -1, np.log(1e3), 0, 0]
    )
    high = np.array([np.log(2e6), 0, 1, 1, END - 1e7 + 600, turn, 1, 1, np.log(2e4), np.pi, turn])
    low, high = low[coordinates.free], high[coordinates.free]
    points = np.random.default_rng(0).uniform(low, high, (count, len(low)))
    sources, log_prior = coordinates.to_sources(points)
    return all_columns(Source(*sources.T), coordinates.orbit), np.exp(log_prior) * np.prod(
        high - low
    )


def assert_marginal(values, weights, cdf):
    order = np.argsort(values)
    assert np.abs(np.cumsum(weights[order]) / weights.sum() - cdf(values[order])).max() < 0.015


@pytest.mark.parametrize(
    ("priors", "name", "cdf"),
    [
        ({}, "iota", lambda x: (1 - np.cos(x)) / 2),
        ({}, "ecliptic_latitude", lambda x: (1 + np.sin(x)) / 2),
        ({}, "luminosity_distance", stats.uniform(1e3, 1.9e4).cdf),
        ({"mass_1": [1e6, 2e6]}, "mass_1", stats.uniform(1e6, 1e6).cdf),
        ({"mass_1": 1.5e6}, "mass_2", stats.uniform(2e5, 8e5).cdf),
        ({"mass_2": 4e5}, "mass_1", stats.uniform(5e5, 1.5e6).cdf),
        ({"mass_ratio": 0.5}, "mass_1", lambda x: np.clip((x**2 - 25e10) / 375e10, 0, 1)),
        ({"chirp_mass": 6e5, "mass_1": 1e6}, "psi", stats.uniform(0, np.pi).cdf),
        (
            {
                "chirp_mass": {"distribution": "log_uniform", "minimum": 5e5, "maximum": 7e5},
                "mass_ratio": {"distribution": "uniform", "minimum": 0.3},
            },
            "mass_ratio",
            stats.uniform(0.3, 0.7).cdf,
        ),
        (
            {"spin_1z": {"distribution": "normal", "mean": 0.1, "sigma": 0.2}},
            "spin_1z",
            stats.norm(0.1, 0.2).cdf,
        ),
        (
            {
                "luminosity_distance": {
                    "distribution": "power_law",
                    "exponent": 2,
                    "minimum": 1e3,
                    "maximum": 2e4,
                }
            },
            "luminosity_distance",
            lambda x: (x**3 - 1e9) / (8e12 - 1e9),
        ),
        (
            {"ecliptic_latitude": {"distribution": "uniform", "minimum": -1, "maximum": 1}},
            "ecliptic_latitude",
            stats.uniform(-1, 2).cdf,
        ),
        (
            {"ecliptic_longitude": [-1, 1]},
            "ecliptic_longitude",
            lambda x: np.minimum(x, 1) / 2 + np.maximum(x + 1 - 2 * np.pi, 0) / 2,
        ),
        (
            {"ecliptic_longitude": 2.0, "coalescence_time": 1e7},
            "ecliptic_latitude",
            lambda x: (1 + np.sin(x)) / 2,
        ),
        (
            {"lisa_psi": [0, np.pi / 2], "lisa_time": 1e7},
            "lisa_psi",
            stats.uniform(0, np.pi / 2).cdf,
        ),
    ],
)
def test_the_prior_is_normalised_and_has_its_marginals(priors, name, cdf):
    columns, weights = weighted_prior_draws(priors)
    assert weights.mean() == pytest.approx(1, abs=0.03)
    assert_marginal(columns[name], weights, cdf)
    for fixed, value in priors.items():
        if isinstance(value, float):
            np.testing.assert_allclose(columns[fixed], value, rtol=1e-9)


def test_the_log_prior_column_is_the_default_density():
    prior, columns = coordinates_of({}).prior, all_columns(REF, EqualArmOrbit())
    volume = (
        0.95 * 1e18 / 2 * 1.98**2 * (5e7 - 100) * 2 * np.pi * 2 * np.pi * 4 * np.pi * (END - START)
    )
    expected = np.log(np.sin(REF.iota) * np.cos(REF.ecliptic_latitude) / volume)
    assert prior.log_column_density(columns) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "priors",
    [
        {},
        {"mass_1": 1e6},
        {"iota": 0.9},
        {"psi": 0.7},
        {"lisa_latitude": 0.5},
        {"coalescence_time": 1e7},
    ],
)
def test_charts_invert_and_know_their_jacobians(finished_run, priors):
    source, coordinates = finished_run[1].sources[0], coordinates_of(priors)
    target, rng = meshfree_target(coordinates, source.likelihood()), np.random.default_rng(0)
    cloud = Source.of(source.samples).batch
    points = target.mirror(coordinates.from_sources(cloud[abs(cloud[:, 0] / 1e6 - 1) < 0.01]), rng)
    if "mass_1" in priors:  # keep the chirp mass inside the interpolant's region
        points[:, 0] = rng.normal(np.log(REF.mass_2 / REF.mass_1), 1e-5, len(points))
        points[:, 1:3] = rng.normal(REF[2:4], 1e-4, (len(points), 2))
    for chart in target.charts:
        fitted = FittedChart(chart, points)
        y, log_jacobian = fitted.forward(points)
        back, again = fitted.inverse(y)
        np.testing.assert_allclose(back, points, rtol=0, atol=1e-4)
        np.testing.assert_allclose(again, log_jacobian, rtol=0, atol=1e-5)
        # The map is triangular, and a shear in masses and spins, so the rest give the determinant.
        rest = np.flatnonzero(coordinates.free >= 4)
        steps = 1e-6 * np.eye(points.shape[1])[rest]
        for point, expected in zip(points[:5], log_jacobian, strict=False):
            slopes = (chart.forward(point + steps)[0] - chart.forward(point - steps)[0]) / 2e-6
            assert np.linalg.slogdet(slopes[:, rest])[1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"spin_1z": [0.5, 0.1]}, "minimum, 0.5, above its maximum"),
        ({"spin_2z": [0, 1.5]}, "must lie from -1 to 1"),
        ({"mass_ratio": [1, 4]}, "mass_2 / mass_1"),
        ({"luminosity_distance": 36.68}, "Mpc"),
        ({"coalescence_time": 0.5}, " s, on the data's clock"),
        ({"iota": 60}, "rad"),
        ({"mass_1": [1e4, 1e5], "mass_2": [1e6, 1e7]}, "No binary fits"),
        ({"mass_1": 1e5, "mass_2": 1e6}, "No binary fits"),
        ({"mass_1": 1e6, "mass_2": 1e5, "mass_ratio": 0.1}, "at most two"),
        ({"psi": [0, 1], "lisa_longitude": [0, 1]}, "Keep one"),
        ({"spin_1z": {"distribution": "log_uniform"}}, "positive minimum"),
        ({"spin_1z": {"distribution": "normal", "mean": 0}}, "mean and sigma"),
        ({"chirpmass": [1e5, 1e6]}, "Did you mean 'chirp_mass'"),
    ],
)
def test_impossible_priors_name_their_cause(priors, message):
    with pytest.raises(InputError, match=message):
        coordinates_of(priors)
