"""The whitened spectrogram of A and E, and the peaks in it."""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter1d

from ..arrays import Array
from ..data.noise_estimate import NoiseEstimate
from ..data.periodograms import hann, periodograms
from ..data.record import TdiRecord
from ..physics.constants import DAY

PEAK = np.dtype([(name, float) for name in ("time", "frequency", "power", "duration")])
THRESHOLD = 9.2  # on the power of A plus E, which averages 2; noise passes it once in 1,000
_SIDELOBES = 1e-3  # of a time bin's greatest power
_LEVEL_SPAN = 30 * DAY
_MEDIAN_POWER = 1.678
_PADDING = 4


def vertex(logs: Array) -> Array:
    """Where the parabola through three evenly spaced values peaks, from the middle one."""
    below, middle, above = logs
    return np.clip((below - above) / np.minimum(2 * (below + above - 2 * middle), -1e-9), -1, 1)


class Spectrogram(NamedTuple):
    times: Array
    frequencies: Array
    power: Array  # of A plus E over their noise, shape (times, frequencies); 0 in a gap
    duration: float  # of a time bin

    @classmethod
    def of(cls, record: TdiRecord, noise: NoiseEstimate, duration: float) -> "Spectrogram":
        weighting = noise.weighting
        size = fft.prev_fast_len(int(duration / record.step), real=True)
        unit = weighting.spectra(np.array([weighting.low]))[0, 0]
        times, f, power = periodograms(record.channels[:2], record.step, size, unit, weighting.high)
        times, first = record.start + times, max(np.searchsorted(f, 0.7 * weighting.low), 2)
        f, power = f[first:], power[..., first:]
        power /= (weighting.spectra(f)[:2, None] / unit).astype(np.float32)
        total = np.nan_to_num(power[0] + power[1])
        # Whatever lasts for weeks is noise: a line, or the Galaxy's swing.
        for block in np.array_split(total, int(np.ptp(times) / _LEVEL_SPAN) + 1):
            if len(block) >= 20:
                block /= np.maximum(np.median(block, axis=0) / _MEDIAN_POWER, 1)
        return cls(times, f, total, size * record.step)

    def peaks(self) -> Array:
        """The local maxima of each time bin that stand out from the noise."""
        power = self.power
        floor = np.maximum(_SIDELOBES * power.max(axis=1, keepdims=True, initial=0), THRESHOLD)
        tops = (power > floor) & (power == maximum_filter1d(power, 7, axis=1))
        rows, columns = np.nonzero(tops[:, 1:-1])
        offsets = vertex(np.log([power[rows, columns + k] + 1e-9 for k in range(3)]))
        peaks = np.empty(len(rows), PEAK)
        peaks["time"], peaks["power"] = self.times[rows], power[rows, columns + 1]
        peaks["frequency"] = self.frequencies[columns + 1] + offsets / self.duration
        peaks["duration"] = self.duration
        return peaks


def peaks_near(
    record: TdiRecord, noise: NoiseEstimate, time: float, frequency: float, duration: float
) -> Array | None:
    """For A, E and both, the peak within two bins of this frequency, in a zero-padded time bin."""
    size = int(duration / record.step)
    first = round((time - record.start) / record.step - (size - 1) / 2)
    if first < 0 or first + size > record.size:
        return None
    length = fft.next_fast_len(_PADDING * size, real=True)
    spacing, centre = 1 / (length * record.step), frequency * length * record.step
    bins = round(centre) + np.arange(-2 * _PADDING, 2 * _PADDING + 1)
    bins = bins[(bins > _PADDING) & (bins * spacing < noise.weighting.high)]
    piece = record.channels[:2, first : first + size] * hann(size)
    if len(bins) < 3 or np.isnan(piece).any():
        return None
    level = noise.weighting.spectra(np.array([frequency]))[:2] / (2 * record.step)
    power = np.abs(fft.rfft(piece, length)[:, bins]) ** 2 / level
    power = np.vstack([power, power.sum(axis=0)]) + 1e-9
    tops, rows = np.clip(power.argmax(axis=1), 1, len(bins) - 2), np.arange(3)
    peaks = np.empty(3, PEAK)
    peaks["time"] = record.start + (first + (size - 1) / 2) * record.step
    peaks["frequency"] = (
        bins[tops] + vertex(np.log([power[rows, tops + k] for k in (-1, 0, 1)]))
    ) * spacing
    peaks["power"] = np.where(tops == power.argmax(axis=1), power[rows, tops], 0)
    peaks["duration"] = size * record.step
    return peaks
