"""The inverse noise covariance N⁻¹ of a finite stretch of data, with its ends and gaps.

The inner product is (a|b) = Σ_channels aᵀ N⁻¹ b. Far from ends and gaps it equals
4 Re ∫ a b* w df, where the weight w is 1 / S(f) inside the band.

w defines a causal whitening filter. By the Gohberg-Semencul formula, the exact inverse of the
stretch's Toeplitz covariance is that filter's energy, less the energy that rings on past the
last sample, less the same with time reversed. No window is needed and nothing wraps round.
Missing samples are then marginalised, which is the same as inpainting them.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, linalg

from ..arrays import Array
from ..errors import InputError
from ..physics.detector import CHANNELS, Detector
from ..physics.noise import Noise
from .correction import NO_CORRECTION, Correction

MOST_MISSING_SAMPLES = 4096
FILTER_CYCLES = 12  # of the band's lowest frequency; the filter has died away by then
_OUT_OF_BAND = 1e-8  # the weight there; a covariance cannot be infinite
_NULL_FLOOR = 0.05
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


class InverseCovariance:
    """N⁻¹ for `size` samples, of which those at the indices `missing` are unknown.

    Single precision is over twice as fast, and enough for a search.
    """

    def __init__(
        self, weighting: Weighting, step: float, size: int, missing: Array, precision: type = float
    ) -> None:
        if len(missing) > MOST_MISSING_SAMPLES:
            raise InputError(
                f"{len(missing)} samples are missing (NaN), and the limit is "
                f"{MOST_MISSING_SAMPLES}. Cut the data to a span with fewer gaps."
            )
        self.size, self.missing, self._used = size, missing, weighting.used
        self.taps = whitening_filter(weighting, step, min(weighting.filter_length(step), size))
        length = self.taps.shape[1]
        self._period = fft.next_fast_len(size + length, real=True)
        self._unit = float(np.abs(self.taps).max())  # keeps everything in that precision's range
        scaled: Array = (self.taps / self._unit).astype(precision)
        self._weight = np.abs(fft.rfft(scaled, self._period)) ** 2
        self._end_period = fft.next_fast_len(2 * length, real=True)
        self._end_transfer = fft.rfft(scaled, self._end_period)
        self._gap_factors = [self._factor_gaps(taps) for taps in self.taps] if len(missing) else []

    def __call__(self, series: Array) -> Array:
        """N⁻¹ series, shape (3, size). Finite values at missing samples have no effect."""
        if not len(self.missing):
            return self._without_gaps(series) * self._used
        filled = series.copy()
        filled[:, self.missing] = 0
        pull = self._without_gaps(filled)[:, self.missing]
        for row, factor, values in zip(filled, self._gap_factors, pull, strict=True):
            row[self.missing] = -linalg.cho_solve(factor, values)
        weighted = self._without_gaps(filled)
        weighted[:, self.missing] = 0
        return weighted * self._used

    def _without_gaps(self, series: Array) -> Array:
        series = (series * self._unit).astype(self._weight.dtype, copy=False)
        spectra = fft.rfft(series, self._period)
        spectra *= self._weight
        weighted = fft.irfft(spectra, self._period, overwrite_x=True)[:, : self.size]
        length, period = self.taps.shape[1], self._end_period
        for order in (slice(None), slice(None, None, -1)):
            last = series[:, order][:, -length:]
            ringing = fft.irfft(fft.rfft(last, period) * self._end_transfer, period)
            ringing[:, :length] = 0
            back = fft.irfft(fft.rfft(ringing) * self._end_transfer.conj(), period)
            weighted[:, order][:, -length:] -= back[:, :length]
        return np.multiply(weighted, self._unit, dtype=float)

    def _factor_gaps(self, taps: Array) -> tuple[Array, bool]:
        """Cholesky factor of the gap-free N⁻¹ between the missing samples."""
        length, missing = len(taps), self.missing
        correlation = fft.irfft(np.abs(fft.rfft(taps, 2 * length)) ** 2)[: length + 1]
        matrix = correlation[np.minimum(np.abs(missing[:, None] - missing), length)]
        for distance in (missing + 1, self.size - missing):  # to just beyond each end
            near = np.flatnonzero(distance < length)
            padded = np.append(taps, np.zeros(length))
            shifted = np.lib.stride_tricks.sliding_window_view(padded, length)
            for first in range(0, length, 1024):  # in pieces, to bound the memory
                ringing = shifted[distance[near], first : first + 1024]
                matrix[np.ix_(near, near)] -= ringing @ ringing.T
        # Out of the band the weight is next to nothing, and cutting the filter can take it below.
        for ridge in (0, 1e-7, 1e-5, 1e-3):
            with suppress(linalg.LinAlgError):
                return linalg.cho_factor(matrix + ridge * correlation[0] * np.eye(len(matrix)))
        raise InputError("A gap is too near an end of these short data. Cut the data at the gap.")
