"""Stage 1's last pass. With the fitted chirp taken out, time bins can be long, and so sharp."""

import numpy as np
from scipy.optimize import least_squares

from ..arrays import Array
from ..data.noise_estimate import NoiseEstimate
from ..data.periodograms import hann
from ..data.record import TdiRecord
from ..physics.constants import SOLAR_MASS
from ..physics.trigonometry import phasors
from .chirp_law import Chirp
from .spectrogram import PEAK, THRESHOLD, vertex

_PARTS = 32  # of a bin, each summed before the transform
_OFFSETS = np.linspace(-1.5, 1.5, 13)  # from the chirp's frequency, in frequency bins
_FEWEST_BINS, _FEWEST_CYCLES, _ROUNDS = 5, 2, 2
_NEXT_ORDER = 10.0  # times v⁵, the law's relative error in frequency


def _peaks(record: TdiRecord, noise: NoiseEstimate, chirp: Chirp, span: Array) -> Array:
    """Each bin lasts half of the time left at its start, and overlaps the next by half."""
    part = record.between(*span)
    times = part.start + part.step * np.arange(part.size)
    law = chirp.frequency(times)
    series = np.nan_to_num(part.channels[:2]) * phasors(
        -2 * np.pi * part.step * (law.cumsum() - law / 2)
    )
    turns = np.exp(-2j * np.pi * np.outer(np.arange(_PARTS) / _PARTS, _OFFSETS))
    first, peaks = 0, []
    while size := int((chirp.lisa_time - times[first]) / (2 * _PARTS * part.step)) * _PARTS:
        if first + size > part.size or size * part.step * law[first] < _FEWEST_CYCLES:
            break
        piece = (series[:, first : first + size] * hann(size)).reshape(2, _PARTS, -1).sum(axis=2)
        middle, duration = times[first] + part.step * (size - 1) / 2, size * part.step
        frequency = chirp.frequency(np.array([middle]))
        level = noise.weighting.spectra(frequency)[:2] / (2 * part.step)
        power = np.sum(np.abs(piece @ turns) ** 2 / level, axis=0) + 1e-9
        if 0 < (top := np.argmax(power)) < len(power) - 1 and power[top] > THRESHOLD:
            offset = _OFFSETS[top] + vertex(np.log(power[top - 1 : top + 2])) * np.diff(_OFFSETS)[0]
            peaks.append((middle, frequency[0] + offset / duration, power[top], duration))
        first += size // 2
    return np.array(peaks, PEAK)


def _refitted(chirp: Chirp, peaks: Array) -> Chirp:
    times, f, left = peaks["time"], peaks["frequency"], chirp.lisa_time - peaks["time"][-1]
    mass = chirp.chirp_mass * SOLAR_MASS / chirp.symmetric_mass_ratio**0.6
    by_noise = 0.6 / (peaks["duration"] * np.sqrt(peaks["power"]))
    errors = np.hypot(by_noise, _NEXT_ORDER * f * (np.pi * mass * f) ** (5 / 3))

    def law(x: Array) -> Chirp:
        return Chirp(*map(float, (chirp.chirp_mass * x[0], x[1], times[-1] + left * x[2])))

    start, bounds = [1, chirp.symmetric_mass_ratio, 1], ([0.5, 0.05, 0.1], [2, 0.25, 10])
    fit = least_squares(
        lambda x: (f - law(x).frequency(times)) / errors, start, bounds=bounds, x_scale="jac"
    )
    return law(fit.x)


def sharpened(record: TdiRecord, noise: NoiseEstimate, chirp: Chirp, points: Array) -> Chirp:
    """A better fit over the span of a track's points, if enough long bins show the chirp."""
    for _ in range(_ROUNDS):
        peaks = _peaks(record, noise, chirp, points["time"][[0, -1]])
        if len(peaks) < _FEWEST_BINS:
            break
        chirp = _refitted(chirp, peaks)
    return chirp
