"""The inverse noise covariance N⁻¹ of a finite stretch of data, with its ends and gaps.

The inner product is (a|b) = Σ_channels aᵀ N⁻¹ b. Far from ends and gaps it equals
4 Re ∫ a b* w df, where the weight w is 1 / S(f) inside the band.

w defines a causal whitening filter. By the Gohberg-Semencul formula, the exact inverse of the
stretch's Toeplitz covariance is that filter's energy, less the energy that rings on past the
last sample, less the same with time reversed. No window is needed and nothing wraps round.
Missing samples are then marginalised, which is the same as inpainting them. Where they are too
many for that, the series is cut at gaps into pieces that are taken to be independent.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import fft, linalg
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, compiled
from ..errors import InputError
from ..physics.detector import CHANNELS, Detector
from ..physics.noise import Noise
from .correction import NO_CORRECTION, Correction, Lines
from .gaps import pieces

FILTER_CYCLES = 12  # of the band's lowest frequency; the filter has died away by then
_OUT_OF_BAND = 1e-8  # the weight there; a covariance cannot be infinite
_NULL_FLOOR = 0.05
_LONGEST_PREDICTOR = 24_000  # taps
_WIDEST_RANGE = 1e10  # of a spectrum, within which Levinson's recursion keeps enough digits
_HANN_WIDTH = 0.6  # of a line in a Hann-windowed spectrum, as a standard deviation in bins
_T_LEAKAGE = 1e-2  # amplitude of A's noise allowed for in T, which is never perfectly null


@dataclass(frozen=True)
class Weighting:
    """The noise and the band [Hz], which together give each frequency its weight.

    Spectra and weights are smooth. Lines enter only N⁻¹, where they leave the mean weight as it is.
    """

    noise: Noise
    detector: Detector
    low: float
    high: float
    channels: str = CHANNELS
    correction: Correction = NO_CORRECTION

    def spectra(self, frequencies: Array) -> Array:
        """The noise spectra as the likelihood takes them, shape (3, frequencies)."""
        spectra = self.noise.spectra(frequencies, self.detector, _NULL_FLOOR)
        spectra *= self.correction(frequencies)
        spectra[2] += _T_LEAKAGE**2 * spectra[0]
        return spectra

    def __call__(self, frequencies: Array) -> Array:
        """Shape (3, frequencies). The weight is halved at `low` and has gone by `high`."""
        rising = (frequencies / self.low) ** 16
        falling = np.minimum(frequencies / (0.92 * self.high), 2.0) ** 128
        window = rising / (1 + rising) / (1 + falling) + _OUT_OF_BAND
        held = np.minimum((frequencies**8 + (self.low / 4) ** 8) ** 0.125, 1.1 * self.high)
        return window / self.spectra(held)

    def is_clear_of_nulls(self, frequencies: Array) -> Array:
        bare, floored = (
            self.noise.spectra(frequencies, self.detector, x) for x in (0, _NULL_FLOOR)
        )
        return bare[0] > 0.9 * floored[0]

    @property
    def used(self) -> Array:
        """1 for each channel in use and 0 for the others, shape (3, 1)."""
        return np.array([[float(name in self.channels)] for name in CHANNELS])

    def filter_length(self, step: float) -> int:
        return int(max(FILTER_CYCLES / self.low, self.correction.lines.memory) / step)


@lru_cache(maxsize=2)
def whitening_filter(weighting: Weighting, step: float, length: int) -> Array:
    """Minimum-phase taps with |transform|² = 2 step w(f), from the cepstrum; shape (3, length)."""
    period = 2 * fft.next_fast_len(3 * length, real=True)
    f = fft.rfftfreq(period, step)
    cepstrum = fft.irfft(np.log(2 * step * weighting(f) / weighting.correction.lines(f)))
    cepstrum[:, 0] /= 2
    cepstrum[:, period // 2 :] = 0
    return fft.irfft(np.exp(fft.rfft(cepstrum)))[:, :length].copy()


@compiled
def _predictor(covariances: Array) -> Array:
    """The whitening filter of a series with these covariances, by Levinson's recursion."""
    size = len(covariances)
    taps, backward, variance = np.zeros(size), np.zeros(size), covariances[0]
    taps[0] = backward[-1] = 1
    for order in range(1, size):
        forward, mirrored = taps[: order + 1], backward[size - 1 - order :]
        reflection = 0.0
        for i in range(order + 1):
            reflection -= mirrored[i] * covariances[i]
        reflection /= variance
        for i in range(order + 1):
            forward[i], mirrored[i] = (
                forward[i] + reflection * mirrored[i],
                mirrored[i] + reflection * forward[i],
            )
        variance *= 1 - reflection**2
    return taps / np.sqrt(variance)


def _widened(lines: Lines, factor: int) -> Lines:
    """As segments that are this much shorter would show them."""
    count = lines.factors.shape[1]
    starts = np.maximum(np.arange(-(factor // 2), count, factor), 0)
    means = np.add.reduceat(lines.factors, starts, axis=1) / np.diff(starts, append=count)
    return Lines(factor * lines.spacing, gaussian_filter1d(means, _HANN_WIDTH, axis=1))


@lru_cache(maxsize=4)
def _short_filter(weighting: Weighting, step: float, length: int) -> Array:
    """For a piece in which the whitening filter would not die away. Its notches are wider.

    If the band's lower edge would still ring for longer, the filter is the piece's own. That takes
    a time of length², so past a limit the band starts higher up instead.
    """
    lines, settled = weighting.correction.lines, int(FILTER_CYCLES / weighting.low / step)
    if (factor := int(np.ceil(lines.memory / step / length))) > 1:
        lines = _widened(lines, factor)
    if length >= min(settled, _LONGEST_PREDICTOR):
        low = max(weighting.low, FILTER_CYCLES / length / step)
        correction = replace(weighting.correction, lines=lines)
        return whitening_filter(replace(weighting, low=low, correction=correction), step, length)
    f = fft.rfftfreq(2 * fft.next_fast_len(settled, real=True), step)
    spectra = lines(f) / weighting(f) / (2 * step)
    ceiling = _WIDEST_RANGE * spectra.min(axis=1, keepdims=True)
    noise = lines(f) * weighting.spectra(f + weighting.low) / (2 * step)
    covariances = fft.irfft(np.minimum(spectra, np.maximum(ceiling, noise)))
    return np.array([_predictor(row[:length]) for row in covariances])


def _ringing_products(taps: Array, distances: Array) -> Array:
    """Σ taps[a + k] taps[b + k] over k ≥ 0, for each a and b of these decreasing distances."""
    matrix, sums, done = np.zeros((len(distances),) * 2), np.zeros(len(taps)), len(taps)
    for row, distance in enumerate(distances):
        tail = taps[distance:]
        if done - distance == 1:
            sums[: len(tail)] += tail[0] * tail
        else:
            period = fft.next_fast_len(len(tail) + done - distance, real=True)
            product = fft.rfft(tail, period) * fft.rfft(taps[distance:done], period).conj()
            sums[: len(tail)] += fft.irfft(product, period)[: len(tail)]
        matrix[row, : row + 1], done = sums[distances[: row + 1] - distance], distance
    return matrix + np.tril(matrix, -1).T


class _Piece:
    """The exact N⁻¹ of the samples in `span`, of which those at `missing` from its start lack."""

    def __init__(self, taps: Array, span: slice, missing: Array, precision: type) -> None:
        self.span, self._size, self._missing = span, span.stop - span.start, missing
        self._length = taps.shape[1]
        self._period = fft.next_fast_len(self._size + self._length, real=True)
        self._unit = float(np.abs(taps).max())  # keeps everything in that precision's range
        scaled: Array = (taps / self._unit).astype(precision)
        self._weight = np.abs(fft.rfft(scaled, self._period)) ** 2
        self._end_period = fft.next_fast_len(2 * self._length, real=True)
        self._end_transfer = fft.rfft(scaled, self._end_period)
        if len(missing):
            a = self._factor_gaps(taps[0])
            e = a if np.array_equal(taps[0], taps[1]) else self._factor_gaps(taps[1])
            self._gap_factors = a, e, self._factor_gaps(taps[2])

    def inpainted(self, series: Array) -> Array:
        """With the missing samples at their most likely values."""
        if not len(self._missing):
            return series
        filled = series.copy()
        filled[:, self._missing] = 0
        pull = self._without_gaps(filled)[:, self._missing]
        for row, factor, values in zip(filled, self._gap_factors, pull, strict=True):
            row[self._missing] = -linalg.cho_solve(factor, values, check_finite=False)
        return filled

    def __call__(self, series: Array) -> Array:
        weighted = self._without_gaps(self.inpainted(series))
        weighted[:, self._missing] = 0
        return weighted

    def _without_gaps(self, series: Array) -> Array:
        series = (series * self._unit).astype(self._weight.dtype, copy=False)
        spectra = fft.rfft(series, self._period)
        spectra *= self._weight
        weighted = fft.irfft(spectra, self._period, overwrite_x=True)[:, : self._size]
        length, period = self._length, self._end_period
        for order in (slice(None), slice(None, None, -1)):
            last = series[:, order][:, -length:]
            ringing = fft.irfft(fft.rfft(last, period) * self._end_transfer, period)
            ringing[:, :length] = 0
            back = fft.irfft(fft.rfft(ringing) * self._end_transfer.conj(), period)
            weighted[:, order][:, -length:] -= back[:, :length]
        return np.multiply(weighted, self._unit, dtype=float)

    def _factor_gaps(self, taps: Array) -> tuple[Array, bool]:
        """Cholesky factor of the gap-free N⁻¹ between the missing samples."""
        length, missing, period = len(taps), self._missing, self._end_period
        correlation = fft.irfft(np.abs(fft.rfft(taps, period)) ** 2, period)[: length + 1]
        matrix = correlation[np.minimum(np.abs(missing[:, None] - missing), length)]
        # The distances are to just beyond each end.
        for order, distances in ((1, self._size - missing), (-1, missing[::-1] + 1)):
            near = slice(np.count_nonzero(distances >= length), None)
            matrix[::order, ::order][near, near] -= _ringing_products(taps, distances[near])
        # Out of the band the weight is next to nothing, and cutting the filter can take it below.
        for ridge in (0, 1e-7, 1e-5, 1e-3):
            with suppress(linalg.LinAlgError):
                return linalg.cho_factor(matrix + ridge * correlation[0] * np.eye(len(matrix)))
        raise InputError("A gap is too near an end of these short data. Cut the data at the gap.")


def _pieces(
    weighting: Weighting, step: float, size: int, missing: Array, precision: type
) -> Iterator[_Piece]:
    length = min(weighting.filter_length(step), size)
    taps, settled = whitening_filter(weighting, step, length), FILTER_CYCLES / weighting.low / step
    for first, stop in pieces(size, missing):
        own = taps
        if stop - first < length:
            halved = length >> (length // (stop - first)).bit_length()  # so that few are made
            own = _short_filter(weighting, step, max(halved, min(int(settled), stop - first)))
        inside = missing[slice(*np.searchsorted(missing, [first, stop]))] - first
        yield _Piece(own, slice(first, stop), inside, float if len(inside) else precision)


def _weighted(parts: Iterable[_Piece], series: Array, used: Array) -> Array:
    weighted = np.zeros(series.shape)
    for part in parts:
        np.multiply(part(series[:, part.span]), used, out=weighted[:, part.span])
    return weighted


class InverseCovariance:
    """N⁻¹ for `size` samples, of which those at the indices `missing` are unknown."""

    def __init__(self, weighting: Weighting, step: float, size: int, missing: Array) -> None:
        self._parts = list(_pieces(weighting, step, size, missing, float))
        self._used = weighting.used

    def __call__(self, series: Array) -> Array:
        """N⁻¹ series, shape (3, size). Finite values at missing samples have no effect."""
        return _weighted(self._parts, series, self._used)


def weighted_once(weighting: Weighting, step: float, series: Array) -> Array:
    """N⁻¹ of a series with NaN in its gaps, holding one piece at a time.

    Pieces with nothing to inpaint are in single precision, which is over twice as fast, and enough
    for a search.
    """
    missing = np.flatnonzero(np.isnan(series[0]))
    parts = _pieces(weighting, step, series.shape[1], missing, np.float32)
    return _weighted(parts, series, weighting.used)


def inpainted(weighting: Weighting, step: float, series: Array) -> Array:
    """With the most likely values in place of NaN, except in the gaps between pieces."""
    filled, missing = series.copy(), np.flatnonzero(np.isnan(series[0]))
    for part in _pieces(weighting, step, series.shape[1], missing, float):
        filled[:, part.span] = part.inpainted(series[:, part.span])
    return filled
