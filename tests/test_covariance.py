import numpy as np
import pytest
from common import record_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, linalg

from lisamesh.data.covariance import InverseCovariance, Weighting, weighted_once
from lisamesh.data.record import TdiRecord
from lisamesh.data.stretch import decimated
from lisamesh.physics.detector import Detector
from lisamesh.physics.noise import Noise

STEP, SIZE = 10.0, 900
WEIGHTING = Weighting(Noise(), Detector(), 3e-3, 0.04)
NONE = np.zeros(0, int)
SERIES = record_of(sources=[]).channels[:, :SIZE]


def dense_covariance(channel):
    """From the spectrum, by the Wiener-Khinchin theorem."""
    spectrum = 1 / WEIGHTING(fft.rfftfreq(1 << 18, STEP))[channel]
    return linalg.toeplitz(fft.irfft(spectrum)[:SIZE] / (2 * STEP))


gaps = st.lists(st.tuples(st.integers(0, SIZE - 1), st.integers(1, 60)), max_size=3)


@given(gaps, st.sampled_from([0, 2]))
def test_equals_the_inverse_of_a_dense_covariance(spans, channel):
    present = np.ones(SIZE, bool)
    for first, length in spans:
        present[first : first + length] = False
    data = SERIES[channel, present]
    expected = linalg.solve(
        dense_covariance(channel)[np.ix_(present, present)], data, assume_a="pos"
    )
    weighted = InverseCovariance(WEIGHTING, STEP, SIZE, np.flatnonzero(~present))(SERIES)[channel]
    assert np.linalg.norm(weighted[present] - expected) < 3e-3 * np.linalg.norm(expected)
    assert weighted[present] @ data == pytest.approx(expected @ data, rel=1e-3)
    assert not weighted[~present].any()


def test_a_sinusoid_has_the_textbook_snr():
    size, f, weighting = 200_000, 5e-3, Weighting(Noise(), Detector(), 1e-4, 0.04)
    wave = np.tile(1e-21 * np.sin(2 * np.pi * f * STEP * np.arange(size)), (3, 1))
    squared = np.sum(wave * InverseCovariance(weighting, STEP, size, NONE)(wave), axis=1)
    expected = 1e-42 * size * STEP / weighting.spectra(np.array([f]))[:, 0]
    np.testing.assert_allclose(squared, expected, rtol=1e-3)


@pytest.mark.parametrize("generation", [1, 2])
def test_noise_has_one_unit_of_power_for_each_frequency_in_the_band(generation):
    record = record_of(
        sources=[], step=4.0, detector={"tdi_generation": generation}, noise={"confusion": True}
    )
    weighting = Weighting(record.noise, record.detector, 1e-4, 0.1)
    power = np.sum(
        record.channels * InverseCovariance(weighting, 4.0, record.size, NONE)(record.channels),
        axis=1,
    )
    f = fft.rfftfreq(record.size, 4.0)[1:]
    expected = 2 * np.sum(weighting(f) * record.noise.spectra(f, record.detector), axis=1)
    assert np.all(expected > 0.9 * 2 * 0.092 / f[0])  # the nulls cost little of the band
    np.testing.assert_allclose(power, expected, rtol=0.02)


@pytest.mark.parametrize("size", [100, 250, 399])
def test_a_piece_shorter_than_the_filter_equals_its_dense_inverse(size):
    series, missing = np.tile(SERIES, 4), np.arange(size, 2000)
    weighted = InverseCovariance(WEIGHTING, STEP, 4 * SIZE, missing)(series)[0, :size]
    expected = linalg.solve(dense_covariance(0)[:size, :size], series[0, :size], assume_a="pos")
    assert np.linalg.norm(weighted - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("size", [1, 2, 30])
def test_a_piece_of_a_few_samples_claims_no_more_than_noise_gives(size):
    series, missing = np.tile(SERIES, 4), np.arange(size, 2000)
    weighted = InverseCovariance(WEIGHTING, STEP, 4 * SIZE, missing)(series)
    assert 0 < np.sum((weighted * series)[:, :size]) < 3 * size


def test_one_use_with_nan_in_the_gaps_gives_the_same():
    series, missing = np.tile(SERIES, 4), np.r_[5:9, 700:1900, 2500, 3000:3100]
    expected = InverseCovariance(WEIGHTING, STEP, 4 * SIZE, missing)(series)
    series[:, missing] = np.nan
    np.testing.assert_allclose(weighted_once(WEIGHTING, STEP, series), expected, rtol=1e-9)


@pytest.mark.parametrize("factor", [2, 7])
def test_decimation_keeps_the_pass_band_and_stops_aliases(factor):
    def tone(f, times):
        return np.tile(np.sin(2 * np.pi * f * times / factor), (3, 1))

    times = 100.0 + np.arange(5001)
    thin = decimated(TdiRecord(tone(0.4, times) + tone(0.6, times), 100.0, 1.0), factor)
    np.testing.assert_allclose(
        thin.channels, tone(0.4, thin.start + thin.step * np.arange(thin.size)), atol=3e-7
    )
