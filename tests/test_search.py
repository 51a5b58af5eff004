"""Whole searches, the stages one by one, and runs with several sources."""

import json
import shutil

import h5py
import numpy as np
import pytest
from common import PHENOM_D, REF, assert_contains, exact_of, record_of, simulation, with_snr

import lisamesh
from lisamesh.analysis import Analysis
from lisamesh.cli import main
from lisamesh.data.conditioning import model_weighting
from lisamesh.detection.screening import Suspect
from lisamesh.likelihood.exact import ExactLikelihood
from lisamesh.likelihood.neighbours import coupling
from lisamesh.measurement import Measurement
from lisamesh.physics.constants import DAY
from lisamesh.physics.frames import lisa_time
from lisamesh.physics.orbits import EqualArmOrbit
from lisamesh.physics.parameters import Source, chirp_mass
from lisamesh.physics.signal import SignalModel
from lisamesh.settings import Settings

HEAVY = {"search": {"minimum_mass": 5e5}, "waveform": "IMRPhenomD"}  # these take no time
ARRIVAL, CHIRP = lisa_time(REF, EqualArmOrbit()), chirp_mass(*REF[:2])
QUIET = Source(3e6, 1e6, 0.0, 0.1, 1e6, 0.5, 0.1, 0.2, 5.0, 0.7, 1e7 - DAY)


def search(record, config=HEAVY):
    return Analysis(record, Settings.load(config), lambda *_: None).search().results


def test_the_command_on_a_file_with_no_configuration(tmp_path, capsys):
    lisamesh.simulate(simulation(detector={"tdi_generation": 2}), tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        del file["obs/config"], file["instru"], file["sky"]
    assert main(["search", str(tmp_path / "a.h5"), "-o", str(tmp_path / "out")]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "spectrum is that of TDI 2" in printed
    assert "Sangria's were assumed" in printed
    catalogue = json.loads((tmp_path / "out" / "catalogue.json").read_text())
    (source,), (track,) = catalogue["sources"], catalogue["tracks"]
    assert "posterior" not in source
    assert track["source"] == source["id"]
    assert source["false_alarm_rate"] < 1e-100
    limits = {"track": 0.05, "bank": 0.3, "fine_bank": 0.05, "chains": 0.002}
    assert list(source["stages"]) == list(limits)
    for name, limit in limits.items():
        assert source["stages"][name]["chirp_mass"] == pytest.approx(CHIRP, rel=limit)
    best, *turned, mirror = source["stages"]["chains"]["sky_modes"][:5]
    assert 0 == best < mirror < 10
    assert all(deficit is None or deficit > 10 for deficit in turned)
    assert (tmp_path / "out" / "spectrogram.png").read_bytes().startswith(b"\x89PNG")


def test_each_stage_alone(data_file):
    stages = lisamesh.Stages(data_file, HEAVY)
    (track,), trigger = stages.tracks(), stages.triggers()[0]
    from_track, from_trigger = stages.fine_bank(track["fit"]), stages.fine_bank(trigger)
    assert from_track["snr"] == pytest.approx(from_trigger["snr"], rel=0.01)
    fit = stages.chains(from_track)
    assert trigger["snr"] < from_trigger["snr"] < fit["snr"]
    assert fit["lisa_time"] == pytest.approx(ARRIVAL, abs=3)
    stages.subtract(fit)
    assert stages.triggers()["snr"].max() < 7
    assert stages.tracks() == []
    for call, given, message in [
        (stages.chains, {"lisa_time": 1e7}, "Give two of"),
        (stages.chains, {"mass_1": 5e8, "mass_2": 4e8, "lisa_time": 1e7}, "below the band"),
        (stages.fine_bank, None, "Give one source"),
        (stages.subtract, trigger, "every parameter"),
    ]:
        with pytest.raises(lisamesh.InputError, match=message):
            call(given)


def test_a_light_source_too_faint_for_a_track_is_found():
    light = with_snr(REF._replace(mass_1=1e5, mass_2=4e4), 12, noise={"confusion": True})
    results = search(record_of(light, noise={"confusion": True}), {})
    assert results.tracks == []
    (source,) = results.sources
    assert source.snr < 20
    assert source.best_fit["chirp_mass"] == pytest.approx(chirp_mass(*light[:2]), rel=0.01)


def test_a_merger_below_the_threshold_is_a_near_miss():
    record = record_of(with_snr(QUIET, 10))
    (found,) = search(record).sources
    strict = HEAVY | {
        "search": HEAVY["search"] | {"false_alarm_rate": found.false_alarm_rate / 1e3}
    }
    results = search(record, strict)
    assert results.sources == []
    assert results.near_misses[0]["best_fit"]["lisa_time"] == pytest.approx(1e7 - DAY, abs=1000)


def test_a_loud_wave_packet_that_is_not_masked_fails_the_consistency_test(monkeypatch):
    monkeypatch.setattr(Suspect, "as_glitch", lambda *_: None)
    record = record_of(sources=[])
    times = record.step * (np.arange(record.size) - 20000)
    record.channels[0] += 1e-20 * np.exp(-((times / 1500) ** 2)) * np.sin(2 * np.pi * 3e-3 * times)
    results = search(record, {"search": {"minimum_mass": 5e5, "maximum_mass": 1e7}})
    assert results.sources == []
    assert "glitch" in results.near_misses[0]["reason"]
    assert [track["kind"] for track in results.tracks] == ["burst"]


def test_mergers_an_hour_apart_are_separated():
    other = QUIET._replace(luminosity_distance=1e5, coalescence_time=1e7 + 3600)
    results = search(record_of(sources=[REF._asdict(), other._asdict()]))
    for source, truth in zip(results.sources, (REF, other), strict=True):
        assert source.best_fit["chirp_mass"] == pytest.approx(chirp_mass(*truth[:2]), rel=0.02)
        assert source.checks["residual_snr"] < 7.5


def test_marginalising_a_neighbour_widens_errors_as_the_joint_fisher_matrix_says():
    other = REF._replace(mass_1=1.1e6, phase=0.3, coalescence_time=1e7 + 60)
    record = record_of(sources=[], before=DAY, after=DAY / 4, step=20.0)
    weighting = model_weighting(record, Settings())
    plain = ExactLikelihood(record, weighting, PHENOM_D, REF)
    widened = ExactLikelihood(record, weighting, PHENOM_D, REF, other.batch)
    signal = plain.template(REF)
    widths = [*other[:2], 0.5, 0.5, other.luminosity_distance, 1, 1, 1, 1, 1, 1e4]
    rows = [signal] + [
        (plain.template(Source(*other + move)) - plain.template(Source(*other - move))) / 2e-6
        for move in 1e-6 * np.diag(widths)
    ]
    fisher = np.array([[np.sum(a * b) for a in rows] for b in map(plain.inverse_covariance, rows)])
    expected = 1 / np.linalg.inv(fisher + np.diag([0] + [1] * 11))[0, 0]
    assert widened.overlaps(REF)[1] == pytest.approx(expected, rel=1e-3)
    model, span = SignalModel(PHENOM_D, record.detector), (record.start, record.end)
    assert (
        coupling(model, weighting, (REF, other), span) > np.sqrt(1 - expected / fisher[0, 0]) > 0.2
    )
    assert coupling(model, weighting, (REF, QUIET._replace(coalescence_time=1e7 - 5e4)), span) < 0.2


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """SNR 2000 and SNR 30, a day apart, and their results from two processes."""
    path = tmp_path_factory.mktemp("pair") / "a.h5"
    loud, quiet = with_snr(REF, 2000), with_snr(QUIET._replace(iota=1.3), 30)
    lisamesh.simulate(simulation(sources=[loud._asdict(), quiet._asdict()]), path)
    return path, (quiet, loud), lisamesh.run(path, config=HEAVY, samples=500)


def test_a_loud_source_does_not_hide_a_quiet_one(pair):
    for source, truth in zip(pair[2].sources, pair[1], strict=True):
        assert_contains(source.samples, truth)


def test_an_interrupted_run_resumes_with_the_same_samples(pair, tmp_path, monkeypatch):
    path, calls, measure = shutil.copy(pair[0], tmp_path), [], Measurement.__call__
    options = {"output": tmp_path / "out", "config": HEAVY, "samples": 500, "report": False}

    def interrupted_once(job, progress):
        calls.append(job.found.id)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return measure(job, progress)

    monkeypatch.setattr("lisamesh.analysis.thread_count", lambda: 1)
    monkeypatch.setattr(Measurement, "__call__", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        lisamesh.run(path, **options)
    with pytest.raises(lisamesh.InputError, match="unfinished run with other data or settings"):
        lisamesh.run(path, **options, seed=1)
    monkeypatch.delattr(Analysis, "search")
    lisamesh.run(path, **options)
    assert calls == ["source_1", "source_2", "source_2"]
    assert {p.name for p in (tmp_path / "out").iterdir()} == {"catalogue.json", *calls}
    resumed = lisamesh.load_results(tmp_path / "out").sources
    for source, whole in zip(resumed, pair[2].sources, strict=True):
        np.testing.assert_array_equal(source.samples, whole.samples)
    rows = resumed[0].samples[:5]
    np.testing.assert_allclose(
        resumed[0].likelihood("exact")(rows), rows["log_likelihood"], atol=0.05
    )


def test_a_gap_in_short_noise_gives_an_empty_catalogue():
    record = record_of(sources=[], before=DAY / 2, after=DAY / 4)
    record.channels[:, 3000:3300] = np.nan
    assert search(record).sources == []


@pytest.mark.parametrize(("before", "gap", "share"), [(1200, 0, 1.0), (DAY, 30, 0.999)])
def test_a_merger_at_the_start_or_in_a_gap_is_fitted(before, gap, share):
    """In a gap the search's fit only comes near the peak, because its statistic is approximate."""
    truth = REF._replace(luminosity_distance=1e5)
    record = record_of(truth, before=before)
    merger = int((ARRIVAL - record.start) / record.step)
    record.channels[:, merger - gap : merger + gap] = np.nan
    (source,) = search(record).sources
    true, fitted = exact_of(record).evaluate(np.array([truth, Source.of(source.best_fit)]))
    assert fitted > share * true
    assert source.warnings == []


def test_a_slow_chirp_that_fills_short_data_is_not_taken_for_noise():
    span = {"before": 4 * DAY, "after": -DAY / 2}
    (source,) = search(record_of(with_snr(REF, 170, **span), **span)).sources
    assert source.snr == pytest.approx(170, rel=0.1)
    assert source.best_fit["chirp_mass"] == pytest.approx(CHIRP, rel=0.02)
