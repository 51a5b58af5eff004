"""Forecasts, waveforms and noise, reweighting, and a user's own waveform."""

import re
from pathlib import Path

import numpy as np
import pytest
from common import REF, exact_of, record_of, simulation
from scipy import fft

import lisamesh
from lisamesh.physics.constants import DAY
from lisamesh.physics.frames import all_columns
from lisamesh.physics.orbits import EqualArmOrbit
from lisamesh.physics.parameters import Source

FAINT = REF._replace(mass_1=3e6, mass_2=1.5e6, luminosity_distance=2.4e6)
FREE = ("luminosity_distance", "coalescence_time", "phase")


@pytest.fixture(scope="module")
def faint(tmp_path_factory):
    """A run with so few free parameters that quadrature can check what is made of it."""
    path = tmp_path_factory.mktemp("faint") / "data.h5"
    lisamesh.simulate(simulation(FAINT, before=DAY / 2, after=DAY / 4, step=20.0), path)
    priors = {name: value for name, value in FAINT._asdict().items() if name not in FREE}
    config = {
        "waveform": "IMRPhenomD",
        "priors": priors,
        "search": {"minimum_mass": 3e6, "maximum_mass": 6e6},
    }
    return lisamesh.infer(path, start=FAINT._asdict(), config=config, samples=3000)


def test_a_forecast_gives_the_posteriors_widths(finished_run):
    (forecast,), (source,) = lisamesh.forecast(simulation()), finished_run[1].sources
    home = all_columns(REF, EqualArmOrbit())["lisa_latitude"]
    samples = source.samples[source.samples["lisa_latitude"] * home > 0]
    assert forecast.snr == pytest.approx(np.sqrt(exact_of(record_of()).overlaps(REF)[1]), rel=1e-6)
    for name in forecast.errors.keys() - {"psi", "phase"}:  # which have four copies
        assert forecast.errors[name] == pytest.approx(samples[name].std(), rel=0.1), name
    assert 2 * forecast.sky_area == pytest.approx(source.sky.area(0.9), rel=0.1)  # two equal modes
    assert not forecast.warnings


def test_a_forecast_at_the_edges_is_finite_and_warns():
    edge = FAINT._replace(mass_2=3e6, spin_1z=1.0, iota=0.0, ecliptic_latitude=np.pi / 2)
    (forecast,) = lisamesh.forecast(simulation(edge, before=DAY, step=20.0))
    assert np.isfinite(forecast.covariance).all() and forecast.sky_area < 41253
    assert "iota" in forecast.warnings[0] and "Warning" in str(forecast)
    (known,) = lisamesh.forecast(simulation(FAINT, before=DAY, step=20.0), no_spins=True)
    assert len(known.errors) == 9


@pytest.mark.parametrize(
    "changes", [{}, {"waveform": "IMRPhenomXHM", "detector": {"tdi_generation": 2}}]
)
def test_the_waveform_noise_and_snr_are_those_of_simulated_data(tmp_path, changes):
    record = record_of(FAINT, before=2 * DAY, zero_noise=True, **changes)
    f = fft.rfftfreq(record.size, record.step)
    band, taper = (
        (f > 7e-4) & (f < 6e-3),
        np.sin(np.pi / 2 * np.minimum(np.arange(record.size) / 4000, 1)) ** 2,
    )
    expected = (
        fft.rfft(record.channels * taper) * record.step * np.exp(-2j * np.pi * f * record.start)
    )[:, band]
    ours = lisamesh.tdi_waveform(f[band][::-1], FAINT._asdict(), **changes)[:, ::-1]
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-3 * np.abs(expected).max())
    (snr,) = lisamesh.simulate(simulation(FAINT, before=2 * DAY, **changes), tmp_path / "a.h5")
    assert lisamesh.snr(FAINT._asdict(), duration=2 * DAY, **changes) == pytest.approx(
        snr, rel=1e-3
    )
    f = np.geomspace(1e-4, 0.02, 5000)
    spectra = lisamesh.noise_spectrum(f, detector=changes.get("detector"))
    power = np.abs(lisamesh.tdi_waveform(f, FAINT._asdict(), **changes)) ** 2 / spectra
    assert np.sqrt(4 * np.trapezoid(power.sum(axis=0), f)) == pytest.approx(snr, rel=0.01)


@pytest.mark.parametrize(
    "call",
    [
        lambda: lisamesh.noise_spectrum([0, 1e-3]),
        lambda: lisamesh.tdi_waveform([5.0], REF._asdict()),
        lambda: lisamesh.snr(REF._asdict() | {"luminosity_distance": 18}),
        lambda: lisamesh.snr(REF._asdict(), duration=1),
        lambda: lisamesh.snr({"mass1": 1e6}),
        lambda: lisamesh.harmonics([1e-3], 1e6, 1e6, 1.2),
        lambda: lisamesh.forecast({"duration": 1e5}),
    ],
)
def test_slips_of_unit_or_name_are_refused(call):
    with pytest.raises(lisamesh.InputError):
        call()


def test_outside_its_interpolant_the_likelihood_is_still_right(finished_run):
    source = finished_run[1].sources[0]
    meshfree, exact = source.likelihood(), source.likelihood("exact")
    for change in ({"spin_2z": 0.6}, {"mass_1": 1.01e6}, {"mass_1": 3e6, "spin_1z": -0.9}):
        point = Source.of(source.best_fit)._asdict() | change
        assert meshfree.radius(Source(**point).batch) > 1
        drop = exact(source.best_fit) - exact(point)
        assert meshfree(point) == pytest.approx(exact(point), abs=0.05 + 1e-3 * drop[0])


def quadrature(log_likelihood, samples, names, log_prior):
    """ln Z and a table with its weights, on a grid fitted to one of the phase's two copies."""
    rows = np.array([samples[name] for name in names])
    middle = np.angle(np.mean(np.exp(2j * samples["phase"]))) / 2
    rows[names.index("phase")] = (
        (samples["phase"] - middle + np.pi / 2) % np.pi + middle - np.pi / 2
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(4)
    x = np.reshape(np.meshgrid(*[nodes] * len(names)), (len(names), -1))
    root = np.linalg.cholesky(np.cov(rows))
    table = FAINT._asdict() | dict(zip(names, rows.mean(axis=1)[:, None] + root @ x, strict=True))
    logs = np.log(np.meshgrid(*[weights] * len(names))).sum(axis=0).ravel() + (x**2).sum(axis=0) / 2
    logs += log_likelihood(table) + log_prior + np.log(2 * np.linalg.det(root))
    return np.logaddexp.reduce(logs), table, np.exp(logs - logs.max())


def log_flat_prior(source, names):
    parts = [source.prior[name.replace("coalescence", "lisa")] for name in names]
    return -np.sum([np.log(part["maximum"] - part["minimum"]) for part in parts])


def test_reweighting_to_another_waveform_equals_quadrature(faint):
    (source,) = lisamesh.reweight(faint, waveform="imrphenomxas").sources
    exact = source.likelihood("exact")
    assert source.waveform == exact.model.waveform.name == "IMRPhenomXAS"
    assert source.checks["reweighting_efficiency"] > 0.3
    expected, table, weights = quadrature(exact, source.samples, FREE, log_flat_prior(source, FREE))
    assert source.log_evidence == pytest.approx(expected, abs=0.06)
    times = source.samples["coalescence_time"]
    assert times.mean() == pytest.approx(
        np.average(table["coalescence_time"], weights=weights), abs=0.1 * times.std()
    )


def test_reweighting_to_another_prior_equals_the_closed_form(faint):
    (old,), name = faint.sources, "luminosity_distance"
    mean, sigma = float(old.samples[name].mean()), float(old.samples[name].std())
    prior = {"distribution": "normal", "mean": mean + sigma, "sigma": sigma}
    (new,) = lisamesh.reweight(faint, priors={name: prior}).sources
    assert new.samples[name].mean() == pytest.approx(mean + sigma / 2, abs=0.06 * sigma)
    assert new.samples[name].std() == pytest.approx(sigma / np.sqrt(2), rel=0.06)
    factor = 5e7 * np.exp(-1 / 4) / np.sqrt(4 * np.pi) / sigma
    assert new.checks["log_bayes_factor"] == pytest.approx(np.log(factor), abs=0.05)
    assert new.checks["reweighting_efficiency"] == pytest.approx(
        np.sqrt(3) / 2 * np.exp(-1 / 6), abs=0.03
    )


def test_reweighting_refuses_what_samples_cannot_tell(faint):
    refused = {
        "beyond": {"luminosity_distance": [100, 1e8]},
        "fix or free": {"phase": 1.0},
        "nothing to": {},
    }
    for words, priors in refused.items():
        with pytest.raises(lisamesh.InputError, match=words):
            lisamesh.reweight(faint, priors=priors)
    with pytest.raises(lisamesh.InputError, match="cannot change seed"):
        lisamesh.reweight(faint, waveform="IMRPhenomXAS", config={"seed": 1})
    cut = lisamesh.reweight(faint, priors={"phase": [0, float(faint.sources[0].best_fit["phase"])]})
    with pytest.raises(lisamesh.InputError, match="another zero"):
        lisamesh.reweight(cut, waveform="IMRPhenomXAS")
    tail = float(np.quantile(faint.sources[0].samples["luminosity_distance"], 0.005))
    for limit in (tail, 200):
        (lost,) = lisamesh.reweight(faint, priors={"luminosity_distance": [100, limit]}).sources
        assert lost.samples is None and "No posterior" in lost.warnings[0]


@pytest.mark.long
def test_the_manuals_own_waveform_equals_quadrature(faint, monkeypatch):
    monkeypatch.setattr(lisamesh, "load_results", lambda _: faint)
    page, names = (Path(__file__).parent.parent / "docs" / "python.md").read_text("utf-8"), {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    model, source, free = names["model"], names["posterior"], (*FREE, "beta")
    expected, table, weights = quadrature(
        model.exact, source.samples, free, log_flat_prior(source, free)
    )
    assert source.log_evidence == pytest.approx(expected, abs=0.1)
    width = np.sqrt(np.cov(table["beta"], aweights=weights, ddof=0))
    assert source.samples["beta"].std() == pytest.approx(width, rel=0.08)
    rows = faint.sources[0].samples[:3]
    plain = {name: rows[name] for name in Source._fields} | {"beta": 0.0}
    np.testing.assert_allclose(
        model.exact(plain), faint.sources[0].likelihood("exact")(rows), rtol=0, atol=1e-6
    )
    assert any("beta" in text.get_text() for text in lisamesh.plots.corner(source).axes[0].texts)


def test_a_waveform_that_cannot_serve_is_refused(faint):
    def conjugated(f, *intrinsic):
        return lisamesh.harmonics(f, *intrinsic).conj()

    functions = {
        "nothing like": conjugated,
        "shape": lambda f, *_: f[1:],
        "not finite": lambda f, *_: f * np.nan,
    }
    for words, function in functions.items():
        with pytest.raises(lisamesh.InputError, match=words):
            lisamesh.CustomModel(faint, function).sample()
    for words, priors in {
        "another name": {"iota": [0, 1]},
        "range": {"a": 0.0},
        "start": {"a": [1, 2]},
    }.items():
        with pytest.raises(lisamesh.InputError, match=words):
            lisamesh.CustomModel(faint, conjugated, priors)
