"""Power spectra of overlapping, Hann-windowed pieces of a series."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from ..arrays import Array

_SAMPLES_AT_ONCE = 1 << 20


class Periodograms(NamedTuple):
    times: Array  # of each piece's middle, in seconds after the first sample
    frequencies: Array
    power: Array  # (channels, times, frequencies), in single precision; NaN if a piece has a gap


def hann(size: int) -> Array:
    """Scaled so that white noise of unit variance has unit power at each frequency."""
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
    return window / np.linalg.norm(window)


def periodograms(
    channels: Array, step: float, size: int, unit: float = 1.0, highest: float = np.inf
) -> Periodograms:
    """One-sided spectral densities of pieces that overlap by half, in multiples of `unit`."""
    pieces = np.lib.stride_tricks.sliding_window_view(channels, size, axis=1)[:, :: size // 2]
    frequencies = fft.rfftfreq(size, step)
    frequencies = frequencies[frequencies <= highest]
    window = hann(size) * np.sqrt(2 * step / unit)
    power = np.empty((*pieces.shape[:2], len(frequencies)), np.float32)
    batch = _SAMPLES_AT_ONCE // size + 1
    for first in range(0, pieces.shape[1], batch):
        spectra = fft.rfft(pieces[:, first : first + batch] * window)[..., : len(frequencies)]
        power[:, first : first + batch] = spectra.real**2 + spectra.imag**2
    times = step * (size // 2 * np.arange(pieces.shape[1]) + (size - 1) / 2)
    return Periodograms(times, frequencies, power)
