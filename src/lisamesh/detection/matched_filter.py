"""Matched filtering of a bank by FFT over time.

SNR² = |z_A|² + |z_E|², with z a template's normalised complex overlap. That is the F-statistic of
a detector that does not move during the template. A group's shared chirp is first taken out of the
data. What is left of each template is short, so it runs in short blocks that stay in the cache.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline
from scipy.special import ndtr

from ..arrays import Array, compiled
from ..physics.constants import DAY, HOUR
from ..physics.trigonometry import phasors
from ..threads import mapped
from .bank import Group, arrivals, mean_response
from .whitened import WhitenedData

# `point` is masses and spins in the coordinates of `to_smooth`, then the merger's time at LISA.
# `seen` is when the template's mean frequency arrives, or else the data's end.
TRIGGER = np.dtype([("point", float, 5), ("seen", float), ("snr", float), ("group", int)])
LEVELS = (22.0, 30.0)  # of SNR², at which the background is counted
LOUDEST_NOISE = 7.0  # SNR; a piece with more is left out of the background
LOUDEST_RESIDUAL = 9.0  # SNR that a right fit leaves at most; noise alone leaves 5 to 7
_LEAST_TRIGGER = 5.0
_PIECE = 2 * HOUR
_LONGEST_SPAN = 100 * DAY  # at once, so that time and memory grow only with the length
_DRIFT_STEP = 2 * DAY
_POINTS_AT_ONCE = 1 << 16
_LEAST_SEEN = 0.02  # share of a template's SNR², below which its normalisation is not trusted


class Scan(NamedTuple):
    triggers: Array
    # For each group: its SNR samples, those in quiet pieces, and how many of these pass each level.
    counts: Array


@compiled
def _keep_loudest(
    overlaps: Array, scales: Array, first: int, margin: int, power: Array, which: Array
) -> None:
    """`overlaps` has shape (templates, 2, blocks, 2 × samples), as real and imaginary parts."""
    for template in range(len(overlaps)):
        for block in range(len(power)):
            a, e = (
                overlaps[template, 0, block, 2 * margin :],
                overlaps[template, 1, block, 2 * margin :],
            )
            scale_a, scale_e = scales[template, 0, block], scales[template, 1, block]
            best, label = power[block], which[block]
            for i in range(len(best)):
                value = scale_a * (a[2 * i] * a[2 * i] + a[2 * i + 1] * a[2 * i + 1])
                value += scale_e * (e[2 * i] * e[2 * i] + e[2 * i + 1] * e[2 * i + 1])
                label[i] = first + template if value > best[i] else label[i]
                best[i] = max(value, best[i])


class _Filter:
    """One group, ready to run on any data."""

    def __init__(self, group: Group) -> None:
        self.group, f = group, group.frequencies
        self.arrivals = arrivals(f, group.phases)
        self.shared = (group.phases.max(axis=0) + group.phases.min(axis=0)) / 2
        self.path = arrivals(f, self.shared)
        audible = group.amplitudes > 1e-2 * group.amplitudes.max(axis=1, keepdims=True)
        ringing = 6 / f[0]  # of the band's edges
        self.reach = np.abs(self.arrivals - self.path)[audible].max() + ringing
        self.extent = self.path.min() - self.reach - ringing, self.path.max() + self.reach + ringing

    def span(self, data: WhitenedData, start: float, end: float) -> tuple[float, float]:
        """The template times to be filtered, given the times at which signals are to be seen."""
        first, last = data.limits
        if not self.group.late:
            return max(start, first), min(end, last)
        return (last + self.group.late[0], last + self.group.late[1]) if end >= last else (0, 0)

    def _dechirped(self, data: WhitenedData, start: float, count: int) -> tuple[Array, float]:
        """The overlap with the shared chirp from `start`, moved down to zero frequency."""
        f, rate = self.group.frequencies, self.group.sample_rate
        first, last = start + self.extent[0], start + count / rate + self.extent[1]
        spectra, origin, spacing = data.band_spectra(first, last, f[-1], channels=2)
        bins = np.arange(np.ceil(f[0] / spacing), f[-1] / spacing, dtype=int)
        size = fft.next_fast_len(max(int(np.ceil(rate / spacing)), len(bins)))
        fine = bins * spacing
        phases = CubicSpline(f, self.shared)(fine) - 2 * np.pi * fine * (start - origin)
        product = spectra[:, bins[0] : bins[-1] + 1] * phasors(-phases)
        return fft.ifft(product, size, norm="forward", overwrite_x=True), spacing

    def _share_seen(self, data: WhitenedData, times: Array) -> Array:
        """The greatest share of any template's SNR² that is in the data."""
        f, (first, last) = self.group.frequencies, data.limits
        rows = slice(None, None, len(self.arrivals) // 8 + 1)
        energy = np.abs(self.group.amplitudes[rows] * mean_response(data.weighting, f)) ** 2
        energy *= data.weighting(f)[0] * f
        blur = np.hypot(0.3 / f, np.gradient(self.arrivals[rows], axis=1) / 2)
        shares = np.ones(len(times))
        for distance, side in ((last - times, 1), (first - times, -1)):
            near = np.flatnonzero((distance > self.extent[0]) & (distance < self.extent[1]))
            if len(near):
                grid = np.unique(distance[near[np.linspace(0, len(near) - 1, 8).astype(int)]])
                grid = np.union1d(grid, np.quantile(self.arrivals[rows], np.linspace(0, 1, 24)))
                inside = ndtr(side * (grid[:, None, None] - self.arrivals[rows]) / blur)
                seen = np.max(np.sum(inside * energy, axis=2) / energy.sum(axis=1), axis=1)
                shares[near] *= np.interp(distance[near], grid, seen)
            shares[side * distance < side * self.extent[side < 0]] = 0
        return np.maximum(shares, _LEAST_SEEN)

    def loudest(self, data: WhitenedData, start: float, end: float) -> tuple[Array, Array, Array]:
        """Times, and at each the greatest SNR² and its template."""
        group, f = self.group, self.group.frequencies
        margin = int(1.1 * self.reach * group.sample_rate) + 2
        wanted = int((end - start) * group.sample_rate) + 2
        length = min(1 << (8 * margin).bit_length(), fft.next_fast_len(wanted + 2 * margin))
        hop, origin = length - 2 * margin, start - margin / group.sample_rate
        series, spacing = self._dechirped(data, origin, wanted + 2 * margin)
        rate = series.shape[1] * spacing
        times = origin + np.arange(margin, max((end - origin) * rate, margin + 1)) / rate
        count = -(-len(times) // hop)
        series = np.pad(series[:, : count * hop + 2 * margin], ((0, 0), (0, length)))
        blocks = np.lib.stride_tricks.sliding_window_view(series, length, axis=1)[:, ::hop]
        blocks = fft.fft(blocks[:, :count], norm="forward")

        fine = np.ceil(f[0] / spacing) * spacing + rate / length * np.arange(length)
        fine = fine[fine < f[-1]]
        spread = CubicSpline(f, np.eye(len(f)))(fine).T
        response = mean_response(data.weighting, fine) / data.unit
        amplitudes = (group.amplitudes * np.abs(response).max()) @ spread
        response /= np.abs(response).max()
        amplitudes /= np.abs(amplitudes).max(axis=1, keepdims=True)
        kernels = np.zeros((len(amplitudes), length), np.complex64)
        kernels[:, : len(fine)] = phasors((self.shared - group.phases) @ spread)
        kernels[:, : len(fine)] *= amplitudes * response.conj()

        # Each block is weighted by the noise at the times when its frequencies arrive.
        epochs, epoch = np.unique(np.round(times[::hop] / _DRIFT_STEP), return_inverse=True)
        gains = 1 / data.noise.drift(f, _DRIFT_STEP * epochs[:, None] + self.path)[:2] @ spread
        blocks[..., : len(fine)] *= gains.astype(np.float32)[:, epoch]
        weights = 4 * rate / length * data.weighting(fine)[:2, None] * gains * data.unit**2
        norms = np.abs(amplitudes * response) ** 2 @ weights.reshape(-1, len(fine)).T
        scales = (1 / norms).reshape(len(norms), 2, -1).astype(np.float32)[..., epoch]

        power, which = np.zeros((count, hop), np.float32), np.zeros((count, hop), np.int32)
        rows = min(count, _POINTS_AT_ONCE // (8 * length) + 1)
        batch = 2 * (_POINTS_AT_ONCE // (4 * rows * length) + 1)  # SciPy takes four FFTs at once
        for block in range(0, count, rows):
            some = slice(block, block + rows)
            for first in range(0, len(kernels), batch):
                few = slice(first, first + batch)
                overlaps = blocks[:, some] * kernels[few, None, None]
                overlaps = fft.ifft(overlaps, norm="forward", overwrite_x=True)
                _keep_loudest(
                    overlaps.view(np.float32), np.ascontiguousarray(scales[few, :, some]), first,
                    margin, power[some], which[some],
                )  # fmt: skip
        power = power.ravel()[: len(times)] / self._share_seen(data, times)
        return times, power, which.ravel()[: len(times)]

    def scan(self, data: WhitenedData, start: float, end: float) -> Scan:
        start, end = self.span(data, start, end)
        if end <= start:
            return Scan(np.empty(0, TRIGGER), np.zeros(2 + len(LEVELS)))
        group, (times, power, which) = self.group, self.loudest(data, start, end)
        piece = len(power) if group.late else int(_PIECE * group.sample_rate) + 1
        pieces = np.pad(power, (0, -len(power) % piece)).reshape(-1, piece)
        peaks = pieces.argmax(axis=1) + piece * np.arange(len(pieces))
        quiet = power[peaks] < LOUDEST_NOISE**2
        samples = len(power), min(quiet.sum() * piece, len(power))
        passed = [np.count_nonzero(pieces[quiet] > level) for level in LEVELS]
        peaks = peaks[power[peaks] > _LEAST_TRIGGER**2]
        triggers = np.empty(len(peaks), TRIGGER)
        mergers = times[peaks] + group.leads[which[peaks]]
        triggers["point"] = np.column_stack([group.points[which[peaks]], mergers])
        triggers["seen"] = data.limits[1] if group.late else times[peaks]
        triggers["snr"] = np.sqrt(power[peaks])
        return Scan(triggers, np.append(len(group.points) * np.array(samples), passed))


class MatchedFilter:
    def __init__(self, bank: Sequence[Group]) -> None:
        self.bank, self._filters = bank, [_Filter(group) for group in bank]

    def lookback(self, groups: Sequence[int], late: bool) -> float:
        """Seconds of data that these groups need on each side, with or without the late ones."""
        filters = [self._filters[i] for i in groups if late or not self.bank[i].late]
        reaches = [max(-f.extent[0] - (f.group.late or (0,))[0], f.extent[1]) for f in filters]
        return max(reaches, default=0.0)

    def __call__(self, data: WhitenedData, groups: Sequence[int], start: float, end: float) -> Scan:
        """Each group's loudest template in every two hours between these times."""

        def scan(index: int) -> Scan:
            edges = np.linspace(start, end, int((end - start) / _LONGEST_SPAN) + 2)
            parts = [self._filters[index].scan(data, *span) for span in pairwise(edges)]
            triggers = np.concatenate([part.triggers for part in parts])
            triggers["group"] = index
            return Scan(triggers, np.sum([part.counts for part in parts], axis=0))

        scans = mapped(scan, groups)
        return Scan(
            np.concatenate([s.triggers for s in scans]), np.array([s.counts for s in scans])
        )
