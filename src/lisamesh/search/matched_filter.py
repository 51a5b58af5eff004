"""Matched filtering of a bank by FFT over merger time, in overlapping blocks."""

from collections.abc import Iterator

import numpy as np
from scipy import fft

from ..arrays import Array
from ..physics.constants import HOUR, SOLAR_MASS
from ..physics.parameters import chirp_mass
from ..physics.waveforms import time_to_merger
from .bank import CYCLES, Bank, first_frequency, opening
from .whitened import WhitenedData

TRIGGER = np.dtype([("template", int), ("time", float), ("snr", float)])
_OVERSAMPLING = 1.6  # of a template's bandwidth, so that no peak is stepped over
_KEPT = 0.8  # of the frequencies at that rate
_UNIT = 1e-20  # a typical strain, to keep templates in single precision's range


def _reach(data: WhitenedData, templates: Array) -> tuple[float, float]:
    """Seconds that these templates last before and after their merger."""
    chirp = chirp_mass(templates[:, 0], templates[:, 1])
    first = np.maximum(0.8 * first_frequency(chirp, CYCLES), 0.7 * data.weighting.low)
    after = 300 * templates[:, :2].sum(axis=1).max() * SOLAR_MASS + 0.1 * HOUR
    return 1.3 * time_to_merger(first, chirp).max() + after, after


def find_triggers(
    data: WhitenedData, bank: Bank, span: tuple[float, float], threshold: float
) -> Array:
    """Each template's loudest time in every two hours of the span, where it passes the threshold.

    SNR² = |z_A|² + |z_E|², with z the normalised complex overlap. That is the F-statistic of a
    detector that does not move during the template.
    """
    step = data.record.step
    before, after = _reach(data, bank.templates)
    size = fft.next_fast_len(int((span[1] - span[0] + before + after) / step), real=True)
    series, origin = data.segment(span[0] - before, size)
    scale = np.abs(series).max() * np.sqrt(size) + 1e-300  # into single precision's range
    spectrum = (fft.rfft(series[:2]) / scale).astype(np.complex64)
    found = []
    groups = np.ceil(3 * np.log2(bank.tops))
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        count = fft.next_fast_len(int(_OVERSAMPLING * bank.tops[members].max() * size * step))
        analytic, spacing = fft.ifft(spectrum[:, : int(_KEPT * count)], count), size * step / count
        first, last = (int((time - origin) / spacing) for time in span)
        powers = _filter(data, bank.templates[members], analytic, spacing, first, last)
        for member, power in zip(members, powers, strict=True):
            peaks = power.argmax(axis=1)
            pieces = np.arange(len(peaks))
            triggers = np.empty(len(peaks), TRIGGER)
            triggers["template"] = member
            triggers["time"] = origin + (first + pieces * power.shape[1] + peaks) * spacing
            triggers["snr"] = np.sqrt(power[pieces, peaks].astype(float)) * scale * _UNIT
            found.append(triggers[triggers["snr"] >= threshold])
    return np.concatenate([np.empty(0, TRIGGER), *found])


def _filter(
    data: WhitenedData, templates: Array, analytic: Array, spacing: float, first: int, last: int
) -> Iterator[Array]:
    """For each template, SNR² at the samples from `first` to `last`, in rows of two hours."""
    before, after = (int(np.ceil(time / spacing)) for time in _reach(data, templates))
    piece = max(1, int(2 * HOUR / spacing))
    hop = piece * -(-min(3 * (before + after), last + 1 - first) // piece)
    length = fft.next_fast_len(before + hop + after)
    padded = np.pad(analytic, ((0, 0), (before, length)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, length, axis=1)
    blocks = fft.fft(windows[:, first : last + 1 : hop])

    resolution, weighting = 1 / (length * spacing), data.weighting
    top = min(_KEPT * length, weighting.high / resolution)
    bins = np.arange(np.ceil(0.3 * weighting.low / resolution), top, dtype=int)
    f = bins * resolution
    weight, gain = 4 * resolution * weighting(f)[0], data.model.detector.common_factor(f)
    for intrinsic in templates:
        template = data.model.waveform(intrinsic, f)[0] * gain * opening(f, intrinsic)
        kernel = np.zeros(length, np.complex64)
        kernel[bins] = template.conj() * 2 / (_UNIT * spacing * np.sqrt(weight @ abs(template) ** 2))
        overlaps = np.abs(fft.ifft(blocks * kernel, overwrite_x=True)[..., before : before + hop])
        power = np.einsum("cbt,cbt->bt", overlaps, overlaps).ravel()
        power[last + 1 - first :] = 0
        yield power.reshape(-1, piece)
