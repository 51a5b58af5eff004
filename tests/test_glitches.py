"""Glitches are simulated as TDI's equations say, taken out whole, and never taken for mergers."""

import json
from dataclasses import replace

import numpy as np
import pytest
from common import REF, assert_contains, record_of, simulation, with_snr
from hypothesis import given
from hypothesis import strategies as st

import lisamesh
from lisamesh.analysis import Analysis
from lisamesh.data.conditioning import model_weighting
from lisamesh.data.covariance import weighted_once
from lisamesh.data.glitches import KINDS, LINK_NAMES, model_of, without_glitches
from lisamesh.data.noise_estimate import NoiseEstimate
from lisamesh.detection.bursts import find_bursts
from lisamesh.detection.glitch_fits import fit_glitch
from lisamesh.detection.matched_filter import TRIGGER
from lisamesh.detection.residual import Residual
from lisamesh.detection.screening import FAINTEST_BURST, Suspect
from lisamesh.likelihood.exact import ExactLikelihood
from lisamesh.physics.constants import DAY, HOUR
from lisamesh.physics.detector import XYZ_TO_AET
from lisamesh.physics.frames import lisa_time
from lisamesh.physics.orbits import EqualArmOrbit
from lisamesh.physics.waveforms import waveform_named
from lisamesh.settings import Settings, SimulationSettings

HEAVY = {"search": {"minimum_mass": 1e6}, "waveform": "IMRPhenomD"}
ARRIVAL = float(lisa_time(REF, EqualArmOrbit()))
SHORT = {"sources": [], "before": 1.5 * DAY, "after": 1.5 * DAY, "step": 20.0}


def kick(time, snr, **changes):
    return {"time": time, "width": 120.0, "snr": snr} | changes


def snr_in(record):
    weighted = weighted_once(model_weighting(record, Settings()), record.step, record.channels)
    return np.sqrt(abs(np.nansum(weighted * record.channels)))


def bursts_in(record):
    noise = NoiseEstimate(model_weighting(record, Settings()))
    residual, span = (
        Residual(record, noise, waveform_named("IMRPhenomD")),
        (record.start, record.end),
    )
    return residual, find_bursts(residual.whitened(*span), *span, FAINTEST_BURST)


def loudest_suspect(record):
    residual, bursts = bursts_in(record)
    return Suspect(residual, bursts[0], [])


@pytest.mark.parametrize("kind", KINDS)
def test_the_simulated_glitch_is_what_the_tdi_equations_give(kind):
    glitch = kick(1e7, 50.0, kind=kind, link=31, frequency=3e-3 * (kind == "readout"), width=300.0)
    record = record_of(**SHORT | {"step": 5.0}, zero_noise=True, glitches=[glitch])
    times = record.start + record.step * np.arange(record.size) - 1e7

    def shift(delays):
        s = (times - delays * record.detector.orbit.light_time) / 300
        if kind == "readout":
            return np.exp(-(s**2) / 2) * np.cos(2 * np.pi * 0.9 * s)
        return 1 - (1 + np.maximum(s, 0)) * np.exp(-np.maximum(s, 0))

    def eta(link, delays):
        return shift(delays) if link == 31 else shift(delays + 1) * (kind == "test_mass")

    x = sum(sign * (eta(13, n) + eta(31, n + 1)) for sign, n in ((1, 0), (-1, 2)))
    z = sum(-sign * (eta(31, n) + eta(13, n + 1)) for sign, n in ((1, 0), (-1, 2)))
    expected = XYZ_TO_AET @ [x, 0 * x, z]
    expected *= np.sum(record.channels * expected) / np.sum(expected**2)
    np.testing.assert_allclose(record.channels, expected, atol=3e-3 * np.abs(expected).max())
    assert snr_in(record) == pytest.approx(50, rel=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gaps": [[2.0, 2.5]]}, "in seconds on the data's clock"),
        ({"gaps": [[1e7, 1e7 - 100]]}, r"must be \[from, to\]"),
        ({"glitches": [kick(3.0, 10.0)]}, "in seconds on the data's clock"),
        ({"glitches": kick(1e7, 10.0, link=11)}, "glitches.0.link"),
        ({"glitches": [kick(1e7, 10.0, frequency=1e-3)]}, "only kind = 'readout'"),
    ],
)
def test_artefacts_that_cannot_be_simulated_name_their_cause(changes, message):
    with pytest.raises(lisamesh.InputError, match=message):
        SimulationSettings.load(simulation(**changes))


@given(
    st.sampled_from(KINDS),
    st.sampled_from(LINK_NAMES),
    st.floats(10, 1000),
    st.floats(1e-3, 1e-2),
    st.floats(300, 1e4),
    st.sampled_from([1, 2]),
)
def test_a_loud_glitch_is_masked_whole(kind, link, width, frequency, snr, generation):
    glitch = kick(1e7, snr, kind=kind, link=link, width=width)
    glitch["frequency"] = frequency * (kind == "readout")
    options = SHORT | {"glitches": [glitch], "detector": {"tdi_generation": generation}}
    entry = loudest_suspect(record_of(**options)).as_glitch(np.empty(0, TRIGGER))
    assert entry["snr"] == pytest.approx(snr, rel=0.03)
    assert sorted(str(entry["link"])) == sorted(str(link))
    assert entry["end"] - entry["start"] < 14 * width + 500
    assert snr_in(without_glitches(record_of(**options, zero_noise=True), [entry])) < 0.5


@pytest.mark.parametrize(("step", "seed"), [(2.5, 1), (2.5, 2), (2.5, 3), (5.0, 1)])
def test_the_edges_of_finely_sampled_tdi_2_are_no_bursts(step, seed):
    gaps = [[1e7 - DAY, 1e7 - DAY + 1000], [1e7, 1e7 + DAY / 4], [1e7 + DAY / 2, 1e7 + 0.7 * DAY]]
    record = record_of(
        **SHORT | {"step": step, "seed": seed}, gaps=gaps, detector={"tdi_generation": 2}
    )
    assert bursts_in(record)[1] == []


def test_glitches_alone_give_no_source():
    """Faint, with a slow tail that no one shape fits, in A alone, and cut by the data's end."""
    glitches = [
        kick(1e7 - 3 * DAY, 12.0, link=23),
        *(kick(1e7 - 2 * DAY, snr, width=width) for snr, width in ((3000.0, 10.0), (200.0, 60.0))),
        kick(1e7 + DAY - 300, 200.0, link=13),
    ]
    record = record_of(sources=[], glitches=glitches, step=20.0)
    times = record.start + record.step * np.arange(record.size) - 1e7
    record.channels[0] += 1e-20 * np.exp(-((times / 1500) ** 2)) * np.sin(2 * np.pi * 3e-3 * times)
    results = Analysis(record, Settings.load(HEAVY), lambda *_: None).search().results
    assert results.sources == results.tracks == []
    found = [glitch["time"] - 1e7 for glitch in results.glitches]
    np.testing.assert_allclose(found, np.array([-3, -2, 0, 1]) * DAY, atol=1000)
    tailed = record_of(sources=[], glitches=glitches[1:3], step=20.0, zero_noise=True)
    assert snr_in(without_glitches(tailed, results.glitches)) < 6


@pytest.mark.parametrize(
    ("masses", "snr", "name"),
    [
        ((1e7, 7e6), 500, "IMRPhenomD"),
        ((6e7, 4e7), 20, "IMRPhenomD"),
        ((3e7, 1e7), 200, "IMRPhenomXHM"),
    ],
)
def test_a_heavy_merger_along_an_arm_is_no_glitch(masses, snr, name):
    edge_on = REF._replace(mass_1=masses[0], mass_2=masses[1], iota=np.pi / 2)
    empty, family = record_of(**SHORT, zero_noise=True), waveform_named(name)
    both = np.array([empty.signal_of(edge_on._replace(psi=p), family) for p in (0, np.pi / 4)])
    z = np.diff(XYZ_TO_AET[:, 2] @ both)
    signal = np.tensordot(np.linalg.eigh(z @ z.T)[1][:, 0], both, 1)
    signal *= snr / snr_in(replace(empty, channels=signal))
    suspect = loudest_suspect(replace(empty, channels=record_of(**SHORT).channels + signal))
    assert suspect.burst.is_on_one_arm
    assert suspect.as_glitch(np.empty(0, TRIGGER)) is None


@pytest.mark.long
def test_harmonics_that_a_fit_leaves_are_no_glitch():
    edge_on = with_snr(REF._replace(mass_1=3e6, mass_2=2e6, iota=1.5), 300)
    record = record_of(edge_on, waveform="IMRPhenomXHM", before=2 * DAY, step=20.0)
    results = Analysis(record, Settings.load(HEAVY), lambda *_: None).search().results
    assert results.sources[0].checks["residual_snr"] > 15
    assert results.glitches == []


def test_a_long_gap_and_then_a_glitch_just_before_a_merger_leave_it_unbiased(tmp_path):
    truth, glitches = REF._replace(luminosity_distance=6e4), [kick(ARRIVAL - HOUR, 3000.0)]
    gaps = [[ARRIVAL - 9 * HOUR, ARRIVAL - 2 * HOUR]]
    lisamesh.simulate(simulation(truth, glitches=glitches, gaps=gaps), tmp_path / "a.h5")
    options = {"config": HEAVY, "samples": 1000, "report": False}
    (source,) = lisamesh.run(tmp_path / "a.h5", tmp_path / "out", **options).sources
    assert_contains(source.samples, truth)
    assert source.warnings == []
    (glitch,) = json.loads((tmp_path / "out" / "catalogue.json").read_text())["glitches"]
    assert glitch["start"] < ARRIVAL - HOUR < glitch["end"] < ARRIVAL - 1500
    assert (glitch["kind"], glitch["link"], glitch["doubtful"]) == ("test_mass", 12, False)


@pytest.mark.parametrize("kind", KINDS)
def test_the_fit_of_a_glitch_gives_back_its_shape(kind):
    glitch = kick(1e7, 400.0, kind=kind, link=23, frequency=2e-3 * (kind == "readout"))
    residual, bursts = bursts_in(record_of(**SHORT, glitches=[glitch], zero_noise=True))
    entry, _ = fit_glitch(residual, Suspect(residual, bursts[0], []).fit, [])
    assert (entry["kind"], entry["link"]) == (kind, 23)
    for name in ("time", "width", "frequency"):
        assert entry["fit"][name] == pytest.approx(glitch[name], rel=1e-3, abs=0), name
    assert entry["fit"]["time"] == pytest.approx(1e7, abs=0.1, rel=0)
    assert snr_in(without_glitches(residual.record, [entry])) < 0.3


def test_a_subtracted_glitch_may_be_wrong_without_moving_the_likelihood():
    record = record_of(before=DAY, after=DAY / 2, step=20.0, zero_noise=True)
    weighting, family = model_weighting(record, Settings()), waveform_named("IMRPhenomD")
    model, shape = model_of(record, [0, 12, ARRIVAL - 300, 60.0, 0, 1, 0])
    shape[3] *= 300 / snr_in(replace(record, channels=model(shape)))
    error = model(shape * [1, 1.005, 1, 1.01, 1] + [0.5, 0, 0, 0, 0]) - model(shape)

    def moved_by(*glitches):
        pair = (replace(record, channels=record.channels + part) for part in (0, error))
        exacts = (ExactLikelihood(r, weighting, family, REF, *glitches) for r in pair)
        overlaps, norms = zip(*(exact.overlaps(REF) for exact in exacts), strict=True)
        return abs(overlaps[1] - overlaps[0]) / np.sqrt(norms[0])  # in standard deviations

    assert moved_by(np.empty((0, 11)), np.array([[0, 12, *shape]])) < 0.02 < 0.3 < moved_by()


@pytest.mark.parametrize(
    "snr",
    [
        pytest.param(60.0, id="fainter than the merger"),
        pytest.param(900.0, id="louder than the merger", marks=pytest.mark.long),
    ],
)
def test_a_glitch_in_a_merger_is_subtracted_and_leaves_it_unbiased(tmp_path, snr):
    truth, glitches = with_snr(REF, 250), [kick(ARRIVAL - 300, snr, width=60.0)]
    settings = simulation(truth, before=2 * DAY, step=20.0, glitches=glitches)
    lisamesh.simulate(settings, tmp_path / "a.h5")
    lisamesh.run(tmp_path / "a.h5", tmp_path / "out", config=HEAVY, samples=500, report=False)
    results = lisamesh.load_results(tmp_path / "out")
    (source,), (glitch,) = results.sources, results.glitches
    assert_contains(source.samples, truth)
    assert source.warnings == [] and source.snr == pytest.approx(250, rel=0.1)
    assert glitch["fit"]["width"] == pytest.approx(60, rel=0.2)
    assert glitch["snr"] == pytest.approx(snr, rel=0.1)
    rows = source.samples[:5]
    np.testing.assert_allclose(source.likelihood("exact")(rows), rows["log_likelihood"], 0, 0.05)


def test_two_glitches_that_overlap_in_a_merger_are_both_subtracted():
    packet = kick(ARRIVAL - 250, 25, kind="readout", link=31, width=200.0, frequency=6e-3)
    glitches = [kick(ARRIVAL - 500, 70, link=32, width=150.0), packet]
    record = record_of(with_snr(REF, 150), before=2 * DAY, step=20.0, glitches=glitches)
    results = Analysis(record, Settings.load(HEAVY), lambda *_: None).search().results
    (source,), found = results.sources, sorted(results.glitches, key=lambda glitch: glitch["kind"])
    assert source.checks["residual_snr"] < 9
    assert [glitch["fit"]["width"] for glitch in found] == pytest.approx([200, 150], rel=0.2)
