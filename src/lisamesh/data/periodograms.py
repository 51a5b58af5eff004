"""Power spectra of overlapping, Hann-windowed pieces of a series."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from ..arrays import Array
from ..errors import InputError
from ..physics.constants import HOUR

_SAMPLES_AT_ONCE = 1 << 20
_SHORTEST_PIECE = 14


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


def piece_between_gaps(channels: Array, step: float, lowest: float, shrink: float) -> int | None:
    """Samples in a piece that resolves this frequency; between gaps, up to `shrink` times fewer."""
    size = min(int(max(4 / lowest, 6 * HOUR) / step), channels.shape[1] // 4)
    missing = np.flatnonzero(np.isnan(channels[0]))
    shortest = max(_SHORTEST_PIECE, 0.9 * size / shrink)
    while size >= shortest:
        size = fft.prev_fast_len(size, real=True)
        starts = np.arange(0, channels.shape[1] - size + 1, 2 * (size // 2))
        whole = np.searchsorted(missing, starts) == np.searchsorted(missing, starts + size)
        if whole.sum() >= max(3, (channels.shape[1] - len(missing)) / size / 3):
            return size
        size //= 2
    return None


def piece_size(channels: Array, step: float, lowest: float, shrink: float = np.inf) -> int:
    """The same, for data that are refused if there is no such piece."""
    if size := piece_between_gaps(channels, step, lowest, shrink):
        return size
    raise InputError(
        "So many samples are missing (NaN) that the noise cannot be measured between them. "
        "Set noise.model, or cut the data to a span with fewer gaps."
    )
