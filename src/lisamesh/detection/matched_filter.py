"""Matched filtering of a bank by FFT over merger time, in overlapping blocks."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import fft

from ..arrays import Array
from ..data.covariance import Weighting
from ..physics.constants import HOUR, SOLAR_MASS
from ..physics.parameters import chirp_mass
from ..physics.waveforms import Waveform, time_to_merger
from ..threads import thread_count
from .bank import CYCLES, Bank, first_frequency, opening
from .whitened import WhitenedData

TRIGGER = np.dtype([("template", int), ("time", float), ("snr", float)])
_OVERSAMPLING = 1.6  # of a template's bandwidth, so that no peak is stepped over
_KEPT = 0.8  # of the frequencies at that rate
_RATES = 128  # a group's sample rate is a multiple of the data's over this
_UNIT = 1e-20  # a typical strain, to keep templates in single precision's range


class _Group:
    """Templates of similar bandwidth, which share a sample rate and a block length."""

    def __init__(
        self, bank: Bank, members: Array, waveform: Waveform, weighting: Weighting, step: float
    ) -> None:
        self.members, templates = members, bank.templates[members]
        self.rate = fft.next_fast_len(
            int(_OVERSAMPLING * bank.tops[members].max() * step * _RATES) + 1
        )
        self.spacing = spacing = step * _RATES / self.rate
        chirp = chirp_mass(templates[:, 0], templates[:, 1])
        first = np.maximum(0.8 * first_frequency(chirp, CYCLES), 0.7 * weighting.low)
        ringing = 300 * templates[:, :2].sum(axis=1).max() * SOLAR_MASS + 0.1 * HOUR
        self.after = int(ringing / spacing) + 1
        self.before = int(1.3 * time_to_merger(first, chirp).max() / spacing) + self.after
        self.piece = max(1, int(2 * HOUR / spacing))
        self._hop = self.piece * -(-2 * (self.before + self.after) // self.piece)
        length = fft.next_fast_len(self.before + self._hop + self.after)

        resolution = 1 / (length * spacing)
        top = min(_KEPT * length, weighting.high / resolution)
        bins = np.arange(np.ceil(0.3 * weighting.low / resolution), top, dtype=int)
        f = bins * resolution
        weight, gain = 4 * resolution * weighting(f)[0], weighting.detector.common_factor(f)
        self._kernels = np.zeros((len(members), length), np.complex64)
        for kernel, intrinsic in zip(self._kernels, templates, strict=True):
            template = waveform(intrinsic, f)[0] * gain * opening(f, intrinsic)
            kernel[bins] = template.conj() * (
                2 / _UNIT / spacing / np.sqrt(weight @ abs(template) ** 2)
            )

    def powers(self, analytic: Array, first: int, last: int) -> Iterator[Array]:
        """For each template, SNR² at the samples from `first` to `last`, in rows of two hours."""
        length = self._kernels.shape[1]
        padded = np.pad(analytic, ((0, 0), (self.before, length)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, length, axis=1)
        blocks, valid = (
            fft.fft(windows[:, first : last + 1 : self._hop]),
            slice(self.before, self.before + self._hop),
        )
        for kernel in self._kernels:
            overlaps = np.abs(fft.ifft(blocks * kernel, overwrite_x=True)[..., valid])
            power = np.einsum("cbt,cbt->bt", overlaps, overlaps).ravel()
            power[last + 1 - first :] = 0
            yield power.reshape(-1, self.piece)


class MatchedFilter:
    """SNR² = |z_A|² + |z_E|², with z a template's normalised complex overlap.

    That is the F-statistic of a detector that does not move during the template.
    """

    def __init__(self, bank: Bank, waveform: Waveform, weighting: Weighting, step: float) -> None:
        self.templates, self._step = bank.templates, step
        labels = np.ceil(3 * np.log2(bank.tops))
        self._groups = [
            _Group(bank, np.flatnonzero(labels == label), waveform, weighting, step)
            for label in np.unique(labels)
        ]

    def __call__(self, data: WhitenedData, span: tuple[float, float], threshold: float) -> Array:
        """Each template's loudest time in every two hours of the span, above the threshold."""
        before, after = np.max(
            [(g.before * g.spacing, g.after * g.spacing) for g in self._groups], axis=0
        )
        units = fft.next_fast_len(
            int((span[1] - span[0] + before + after) / self._step / _RATES) + 1, True
        )
        series, origin = data.segment(span[0] - before, units * _RATES)
        scale = np.abs(series).max() * np.sqrt(series.shape[1]) + 1e-300
        spectrum = (fft.rfft(series[:2]) / scale).astype(np.complex64)

        def filter_group(group: _Group) -> Array:
            count = units * group.rate
            analytic = fft.ifft(spectrum[:, : int(_KEPT * count)], count)
            first, last = (int((time - origin) / group.spacing) for time in span)
            found = []
            for member, power in zip(
                group.members, group.powers(analytic, first, last), strict=True
            ):
                peaks = power.argmax(axis=1)
                pieces = np.arange(len(peaks))
                triggers = np.empty(len(peaks), TRIGGER)
                triggers["template"] = member
                triggers["time"] = origin + (first + pieces * group.piece + peaks) * group.spacing
                triggers["snr"] = np.sqrt(power[pieces, peaks].astype(float)) * scale * _UNIT
                found.append(triggers[triggers["snr"] >= threshold])
            return np.concatenate(found)

        with ThreadPoolExecutor(thread_count()) as pool:
            return np.concatenate(list(pool.map(filter_group, self._groups[::-1])))
