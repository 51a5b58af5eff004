"""Matched filtering of a bank by FFT over merger time, in overlapping blocks."""

import numpy as np
from scipy import fft

from ..arrays import Array
from ..physics.constants import HOUR, SOLAR_MASS
from ..physics.parameters import chirp_mass
from ..physics.waveforms import time_to_merger
from .bank import CYCLES, first_frequency, opening
from .whitened import WhitenedData

TRIGGER = np.dtype([("template", int), ("time", float), ("snr", float)])


def _reach(data: WhitenedData, templates: Array) -> tuple[float, float]:
    """Seconds that these templates last before and after their merger."""
    chirp = chirp_mass(templates[:, 0], templates[:, 1])
    first = np.maximum(0.8 * first_frequency(chirp, CYCLES), 0.7 * data.weighting.low)
    after = 300 * templates[:, :2].sum(axis=1).max() * SOLAR_MASS + 0.1 * HOUR
    return 1.3 * time_to_merger(first, chirp).max() + after, after


def find_triggers(
    data: WhitenedData, bank: tuple[Array, Array], start: float, end: float, threshold: float
) -> Array:
    """The loudest time in each block for each template, where it passes the threshold.

    SNR² = |z_A|² + |z_E|², with z the normalised complex overlap. That is the F-statistic of a
    detector that does not move during the template.
    """
    templates, tops = bank
    step, model = data.record.step, data.model
    longest_before, longest_after = _reach(data, templates)
    size = fft.next_fast_len(int((end - start + longest_before + longest_after) / step), real=True)
    series, origin = data.segment(start - longest_before, size)
    spectrum, scale = fft.rfft(series[:2]), np.abs(series).max() * np.sqrt(size) + 1e-300
    found = [np.empty(0, TRIGGER)]
    groups = np.ceil(2 * np.log2(tops))
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        # The analytic signal, sampled at twice its bandwidth so that no peak is stepped over.
        count = fft.next_fast_len(int(2 * tops[members].max() * size * step))
        band = (spectrum[:, : int(0.7 * count)] / scale).astype(np.complex64)
        analytic, spacing = fft.ifft(band, count), size * step / count
        before, after = (int(np.ceil(t / spacing)) for t in _reach(data, templates[members]))
        length = fft.next_fast_len(5 * (before + after))
        hop = length - before - after
        padded = np.pad(analytic, ((0, 0), (before, length)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, length, axis=1)
        first, last = (int((t - origin) / spacing) for t in (start, end))
        offsets = np.arange(first, last + 1, hop)
        blocks = fft.fft(windows[:, offsets])
        f = np.arange(1, int(0.7 * length)) / (length * spacing)
        f = f[f < data.weighting.high]
        weight, gain = 4 * f[0] * data.weighting(f)[0], model.detector.common_factor(f)
        gain *= f > 0.3 * data.weighting.low
        for member in members:
            template = model.waveform(templates[member], f)[0] * gain * opening(f, templates[member])
            kernel = np.zeros(length, np.complex64)
            kernel[1 : len(f) + 1] = (template / np.abs(template).max()).conj()
            norm = np.sqrt(weight @ np.abs(kernel[1 : len(f) + 1]).astype(float) ** 2)
            overlaps = np.abs(fft.ifft(blocks * kernel, overwrite_x=True)[..., before:-after])
            power = np.einsum("cbt,cbt->bt", overlaps, overlaps)
            power[-1, last + 1 - offsets[-1] :] = 0
            peaks = power.argmax(axis=1)
            triggers = np.empty(len(peaks), TRIGGER)
            triggers["template"], triggers["time"] = member, origin + (offsets + peaks) * spacing
            loudest = power[np.arange(len(peaks)), peaks].astype(float)
            triggers["snr"] = np.sqrt(loudest) * 2 * scale / (spacing * norm)
            found.append(triggers[triggers["snr"] >= threshold])
    return np.concatenate(found)
