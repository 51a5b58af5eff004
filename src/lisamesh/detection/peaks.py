"""The F-statistic as a landscape: its local shape, and the peaks that can be climbed in it."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..arrays import Array
from ..likelihood.fstatistic import BinnedStatistic
from ..physics.frames import SKY_MODES, Orientation, direction, sky_mode_image
from ..physics.parameters import Source
from ..physics.waveforms import Waveform
from .least_squares import bends, jacobian, minimise

# Of finite differences, by a point's length. LAL's (3,2) harmonic has noise of 5e-4 rad in it.
_STEPS = {
    7: np.array([1e-7, 1e-5, 1e-5, 1e-5, 1e-3, 1e-5, 1e-5]),
    11: np.array([3e-5, 1e-3, 2e-3, 2e-3, 1e-3, *[1e-5] * 6]),
}
_SCALES = np.array([1.0, 1.0, 1.0, 1.0, 3e5, *[1.0] * 6])
_SKY_POINTS, _SKY_STARTS = 600, 8
_WITHIN_REACH = 60.0  # of the best F; lower peaks cannot matter, even when tempered


def search_box(waveform: Waveform) -> Array:
    """What the search may fit, whatever the prior. A point is as `FStatistic` defines it."""
    spin = 0.99 * waveform.has_spins
    masses = np.log([[1e3, 0.02], [5e8, 1.0]])
    return np.hstack([masses, np.outer([-1, 1], [spin, spin, np.inf, np.inf, np.inf])])


def full_box(box: Array) -> Array:
    """The same for a point of `HarmonicStatistic`."""
    amplitudes = [[0, 0, -np.inf, -np.inf], [np.pi, np.log(1e12), np.inf, np.inf]]
    return np.hstack([box[:, :7], amplitudes])


class Peak(NamedTuple):
    point: Array
    value: float  # F

    @property
    def snr(self) -> float:
        return float(np.sqrt(2 * max(self.value, 0)))


def reach(best: float) -> float:
    """How far below the best F a peak is kept while the fit is still rough."""
    return _WITHIN_REACH + 0.002 * max(best, 0)


def distinct(peaks: list[Peak], depth: float = _WITHIN_REACH) -> list[Peak]:
    """Best first, without repeats and without those more than `depth` below the best."""
    kept: list[Peak] = []
    for point, value in sorted(peaks, key=lambda peak: -peak.value):
        repeated = any(
            np.abs(point[1:4] - other[1:4]).max() < 0.05
            and abs(point[0] - other[0]) < 0.02
            and direction(*point[5:7]) @ direction(*other[5:7]) > 0.998
            and np.all(np.cos(point[10:] - other[10:]) > 0.9)
            for other, _ in kept
        )
        if not kept or (not repeated and value > kept[0].value - depth):
            kept.append(Peak(point, value))
    return kept


_Statistic = TypeVar("_Statistic", bound=BinnedStatistic)


@dataclass(frozen=True)
class Landscape(Generic[_Statistic]):
    statistic: _Statistic
    box: Array

    @property
    def _steps(self) -> Array:
        return _STEPS[self.box.shape[1]]

    @property
    def _scales(self) -> Array:
        return _SCALES[: self.box.shape[1]]

    def heights(self, points: Array) -> Array:
        return self.statistic.value(self.statistic.residuals(points))

    def source_at(self, point: Array) -> Source:
        return Source(*self.statistic.sources(point[None])[0].tolist())

    def _slopes(self, point: Array) -> Array:
        return jacobian(self.statistic.residuals, point, self._steps, self.box)

    def _eigen(self, slopes: Array, temperature: float) -> tuple[Array, Array]:
        widths = np.minimum(self.box[1] - self.box[0], self._scales) / 3
        scaled = slopes * widths[:, None]
        vectors, roots, _ = np.linalg.svd(scaled, full_matrices=False)
        values = roots**2 / temperature + 1
        return values, vectors.T * widths / np.sqrt(values)[:, None]

    def axes(self, point: Array, temperature: float = 1.0) -> Array:
        """The Fisher matrix's eigendirections as rows, each one standard deviation long."""
        return self._eigen(self._slopes(point), temperature)[1]

    def grid(self, peak: Peak, minimal_match: float, most_dimensions: int) -> Array:
        """The points around a peak, on a square lattice of the metric that follows its ridge."""
        slopes, residuals = self._slopes(peak.point), self.statistic.residuals
        squared_spacing = 8 * (1 - minimal_match) / 3
        values, axes = self._eigen(slopes, squared_spacing * peak.snr**2 + 1e-9)
        size = int(np.clip(np.sum(values > 1.5), 1, most_dimensions))
        moves = (np.indices((3,) * size).reshape(size, -1).T - 1) @ axes[:size]
        here = residuals(peak.point[None])[0]
        curvature = bends(residuals, peak.point, here, moves, moves @ slopes, self.box)
        back = np.linalg.lstsq((axes[:size] @ slopes).T, curvature.T / 2)[0].T @ axes[:size]
        return np.clip(peak.point + moves - back, *self.box)

    def climb(self, start: Array, enough: float = 0.03, rival: float = -np.inf) -> Peak:
        """The climb is given up if it will not come within reach of a rival F."""
        statistic = self.statistic
        to_beat = 2 * (float(statistic.value(np.zeros(1))) - rival + reach(rival))
        point, left = minimise(
            statistic.residuals, start, self._steps, self._scales, self.box, enough, to_beat
        )
        return Peak(point, float(statistic.value(left)))

    def along_ridge(self, peak: Array, drop: float, rng: np.random.Generator) -> Array:
        """A point on a peak's ridge, about `drop` lower, towards random spins and mass ratio."""
        pulled = slice(1, 4)
        goal = rng.uniform(*self.box[:, pulled])
        offset = goal - peak[pulled]
        distance = np.linalg.norm(offset) + 1e-9
        width = np.linalg.norm(self.axes(peak)[:, pulled] @ offset / distance) + 1e-9
        # On a Gaussian ridge this spring balances the slope where F has fallen by `drop`.
        sigmas = np.sqrt(2 * drop)
        stiffness = np.sqrt(sigmas / distance / min(width, distance / sigmas))

        def residuals(points: Array) -> Array:
            return np.hstack(
                [self.statistic.residuals(points), stiffness * (points[:, pulled] - goal)]
            )

        return minimise(residuals, peak, self._steps, self._scales, self.box, enough=1.0)[0]

    def refitted_heights(self, points: Array, centre: Array | None = None) -> Array:
        """With masses, spins and time refitted linearly, by their slopes at `centre`."""
        residuals = self.statistic.residuals(points)
        if centre is None:
            centre = points[np.argmax(self.statistic.value(residuals))]
        slopes = (self._slopes(centre) * self._scales[:, None])[:5]
        pulls = residuals @ slopes.T
        gains = np.sum(pulls * np.linalg.solve(slopes @ slopes.T + 100 * np.eye(5), pulls.T).T, 1)
        return self.statistic.value(residuals) + gains / 2

    def best_skies(self, point: Array, count: int) -> list[Array]:
        """The point at places far apart on a sky grid, ranked with the rest refitted linearly."""
        index = np.arange(_SKY_POINTS) + 0.5
        grid = np.tile(point, (_SKY_POINTS, 1))
        grid[:, 5] = index * np.pi * (3 - np.sqrt(5)) % (2 * np.pi)
        grid[:, 6] = np.arcsin(2 * index / _SKY_POINTS - 1)
        values, towards = self.refitted_heights(grid, point), direction(*grid.T[5:])
        places = []
        for _ in range(count):
            places.append(best := np.argmax(values))
            values[towards[:, best] @ towards > max(1 - 2.4 / count, 0.85)] = -np.inf
        return list(grid[places])

    def sky_peaks(self, point: Array) -> list[Peak]:
        """Climb from the best places on the sky, then from the best peak's seven other modes."""
        peaks = [self.climb(point)]
        for place in self.best_skies(point, _SKY_STARTS):
            peaks.append(self.climb(place, rival=max(peak.value for peak in peaks)))
        peaks = distinct(peaks, np.inf)
        top, best = peaks[0]
        for mode in SKY_MODES[1:]:
            image = sky_mode_image(Orientation(top[5], top[6], 0.0), 0.0, *mode)[0]
            if all(direction(*image[:2]) @ direction(*known[5:]) < 0.99 for known, _ in peaks):
                peaks.append(self.climb(np.append(top[:5], image[:2]), rival=best))
        return distinct(peaks, np.inf)
