"""Faults that other codes have had, and that no test of a single part would show."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from common import PHENOM_D, REF, assert_contains, record_of
from layouts import write_blind
from numba.core import event

import lisamesh
from lisamesh.analysis import Analysis
from lisamesh.data.conditioning import model_weighting
from lisamesh.data.reading import read_record
from lisamesh.likelihood.exact import ExactLikelihood
from lisamesh.physics.constants import DAY
from lisamesh.physics.frames import all_columns
from lisamesh.settings import Settings

QUICK = {"search": {"minimum_mass": 1e6}, "waveform": "IMRPhenomD", "samples": 1000}


def test_every_stage_follows_a_turned_constellation_among_loud_lines(tmp_path):
    """Twenty Galactic binaries of SNR 100, and a turn that only the settings know of."""
    turn = {"initial_position": 1.0, "initial_rotation": 1.0}
    record, rng = record_of(before=8 * DAY, detector=turn), np.random.default_rng(0)
    times, lines = record.step * np.arange(record.size), rng.uniform(2e-3, 5e-3, 20)
    sizes = 100 * np.sqrt(record.noise.spectra(lines, record.detector)[0] / (2 * times[-1]))
    for frequency, size in zip(lines, sizes, strict=True):
        record.channels[:2] += size * np.cos(2 * np.pi * (frequency * times + rng.random((2, 1))))
    results = lisamesh.run(
        write_blind(tmp_path / "a.h5", record), config=QUICK | {"detector": turn}
    )
    (source,), truth = results.sources, all_columns(REF, record.detector.orbit)
    assert results.data["lines"] >= 15 and source.checks["residual_snr"] < 9
    assert_contains(source.samples, REF, record.detector.orbit)
    for name in ("spin_2z", "ecliptic_longitude", "coalescence_time"):
        assert source.samples[name].min() < truth[name] < source.samples[name].max()
    chains = source.stages["chains"]
    assert chains["lisa_longitude"] == pytest.approx(truth["lisa_longitude"], abs=0.1)
    assert chains["lisa_time"] == pytest.approx(truth["lisa_time"], abs=10)


def test_a_start_in_the_mirror_mode_gives_the_same_weights(data_file, finished_run):
    analysis = Analysis(read_record(data_file), Settings.load(QUICK), lambda *_: None)
    findings, expected = analysis.search([REF._asdict()]), finished_run[1].sources[0].samples
    (peaks,), north = findings.peaks, np.mean(expected["lisa_latitude"] > 0)
    mirrored = peaks[(np.sin(peaks[:, 6]) > 0) != (north > 0.5)][:1]
    (source,) = analysis.measure(findings._replace(peaks=[mirrored])).sources
    assert np.mean(source.samples["lisa_latitude"] > 0) == pytest.approx(north, abs=0.06)


def test_the_bands_edge_may_fall_anywhere_among_the_bins():
    whole, values = record_of(before=DAY, after=DAY / 4, step=5.0, zero_noise=True), []
    for size in (whole.size, whole.size - 1):
        record = replace(whole, channels=whole.channels[:, :size])
        weighting, spacing = model_weighting(record, Settings()), 1 / (size * record.step)
        on_a_bin = spacing * (0.07 // spacing)
        for high in (0.5 / record.step, on_a_bin, on_a_bin + spacing / 2):
            exact = ExactLikelihood(record, replace(weighting, high=high), PHENOM_D, REF)
            values.append(exact.evaluate(REF.batch)[0])
    assert values == pytest.approx([values[0]] * 6, rel=1e-5)


def test_a_large_batch_needs_no_compilation_and_little_memory(finished_run):
    source = finished_run[1].sources[0]
    likelihood, rows = source.likelihood(), np.resize(source.samples[:7], 100_000)
    likelihood(rows[:7])
    tracemalloc.start()
    with event.install_recorder("numba:compile") as compilations:
        likelihood(rows[:1]), likelihood(rows)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not compilations.buffer
    assert most < 5 * rows.nbytes
