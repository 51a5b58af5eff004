"""From a rough template to the peaks of the F-statistic, over masses, spins and the whole sky."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..likelihood.fstatistic import FStatistic, Spectrum
from ..physics.frames import SKY_MODES, Orientation, direction, sky_mode_image
from ..physics.parameters import Source, from_smooth
from ..physics.signal import SignalModel
from .bank import CYCLES, first_frequency
from .least_squares import jacobian, minimise
from .whitened import WhitenedData

_STEPS = np.array([1e-7, 1e-5, 1e-5, 1e-5, 1e-3, 1e-5, 1e-5])
_SCALES = np.array([1.0, 1.0, 1.0, 1.0, 1e4, 1.0, 1.0])
_FIRST_CYCLES = (3, 6, 12, 24)
_SKY_POINTS = 600
_WITHIN_REACH = 60.0  # of the best F; lower peaks cannot matter, even when tempered


@dataclass(frozen=True)
class Candidate:
    """Local maxima of the F-statistic for one merger, best first."""

    statistic: FStatistic
    box: Array
    peaks: Array  # shape (n, 7)
    values: Array

    @property
    def snr(self) -> float:
        return float(np.sqrt(2 * max(self.values[0], 0)))

    @property
    def time(self) -> float:
        """Of the merger at the constellation."""
        return float(self.peaks[0, 4])

    @property
    def best(self) -> Source:
        return Source(*self.statistic.sources(self.peaks[:1])[0])

    def scatter(self, peak: Array, count: int, rng: np.random.Generator) -> Array:
        """Offsets from a peak, drawn from the Gaussian of its Fisher matrix."""
        slopes = jacobian(self.statistic.residuals, peak, _STEPS, self.box) * _SCALES[:, None]
        widths = np.minimum((self.box[1] - self.box[0]) / _SCALES, 1.0) / 3
        slopes *= widths[:, None]
        values, vectors = np.linalg.eigh(slopes @ slopes.T + np.eye(len(peak)))
        draws = rng.standard_normal((count, len(peak))) / np.sqrt(np.maximum(values, 1)) @ vectors.T
        return draws * widths * _SCALES

    def along_ridge(self, peak: Array, drop: float, rng: np.random.Generator) -> Array:
        """A point on a peak's ridge, about `drop` lower, towards random spins and mass ratio."""
        pulled = slice(1, 4)
        goal = rng.uniform(*self.box[:, pulled])
        offset = goal - peak[pulled]
        distance = np.linalg.norm(offset) + 1e-9
        width = np.std(self.scatter(peak, 50, rng)[:, pulled] @ offset / distance) + 1e-9
        # On a Gaussian ridge this spring balances the slope where F has fallen by `drop`.
        sigmas = np.sqrt(2 * drop)
        stiffness = np.sqrt(sigmas / distance / min(width, distance / sigmas))

        def residuals(points: Array) -> Array:
            return np.hstack(
                [self.statistic.residuals(points), stiffness * (points[:, pulled] - goal)]
            )

        return minimise(residuals, peak, _STEPS, _SCALES, self.box, enough=1.0)[0]


def _reach(best: float) -> float:
    return _WITHIN_REACH + 0.002 * max(best, 0)


def _climb(
    statistic: FStatistic, start: Array, box: Array, enough: float = 0.03, rival: float = -np.inf
) -> tuple[Array, float]:
    """A peak and its F. The climb is given up if it will not come within reach of a rival F."""
    to_beat = 2 * (float(statistic.value(np.zeros(1))) - rival + _reach(rival))
    point, residual = minimise(statistic.residuals, start, _STEPS, _SCALES, box, enough, to_beat)
    return point, float(statistic.value(residual))


def _climb_far(
    model: SignalModel, spectrum: Spectrum, point: Array, box: Array, rival: float
) -> tuple[Array, float]:
    """The statistic holds only near its centre, so it is moved until the climb gains little."""
    for _ in range(4):
        statistic = FStatistic(model, spectrum, point)
        before = float(statistic.value(statistic.residuals(point[None])[0]))
        # The sky is not yet right, which costs a loud source more than polishing could gain.
        point, value = _climb(statistic, point, box, 0.03 + 5e-5 * before, rival)
        if value - before < max(10 + 2e-3 * value, rival - _reach(rival) - value):
            break
    return point, value


def _distinct(peaks: list[tuple[Array, float]], reach: float) -> list[tuple[Array, float]]:
    """Best first, without repeats and without those more than `reach` below the best."""
    kept: list[tuple[Array, float]] = []
    for point, value in sorted(peaks, key=lambda peak: -peak[1]):
        repeated = any(
            np.abs(point[1:4] - other[1:4]).max() < 0.05
            and abs(point[0] - other[0]) < 0.02
            and direction(*point[5:]) @ direction(*other[5:]) > 0.998
            for other, _ in kept
        )
        if not kept or (not repeated and value > kept[0][1] - reach):
            kept.append((point, value))
    return kept


def _scan_sky(statistic: FStatistic, point: Array, box: Array) -> tuple[Array, Array]:
    """A grid over the sky, and F there with masses, spins and time refitted to first order."""
    index = np.arange(_SKY_POINTS) + 0.5
    grid = np.tile(point, (_SKY_POINTS, 1))
    grid[:, 5], grid[:, 6] = (
        index * np.pi * (3 - np.sqrt(5)),
        np.arcsin(2 * index / _SKY_POINTS - 1),
    )
    slopes = (jacobian(statistic.residuals, point, _STEPS, box) * _SCALES[:, None])[:5]
    residuals = statistic.residuals(grid)
    pulls = residuals @ slopes.T
    gains = np.sum(pulls * np.linalg.solve(slopes @ slopes.T + 100 * np.eye(5), pulls.T).T, axis=1)
    return grid, statistic.value(residuals) + gains / 2


def _sky_peaks(statistic: FStatistic, point: Array, box: Array) -> list[tuple[Array, float]]:
    """Climb from the best places on a sky grid, then from the best peak's other sky modes."""
    grid, values = _scan_sky(statistic, point, box)
    towards, starts = direction(grid[:, 5], grid[:, 6]), [point]
    for _ in range(3):
        best = np.argmax(values)
        starts.append(grid[best])
        values[towards[:, best] @ towards > 0.85] = -np.inf
    peaks = _distinct([_climb(statistic, start, box) for start in starts], np.inf)
    top = peaks[0][0]
    for mode in SKY_MODES[1:]:
        image = sky_mode_image(Orientation(top[5], top[6], 0.0), 0.0, *mode)[0]
        if all(direction(*image[:2]) @ direction(*known[5:]) < 0.99 for known, _ in peaks):
            peaks.append(_climb(statistic, np.append(top[:5], image[:2]), box))
    return peaks


def refine(data: WhitenedData, starts: Array, intrinsic_box: Array) -> Candidate:
    """`starts` has shape (n, 5): the coordinates of `to_smooth`, and the time at LISA.

    The band is opened downwards in steps, so that a fit is never many cycles out.
    """
    box = np.hstack([intrinsic_box, [[-np.inf] * 3, [np.inf] * 3]])
    # From near the pole, the two polarisations can make any pair of amplitudes in A and E.
    points = [np.clip(np.append(start, [0.0, 1.3]), *box) for start in starts]
    fixed_sky = np.hstack([box[:, :5], np.tile(points[0][5:], (2, 1))])

    def track(point: Array, lowest: float = 0.0) -> Spectrum:
        return data.along_track(from_smooth(point[:4]), point[4], lowest)

    def climb_all(spectrum: Spectrum, points: list[Array], box: Array) -> list[tuple[Array, float]]:
        peaks, best = [], -np.inf
        for point in points:
            peaks.append(_climb_far(data.model, spectrum, point, box, best))
            best = max(best, peaks[-1][1])
        return _distinct(peaks, _reach(best))

    def last_cycles(spectrum: Spectrum, point: Array, cycles: float) -> Spectrum:
        return spectrum.above(first_frequency(np.exp(point[0]), cycles))

    late = track(points[0], first_frequency(np.exp(points[0][0]), CYCLES))
    # A template whose inspiral is cycles out sits among false peaks. A merger alone has none.
    annealed = points[:2]
    for cycles in _FIRST_CYCLES:
        annealed = [
            point
            for point, _ in climb_all(last_cycles(late, points[0], cycles), annealed, fixed_sky)
        ]
    peaks = climb_all(late, annealed + points, fixed_sky)
    best = peaks[0][0]
    spectrum, cycles = track(best), CYCLES
    band = last_cycles(spectrum, best, cycles)
    grid, values = _scan_sky(FStatistic(data.model, band, best), best, box)
    points = [np.append(point[:5], grid[np.argmax(values), 5:]) for point, _ in peaks]
    while True:
        points = [point for point, _ in climb_all(band, points, box)]
        if len(band.frequencies) == len(spectrum.frequencies):
            break
        cycles *= 3
        band = last_cycles(spectrum, points[0], cycles)

    statistic = FStatistic(data.model, spectrum, points[0])
    peaks = _distinct(_sky_peaks(statistic, points[0], box), np.inf)
    others = [np.append(point[:5], peaks[0][0][5:]) for point in points[1:]]
    peaks = _distinct(peaks + [_climb(statistic, point, box) for point in others], _WITHIN_REACH)
    found, heights = zip(*peaks, strict=True)
    return Candidate(statistic, box, np.array(found), np.array(heights))
