"""Stage 3: annealed Markov chains on the F-statistic, in a band that opens step by step."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..likelihood.fstatistic import FStatistic
from ..likelihood.spectrum import Spectrum
from ..physics.frames import SKY_MODES, Orientation, sky_mode_image
from ..physics.signal import SignalModel
from ..physics.waveforms import time_to_merger
from ..sampling.moves import EigenJump, Mirror, Move, UniformJump, metropolis
from ..sampling.target import Population
from .local_bank import local_peaks
from .peaks import Landscape, Peak, distinct, reach
from .whitened import WhitenedData

_CHAINS, _TEMPERATURES = 16, 5
_CLIMBED = 4  # of the chains' best points, and of the peaks that go on to the next band
_BAND_STEP = 0.55  # in its lowest frequency, which multiplies the cycles by 2.7
_FIRST_CYCLES = np.array([3, 6, 12, 24, 48, 144, 432, 1296])
_SKIES = 60  # places, which cover the whole sky
_LOUD = 25.0  # SNR from which a merger can be fitted without its inspiral
_VERY_LOUD = 100.0  # and from which that is so sure that chains need only run on the whole band
_WHOLE_SKY = np.array([0, 0, 0, 0, 0, np.pi, np.pi / 2])


@dataclass
class _Surface:
    """The F-statistic as a log likelihood, under a flat prior."""

    landscape: Landscape

    def evaluate(self, points: Array) -> Population:
        low, high = self.landscape.box
        inside = np.all((points >= low) & (points <= high), axis=1)
        heights = np.full(len(points), -np.inf)
        if inside.any():
            heights[inside] = self.landscape.heights(points[inside])
        return Population(points, np.where(inside, 0, -np.inf), heights)

    def mirror(self, points: Array, rng: np.random.Generator) -> Array:
        modes = np.array(SKY_MODES)[rng.integers(len(SKY_MODES), size=len(points))]
        image = sky_mode_image(Orientation(points[:, 5], points[:, 6], 0.0), 0.0, *modes.T)[0]
        return np.column_stack([points[:, :5], *image[:2]])


def anneal(landscape: Landscape, starts: list[Array], rng: np.random.Generator) -> Population:
    """The best point that each chain visits as it cools. The first start sets the jumps."""
    surface = _Surface(landscape)
    chains = best = surface.evaluate(np.array(starts)[np.arange(_CHAINS) % len(starts)])
    hottest = max(0.02 * best.log_likelihood.max(), 3.0)
    for temperature in np.geomspace(hottest, max(hottest / 20, 1), _TEMPERATURES):
        centre = best.points[np.argmax(best.log_likelihood)]
        axes = landscape.axes(centre, temperature)
        fisher = EigenJump(axes)
        timid = UniformJump(np.linalg.norm(axes, axis=0) * np.append(np.full(5, 0.01), [1, 1]))
        moves: list[Move] = [fisher, timid, fisher, fisher]
        moves += [UniformJump(_WHOLE_SKY), Mirror(surface)]
        for move in moves:
            chains = metropolis(surface, chains, move, 1 / temperature, rng)
            best = best.bettered_by(chains)
    return best


@dataclass
class _Climber:
    model: SignalModel
    box: Array

    def landscape(self, spectrum: Spectrum, centre: Array) -> Landscape:
        return Landscape(FStatistic(self.model, spectrum, centre), self.box)

    def _climb_far(self, spectrum: Spectrum, point: Array, rival: float) -> Peak:
        """The statistic holds only near its centre, so it is moved until the climb gains little."""
        for _ in range(4):
            landscape = self.landscape(spectrum, point)
            before = float(landscape.heights(point[None])[0])
            # The sky may not be right yet, which costs a loud source more than polishing gains.
            point, value = landscape.climb(point, 0.03 + 5e-5 * before, rival)
            if value - before < max(10 + 2e-3 * value, rival - reach(rival) - value):
                break
        return Peak(point, value)

    def __call__(self, spectrum: Spectrum, points: list[Array]) -> list[Array]:
        peaks, best = [], -np.inf
        for point in points:
            peaks.append(self._climb_far(spectrum, np.clip(point, *self.box), best))
            best = max(best, peaks[-1].value)
        return [peak.point for peak in distinct(peaks, reach(best))[:_CLIMBED]]

    def explore(self, band: Spectrum, points: list[Array], rng: np.random.Generator) -> list[Array]:
        """Run chains from these points and the local bank's best, and climb from their best."""
        landscape = self.landscape(band, points[0])
        rivals = local_peaks(landscape.statistic, points[0], 0.95, _CLIMBED)
        level = 0.95 * landscape.heights(points[0][None])[0] - 10
        points = points + [np.clip(point, *self.box) for point, value in rivals if value > level]
        visited = anneal(landscape, points, rng)
        order = np.argsort(-visited.log_likelihood)
        # Chains that never bettered their start would only climb the same peak again.
        moved = [p for p in visited.points[order] if not any(np.all(p == q) for q in points)]
        return self(band, points + moved[: _CLIMBED // 2])

    def over_the_sky(self, spectrum: Spectrum, points: list[Array]) -> tuple[Landscape, list[Peak]]:
        landscape = self.landscape(spectrum, points[0])
        peaks = landscape.sky_peaks(points[0])
        others = [np.append(point[:5], peaks[0].point[5:]) for point in points[1:]]
        peaks += [landscape.climb(point, rival=peaks[0].value) for point in others]
        return landscape, distinct(peaks, np.inf)


def _from_the_merger(climb: _Climber, spectrum: Spectrum, point: Array) -> Array:
    """A template whose inspiral is cycles out sits among false peaks. A merger alone has none."""
    firsts = (1.6 * time_to_merger(1.0, np.exp(point[0])) / _FIRST_CYCLES) ** 0.6
    for first in firsts[(firsts > spectrum.frequencies[0]) & (firsts < spectrum.frequencies[-1])]:
        point = climb(spectrum.above(first), [point])[0]
    return point


def run_chains(
    data: WhitenedData, starts: list[Array], lowest: float, box: Array, rng: np.random.Generator
) -> tuple[Landscape, list[Peak]]:
    """The peaks over masses, spins, time and sky, best first. The band starts above `lowest`."""
    climb, points = _Climber(data.model, box), [np.clip(start, *box) for start in starts]
    band = data.along_track(points[0], lowest)
    landscape = climb.landscape(band, points[0])
    snr = Peak(points[0], landscape.heights(points[0][None])[0]).snr
    snr *= points[0][4] < data.limits[1]  # only a merger in the data can lead the fit
    if snr > _LOUD:
        points.append(_from_the_merger(climb, band, points[0]))
    points = climb(band, points)

    spectrum = data.along_track(points[0])
    for step in range(20):
        band = spectrum.above(lowest * _BAND_STEP**step)
        whole = len(band.frequencies) == len(spectrum.frequencies)
        if step:
            points = climb(band, points)
        if whole or (not step and snr < _VERY_LOUD):
            points = climb.explore(band, points, rng)
        if whole:
            break
    return climb.over_the_sky(spectrum, points)


def look_further(landscape: Landscape, point: Array) -> tuple[Landscape, list[Peak]]:
    """For a fit that may be on a false peak: climb again from all along its ridge and the sky."""
    statistic = landscape.statistic
    climb, spectrum = _Climber(statistic.model, landscape.box), statistic.spectrum
    # Each climbs with no rival, because a loud fit gains slowly while it follows a bent ridge.
    skies = distinct([landscape.climb(sky, 0.3) for sky in landscape.best_skies(point, _SKIES)])
    shapes = local_peaks(statistic, point, 0.97, _CLIMBED, by_shape=True)
    ends = [
        climb(spectrum, [np.append(shape.point[:5], skies[0].point[5:])])[0] for shape in shapes
    ]
    ends += [peak.point for peak in skies[:_CLIMBED]]
    return climb.over_the_sky(spectrum, climb(spectrum, [point, *ends]))


def climb_again(
    model: SignalModel, box: Array, spectrum: Spectrum, points: Array
) -> tuple[Landscape, list[Peak]]:
    """From the peaks of a slightly different waveform, best first."""
    climb = _Climber(model, box)
    best = climb(spectrum, [points[0]])[0]
    landscape = climb.landscape(spectrum, best)
    peaks = [landscape.climb(best)]
    moved = points[1:] + (peaks[0].point - points[0]) * (np.arange(7) < 5)
    peaks += [landscape.climb(point, rival=peaks[0].value) for point in moved]
    return landscape, distinct(peaks, np.inf)
