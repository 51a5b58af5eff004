"""A merger's posterior as a density on the unit cube, sampled by dynesty.

The cube is a box in the sampler's coordinates, or in a chart of them. The prior's density goes
with the likelihood, so that ln Z is for the whole prior even where the box leaves some of it out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import CheckError
from ..likelihood.banded import BandedLikelihood
from ..likelihood.bands import marginalised_over_phase
from ..physics.parameters import from_smooth
from ..sampling.charts import FittedChart
from ..sampling.nested import nested_samples
from ..sampling.sampler import Samples
from ..settings import DynestySettings
from .charts import InclinationChart
from .coordinates import DISTANCE, IOTA, LATITUDE, PERIODS, TIME, Coordinates
from .target import MergerTarget

_DISTANCE_ROOM = np.log(30)
_FACE = 0.02  # of the cube's side


@dataclass(frozen=True)
class _Cube:
    box: Array  # shape (2, axes); a chart with several sheets has an axis for them
    periodic: Array
    narrowed: Array  # which faces are neither the prior's nor nature's
    chart: FittedChart | None = None

    def points(self, cube: Array) -> tuple[Array, Array]:
        """In the sampler's coordinates, and the log of their volume per unit of the cube's."""
        sides = self.box[1] - self.box[0]
        y, log_volume = self.box[0] + cube * sides, np.log(sides).sum()
        if not self.chart:
            return y, np.full(len(y), log_volume)
        y = np.column_stack([y, np.zeros(len(y))]) if self.chart.chart.sheets == 1 else y
        y[:, -1] //= 1
        points, log_jacobian = self.chart.inverse(y)
        return points, log_volume - log_jacobian


def _over_the_prior(coordinates: Coordinates, guide: Array, time_window: float) -> _Cube:
    """All of it, except for times and distances that the guide rules out."""
    prior, full = coordinates.bounds(), coordinates.expand(guide)
    box = prior.copy()
    for axis, room in ((TIME, time_window), (DISTANCE, _DISTANCE_ROOM)):
        wide = full[:, axis].min() - room, full[:, axis].max() + room
        box[:, axis] = np.clip(wide, *prior[:, axis])
    free = coordinates.free
    return _Cube(box[:, free], np.isin(free, list(PERIODS)), (box != prior)[:, free])


def _about_the_guide(target: MergerTarget, coordinates: Coordinates, guide: Array) -> _Cube:
    """Every angle, and over twice the guide's range of the rest, with its bends taken out."""
    chart = FittedChart(InclinationChart(coordinates, target.alignment), guide)
    periods, y = chart.chart.periods, chart.archive[:, :-1]
    low, high = y.min(axis=0), y.max(axis=0)
    box = np.array([low, high]) + np.outer([-0.7, 0.7], high - low)
    cosines = np.isin(coordinates.free, (LATITUDE, IOTA))
    box[:, cosines] = [[-1], [1]]
    box[:, periods > 0] = np.outer([0, 1], periods[periods > 0])
    narrowed = np.array([~cosines & (periods == 0)] * 2)
    if (sheets := chart.chart.sheets) == 1:
        return _Cube(box, periods > 0, narrowed, chart)
    box, narrowed = np.column_stack([box, (0, sheets)]), np.pad(narrowed, ((0, 0), (0, 1)))
    return _Cube(box, np.append(periods > 0, True), narrowed, chart)


@dataclass
class NestedSampler:
    """With the banded likelihood the phase is marginalised, and drawn afterwards."""

    settings: DynestySettings
    checkpoint: Path | None
    calls: int = 0  # of the likelihood, so far

    def __call__(
        self,
        target: MergerTarget,
        guide: Array,
        wanted: int,
        rng: np.random.Generator,
        progress: Callable[[float], None],
    ) -> Samples:
        """`guide` is points from about the same posterior. They only set the cube's size."""
        coordinates, likelihood = target.coordinates, target.likelihood
        banded = likelihood if isinstance(likelihood, BandedLikelihood) else None
        phase = coordinates.prior.parts["phase"]
        if marginal := banded if phase.wraps and phase.shape == "uniform" else None:
            coordinates, guide = coordinates.with_phase_fixed(), guide[:, :-1]
        corners = from_smooth(np.array(list(product(*coordinates.prior.box.T))))
        if banded and banded.covers(corners).all():
            cube = _over_the_prior(coordinates, guide, banded.settings.time_window)
        else:
            cube = _about_the_guide(target, coordinates, guide)

        def log_density(unit: Array) -> Array:
            with np.errstate(all="ignore"):
                points, values = cube.points(unit)
                if marginal:
                    sources, log_prior = coordinates.to_sources(points)
                    values += log_prior + marginalised_over_phase(*marginal.interpolated(sources))
                else:
                    values += sum(target.evaluate(points)[1:])
            return np.where(np.isfinite(values), values, -np.inf)

        found = nested_samples(
            log_density, cube.periodic, self.settings, wanted, rng, self.checkpoint, progress
        )
        self.calls += found.calls
        near = np.array([found.points < _FACE, found.points > 1 - _FACE]).mean(axis=1)
        if np.any(near[cube.narrowed] > 1e-3):
            raise CheckError(
                "dynesty's samples reach the edge of its box. Use the default sampler."
            )
        points = cube.points(found.points)[0]
        if marginal:
            overlap = marginal.interpolated(coordinates.to_sources(points)[0])[0]
            twice = rng.vonmises(np.angle(overlap), np.abs(overlap))
            points = np.column_stack([points, twice / 2 + np.pi * rng.integers(2, size=len(twice))])
        points = Coordinates.wrapped(target.coordinates.expand(points))[:, target.coordinates.free]
        return Samples(target.evaluate(points), found.effective, found.evidence)
