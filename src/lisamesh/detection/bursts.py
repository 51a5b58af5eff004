"""Short bursts of power, found without templates, and the glitch on one link that fits each."""

from collections.abc import Callable
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.optimize import minimize

from ..arrays import Array
from ..data.glitches import KINDS, LINK_NAMES, kick, wave_packet
from ..physics.constants import DAY, HOUR
from ..physics.detector import XYZ_TO_AET
from ..threads import mapped
from .whitened import WhitenedData

_QUALITIES = (1.5, 4.5, 13.5)  # a tile's frequency over its standard deviation in frequency
_TILE_STEP, _TILE_REACH = 1.4, 2.5  # in those standard deviations
_LONGEST_SPAN, _PIECE = 10 * DAY, HOUR
_STRAY_NOISE, _STRAY_SHARE = 12.0, 0.002  # SNR² off a direction, and a share of the whole
_WIDEST_RANGE = 1e8  # of a channel's noise; where it is louder, rounding errors swamp it
_AT_EDGE = np.arange(-24, 25)[:, None]  # a tile's samples, from an edge of the data
_ANY = 3.0  # SNR that noise gives in any span
_UNMASKED = 0.3  # SNR of a fit's tails outside its span
_PADDING = 10  # samples on each side, for the filters that the data have been through
# A glitch on an arm leaves the opposite spacecraft's Michelson, and shows in these A and E.
_ARMS = (XYZ_TO_AET - np.roll(XYZ_TO_AET, 1, axis=1))[:2].T


class Burst(NamedTuple):
    """The loudest tile: a wave packet in the whitened data."""

    time: float
    frequency: float
    width: float  # s, a standard deviation
    snr: float
    amplitudes: Array  # complex, in A, E and T; their squares sum to the SNR²
    is_on_one_arm: bool

    @property
    def reach(self) -> tuple[float, float]:
        """The times that hold the glitch or merger of which it is the loudest part."""
        return self.time - 25 * self.width, self.time + 25 * self.width


def lies_along(amplitudes: Array, direction: Array, share: float) -> bool:
    """Whether A and E are in this proportion, but for noise and this share of their power."""
    power = np.sum(np.abs(amplitudes[:2]) ** 2)
    along = np.abs(np.vdot(direction[:2], amplitudes[:2])) ** 2 / np.sum(np.abs(direction[:2]) ** 2)
    return bool(power - along < _STRAY_NOISE + share * power)


class _Segment:
    """The spectrum of a span and its margins. (d|h) = Re Σ overlap h*, (h|h) = Σ weight |h|²."""

    def __init__(self, data: WhitenedData, start: float, end: float, top: float) -> None:
        weighting = data.weighting
        margin = max(1 / weighting.low, (end - start) / 5)
        spectra, self.origin, self.spacing = data.band_spectra(
            start - margin, end + margin, top, tapered=True
        )
        bins = slice(int(0.6 * weighting.low / self.spacing) + 1, int(top / self.spacing))
        self.frequencies = f = self.spacing * np.arange(bins.start, bins.stop)
        coarse = np.geomspace(f[0], f[-1], 24)
        drift = data.noise.drift(coarse, np.array((start + end) / 2))
        gain = 1 / np.array([np.interp(f, coarse, row) for row in drift])
        noise = weighting.spectra(f) / gain
        gain *= noise < _WIDEST_RANGE * noise.min(axis=1, keepdims=True)
        # In units of `data.unit`, which keeps them in range.
        self.overlap = spectra[:, bins] * gain
        self.weight = 4 * self.spacing * weighting(f) * weighting.used * gain * data.unit**2
        self._colour = np.sqrt(noise) / data.unit
        edges = np.append(data.gaps, data.limits)
        self._edges = edges[(edges > start - margin) & (edges < end + margin)]
        self._light_time = weighting.detector.orbit.light_time
        self._band = np.log(weighting.low), np.log(top)

    def bursts(self, start: float, end: float, least: float) -> list[Burst]:
        """The loudest tile of each hour, if its SNR is over `least`."""
        whitened = (self.overlap * self._colour).astype(np.complex64)
        shares, found = self.weight * self._colour**2, dict[int, Burst]()
        for quality in _QUALITIES:
            for centre in np.exp(np.arange(*self._band, np.log1p(_TILE_STEP / quality))):
                width, reach = quality / (2 * np.pi * centre), _TILE_REACH * centre / quality
                bins = slice(*np.searchsorted(self.frequencies, [centre - reach, centre + reach]))
                if bins.stop - bins.start < 4:
                    continue
                window = wave_packet(self.frequencies[bins], width, centre)
                scales = 1 / np.sqrt(shares[:, bins] @ window**2 + 1e-30)
                tile = whitened[:, bins] * np.outer(scales, window).astype(np.float32)
                size = fft.next_fast_len(max(len(window), int(1 / self.spacing / width / 1.3)))
                series, step = fft.ifft(tile, size, norm="forward"), 1 / (size * self.spacing)
                first, last = (round((time - self.origin) / step) for time in (start, end))
                series = series[:, first : last + 1]
                # T's noise spans so many decades that rounding errors show at the data's edges.
                near = np.round((self._edges - self.origin) / step).astype(int) - first + _AT_EDGE
                series[2, near[(near >= 0) & (near < series.shape[1])]] = 0
                power = np.sum(series.real**2 + series.imag**2, axis=0)
                loud = np.flatnonzero(power > least**2)
                loud = loud[np.argsort(-power[loud])]
                times = self.origin + (first + loud) * step
                for piece, i in zip(*np.unique(times // _PIECE, return_index=True), strict=True):
                    if piece not in found or power[loud[i]] > found[piece].snr ** 2:
                        found[piece] = self._burst(times[i], centre, width, series[:, loud[i]])
        return list(found.values())

    def _burst(self, time: float, frequency: float, width: float, amplitudes: Array) -> Burst:
        levels = [np.interp(frequency, self.frequencies, row) for row in self._colour[:2]]
        # The delay along the arm moves this much of a readout glitch off its direction.
        share = _STRAY_SHARE + (np.pi * frequency * self._light_time) ** 2 / 2
        on_arm = any(lies_along(amplitudes, arm, share) for arm in _ARMS / levels)
        snr = float(np.linalg.norm(amplitudes))
        return Burst(float(time), float(frequency), width, snr, amplitudes.astype(complex), on_arm)


def find_bursts(data: WhitenedData, start: float, end: float, least: float) -> list[Burst]:
    """The loudest tile of each hour with an SNR over `least`, loudest first."""
    start, end = np.clip([start, end], *data.limits)
    edges = np.linspace(start, end, int((end - start) / _LONGEST_SPAN) + 2)

    def in_span(span: tuple[float, float]) -> list[Burst]:
        return _Segment(data, *span, data.weighting.high).bursts(*span, least)

    return sorted(chain(*mapped(in_span, list(pairwise(edges)))), key=lambda burst: -burst.snr)


class LinkFit(NamedTuple):
    """A kick or a wave packet on one link. Outside `start` to `end` next to nothing of it is."""

    kind: str
    link: int
    start: float
    end: float
    snr: float
    left: float  # SNR of the loudest tile that it leaves in that span
    starts: dict[str, tuple[float, float, float]]  # each kind's best time, width and frequency


class _LinkFitter:
    def __init__(self, data: WhitenedData, burst: Burst) -> None:
        self.burst, self._step = burst, data.step
        top = min(data.weighting.high, 30 * burst.frequency)
        self.segment = segment = _Segment(data, *burst.reach, top)
        self.f = f = segment.frequencies
        shift = np.exp(-2j * np.pi * f * (burst.time - segment.origin))
        self._transfers = (
            data.weighting.detector.link_transfers(f, burst.time).reshape(-1, 3, len(f)) * shift
        )
        self._overlaps = np.sum(self._transfers.conj() * segment.overlap, axis=1)
        self._weights = np.sum(np.abs(self._transfers) ** 2 * segment.weight, axis=1)

    def _amplitudes(self, shape: Array, real: bool) -> tuple[Array, Array]:
        """The best amplitude on each link, and its SNR²."""
        overlaps, norms = self._overlaps @ shape.conj(), self._weights @ np.abs(shape) ** 2 + 1e-99
        overlaps = overlaps.real if real else overlaps
        return overlaps / norms, np.abs(overlaps) ** 2 / norms

    def _climb(self, shape: Callable[..., Array], starts: Array, real: bool) -> tuple[float, Array]:
        """The greatest SNR² and its point, within a factor 20 of the best start's scales."""

        def loss(point: Array) -> float:
            return -float(self._amplitudes(shape(*point), real)[1].max())

        start = min(starts, key=loss)
        simplex = start + 0.3 * np.eye(len(start) + 1, len(start), -1)
        options = {"initial_simplex": simplex, "xatol": 3e-3, "fatol": np.inf}
        bounds = np.column_stack([start - 3, start + 3])
        best = minimize(loss, start, method="Nelder-Mead", bounds=bounds, options=options)
        return -best.fun, best.x

    def _delayed(self, delay: float) -> Array:
        return np.exp(-2j * np.pi * self.f * delay * self.burst.width)

    def _kick(self, delay: float, log_width: float) -> Array:
        return self._delayed(delay) * kick(self.f, self.burst.width * np.exp(log_width))

    def _packet(self, delay: float, log_width: float, offset: float) -> Array:
        width, frequency = self.burst.width, self.burst.frequency
        centre = frequency + offset / (2 * np.pi * width)
        return self._delayed(delay) * wave_packet(self.f, width * np.exp(log_width), centre)

    def __call__(self) -> LinkFit:
        """Times are counted from the burst's, in its widths."""
        grid = [(t - np.exp(x), x) for x in np.arange(-3.0, 2) for t in np.arange(-2, 1.1, 0.25)]
        as_kick = self._climb(self._kick, np.array(grid), real=True)
        as_packet = self._climb(self._packet, np.zeros((1, 3)), real=False)
        is_kick = as_kick[0] > as_packet[0] - 2  # the packet has two more parameters
        power, point = as_kick if is_kick else as_packet
        shape = self._kick(*point) if is_kick else self._packet(*point)
        amplitudes, powers = self._amplitudes(shape, is_kick)
        best = int(np.argmax(powers))

        e_folds = np.log(max(np.sqrt(power), self.burst.snr) / _UNMASKED)
        reach = np.array([0, e_folds + 2] if is_kick else [-1, 1] * np.sqrt([2 * e_folds]))
        span = self.burst.time + self.burst.width * (point[0] + np.exp(point[1]) * reach)
        start, end = span + _PADDING * self._step * np.array([-1, 1])
        segment, (kind, link) = self.segment, divmod(best, len(LINK_NAMES))
        segment.overlap -= segment.weight * self._transfers[best] * shape * amplitudes[best]
        first, last = np.clip([start, end], *self.burst.reach)
        left = max((burst.snr for burst in segment.bursts(first, last, _ANY)), default=_ANY)
        time, frequency, width = self.burst[:3]
        offset = as_packet[1][2] / (2 * np.pi * width)
        starts = {
            name: (time + width * own[0], width * np.exp(own[1]), centre)
            for name, own, centre in zip(
                KINDS, (as_kick[1], as_packet[1]), (0, frequency + offset), strict=True
            )
        }
        snr = float(np.sqrt(power))
        return LinkFit(KINDS[kind], LINK_NAMES[link], start, end, snr, left, starts)


def fit_on_one_link(data: WhitenedData, burst: Burst) -> LinkFit:
    return _LinkFitter(data, burst)()
