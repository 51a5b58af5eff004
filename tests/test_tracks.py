"""Stage 1: the frequency law, and tracks in noise."""

import lalsimulation
import numpy as np
import pytest
from common import REF, record_of
from hypothesis import given
from hypothesis import strategies as st
from lal import MSUN_SI, PC_SI

from lisamesh.data.conditioning import choose_noise
from lisamesh.detection.chirp_law import Chirp, fit_chirp
from lisamesh.detection.spectrogram import peaks_near
from lisamesh.detection.tracks import find_tracks
from lisamesh.physics.constants import DAY, HOUR
from lisamesh.physics.frames import lisa_time
from lisamesh.physics.parameters import chirp_mass
from lisamesh.settings import Settings


def noise_in(record):
    return choose_noise(record, Settings(), cleaned=False)[0]


def add_tone(record, frequency, start, end, snr):
    times = record.start + record.step * np.arange(record.size)
    window = np.sin(np.pi * np.clip((times - start) / (end - start), 0, 1))
    size = snr * np.sqrt(
        record.noise.spectra(np.array([frequency]), record.detector)[0] / (end - start)
    )
    record.channels[:2] += size * window * np.sin(2 * np.pi * frequency * times)


def test_the_law_is_that_of_lals_taylor_t3_at_2pn():
    plus, cross = lalsimulation.SimInspiralTaylorT3PNGenerator(
        0, 1, 10.0, 3e6 * MSUN_SI, 1e6 * MSUN_SI, 2e-4, 0, 1e9 * PC_SI, 0, 0, 0, 0, 0, 4
    )
    phase = np.unwrap(np.arctan2(cross.data.data, plus.data.data))
    times, f = 10.0 * np.arange(len(phase)), np.abs(np.gradient(phase, 10.0)) / (2 * np.pi)
    rows = np.flatnonzero(f < 8e-4)[5:-1:200]
    chirp, residuals = fit_chirp(times[rows], f[rows], np.full(len(rows), 1e5))
    assert chirp.chirp_mass == pytest.approx(chirp_mass(3e6, 1e6), rel=1e-4)
    assert chirp.mass_ratio == pytest.approx(1 / 3, rel=0.01)
    assert np.abs(residuals).max() < 1e-3


@given(st.floats(4.5, 6.5), st.floats(0.08, 0.25), st.floats(0, 1e8), st.integers(0, 39))
def test_the_fit_ignores_an_outlier(log_mass, eta, time, outlier):
    chirp = Chirp(10**log_mass, eta, time)
    left = np.geomspace(0.5, 0.01, 40) * chirp.chirp_mass
    f = chirp.frequency(time - left)
    durations = np.sqrt(left / f)
    f[outlier] += 2 / durations[outlier]
    fit, residuals = fit_chirp(time - left, f, durations)
    assert np.flatnonzero(np.isnan(residuals)).tolist() == [outlier]
    assert fit.chirp_mass == pytest.approx(chirp.chirp_mass, rel=1e-3)


@pytest.mark.parametrize("offset", [0.0, 0.13, 0.5])
def test_a_tone_is_located_to_a_small_part_of_a_bin(offset):
    record, frequency = record_of(sources=[]), (30 + offset) / (3 * HOUR)
    noise = noise_in(record)
    add_tone(record, frequency, record.start, record.end, 1e4)
    peaks = peaks_near(record, noise, record.start + 2.5 * DAY, 30.8 / (3 * HOUR), 3 * HOUR)
    np.testing.assert_allclose(peaks["frequency"], frequency, atol=0.005 / (3 * HOUR))


def test_crossing_chirps_are_counted_and_fitted_in_each_channel():
    light = REF._replace(
        mass_1=3e5, mass_2=2e5, luminosity_distance=6e3, coalescence_time=1e7 + DAY
    )
    record = record_of(sources=[REF._asdict(), light._asdict()], before=8 * DAY, after=2 * DAY)
    chirps = [track for track in find_tracks(record, noise_in(record)) if track.chirp]
    for track, source in zip(chirps, (REF, light), strict=True):
        assert set(track.channels) == {"A", "E"}
        for fit in (track.chirp, *track.channels.values()):
            assert fit.chirp_mass == pytest.approx(chirp_mass(*source[:2]), rel=0.04)
            assert fit.lisa_time == pytest.approx(
                lisa_time(source, record.detector.orbit), abs=1500
            )
        assert track.points["duration"][-1] < track.points["duration"][0] / 10


def test_what_fits_no_chirp_is_listed_and_noise_is_not():
    record = record_of(sources=[], before=20 * DAY)
    assert find_tracks(record, noise_in(record)) == []
    add_tone(record, 3e-3, record.start + 2 * DAY, record.start + 6 * DAY, 60)
    add_tone(record, 1e-3, record.start + 12 * DAY, record.start + 12 * DAY + 2000, 30)
    tone, burst = find_tracks(record, noise_in(record))
    assert (tone.kind, burst.kind) == ("track", "burst")
    assert np.median(tone.points["frequency"]) == pytest.approx(3e-3, rel=0.005)
    assert burst.points["time"].mean() == pytest.approx(record.start + 12 * DAY, abs=2 * HOUR)
