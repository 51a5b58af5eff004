"""A merger's posterior as a density on the unit cube, sampled by dynesty.

The cube is a box in the sampler's coordinates, or in a chart of them. The prior's density goes
with the likelihood, so that ln Z is for the whole prior even where the box leaves some of it out.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import CheckError
from ..likelihood.banded import BandedLikelihood
from ..likelihood.bands import marginalised_over_phase
from ..physics.parameters import from_smooth
from ..sampling.charts import FittedChart
from ..sampling.diagnostics import jensen_shannon
from ..sampling.nested import nested_samples
from ..sampling.sampler import Samples
from ..settings import DynestySettings
from .charts import AmplitudeChart, InclinationChart
from .coordinates import DISTANCE, IOTA, LATITUDE, PERIODS, TIME, Coordinates
from .target import MergerTarget

_ROOM = 0.7  # of the guide's range, on each side
_DISTANCE_ROOM = np.log(30)
_GUIDE_SIZE = 20_000
_FACE = 0.02  # of the cube's side


@dataclass(frozen=True)
class _Cube:
    box: Array  # shape (2, axes)
    periodic: Array
    narrowed: Array  # which faces are neither the prior's nor nature's
    chart: FittedChart | None = None

    def points(self, cube: Array) -> tuple[Array, Array]:
        """In the sampler's coordinates, on each of the chart's sheets in turn.

        Also the log of their volume per unit of the cube's, shape (sheets, points).
        """
        sides = self.box[1] - self.box[0]
        y, log_volume = self.box[0] + cube * sides, np.log(sides).sum()
        if not self.chart:
            return y, np.full((1, len(y)), log_volume)
        sheets = np.arange(self.chart.chart.sheets)
        y = np.column_stack([np.tile(y, (len(sheets), 1)), sheets.repeat(len(y))])
        points, log_jacobian = self.chart.inverse(y)
        return points, log_volume - log_jacobian.reshape(len(sheets), -1)


def _widened(values: Array) -> Array:
    low, high = values.min(axis=0), values.max(axis=0)
    return np.array([low, high]) + np.outer([-_ROOM, _ROOM], high - low)


def _over_the_prior(
    coordinates: Coordinates, guide: Array, banded: BandedLikelihood | None
) -> _Cube:
    """As much of it as the likelihood covers, at distances that the guide does not rule out."""
    prior, full = coordinates.bounds(), coordinates.expand(guide)
    box = prior.copy()
    box[:, : TIME + 1] = _widened(full[:, : TIME + 1])
    box[:, DISTANCE] = _widened(full)[:, DISTANCE] + [-_DISTANCE_ROOM, _DISTANCE_ROOM]
    if banded:
        box[:, TIME] += [-banded.settings.time_window, banded.settings.time_window]
        if banded.covers(from_smooth(np.array(list(product(*prior[:, :TIME].T))))).all():
            box[:, :TIME] = prior[:, :TIME]
    box, free = np.clip(box, *prior), coordinates.free
    return _Cube(box[:, free], np.isin(free, list(PERIODS)), (box != prior)[:, free])


def _about_the_guide(target: MergerTarget, guide: Array) -> _Cube:
    """The whole sky, and over twice the guide's range of the rest, with its bends taken out."""
    coordinates = target.coordinates
    by_amplitudes = AmplitudeChart.fits(coordinates)
    kind = AmplitudeChart if by_amplitudes else InclinationChart
    chart = FittedChart(kind(coordinates, target.alignment), guide)
    periods, box, free = chart.chart.periods, _widened(chart.archive[:, :-1]), coordinates.free
    cosines = np.isin(free, LATITUDE if by_amplitudes else (LATITUDE, IOTA))
    natural = np.outer([-1, 1], np.where(cosines, 1, np.inf))
    natural[:, periods > 0] = np.outer([0, 1], periods[periods > 0])
    # A prior that holds the sky to a speck would leave the cube nearly empty.
    whole = (cosines | (periods > 0)) & (not coordinates.prior.narrows_angles)
    box = np.where(whole, natural, np.clip(box, *natural))
    narrowed = box != natural
    return _Cube(box, (periods > 0) & ~narrowed.any(axis=0), narrowed, chart)


@dataclass
class NestedSampler:
    """In plain coordinates the banded likelihood is marginalised over phase, drawn last."""

    settings: DynestySettings
    sheets_alike: bool  # in their likelihood, as when there is only the (2,2) harmonic
    checkpoint: Path | None
    rng: np.random.Generator
    progress: Callable[[float], None]
    details: dict[str, float] = field(default_factory=lambda: {"dynesty_calls": 0})

    def __call__(self, target: MergerTarget, ours: Samples, wanted: int) -> Samples:
        """Our own samples of the same target size the cube, and are compared with the result."""
        coordinates, likelihood, rng = target.coordinates, target.likelihood, self.rng
        guide = rng.permutation(ours.population.points)[:_GUIDE_SIZE]
        banded = likelihood if isinstance(likelihood, BandedLikelihood) else None
        phase = coordinates.prior.parts["phase"]
        plain, prior = self.settings.coordinates == "plain", coordinates.prior
        if plain and prior.narrows_angles and prior.angles[0] not in coordinates.names:
            raise CheckError(
                "Plain coordinates need the angles' priors in the LISA frame. Use fitted."
            )
        if marginal := banded if plain and phase.wraps and phase.shape == "uniform" else None:
            coordinates, guide = coordinates.with_phase_fixed(), guide[:, :-1]
        cube = (
            _over_the_prior(coordinates, guide, banded)
            if plain
            else _about_the_guide(target, guide)
        )

        def on_each_sheet(unit: Array) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                points, values = cube.points(unit)
                sources, log_prior = coordinates.to_sources(points)
                sources = sources[: len(unit)] if self.sheets_alike else sources
                if marginal:
                    heights = marginalised_over_phase(*marginal.interpolated(sources))
                else:
                    heights = likelihood.attempt(sources)[0]
                values += log_prior.reshape(values.shape) + heights.reshape(-1, len(unit))
            return points, np.where(np.isfinite(values), values, -np.inf)

        def log_density(unit: Array) -> Array:
            return np.logaddexp.reduce(on_each_sheet(unit)[1])

        found = nested_samples(
            log_density, cube.periodic, self.settings, wanted, rng, self.checkpoint, self.progress
        )
        self.details["dynesty_calls"] += found.calls
        near = np.array([found.points < _FACE, found.points > 1 - _FACE]).mean(axis=1)
        if np.any(near[cube.narrowed] > 1e-3):
            raise CheckError(
                "dynesty's samples reach the edge of its box. Use the default sampler."
            )
        points, values = on_each_sheet(found.points)
        sheets, count = np.argmax(values + rng.gumbel(size=values.shape), axis=0), values.shape[1]
        points = points[count * sheets + np.arange(count)]
        if marginal:
            overlap = marginal.interpolated(coordinates.to_sources(points)[0])[0]
            twice = rng.vonmises(np.angle(overlap), np.abs(overlap))
            points = np.column_stack([points, twice / 2 + np.pi * rng.integers(2, size=len(twice))])
        points = Coordinates.wrapped(target.coordinates.expand(points))[:, target.coordinates.free]
        pairs = zip(points.T, ours.population.points.T, strict=True)
        self.details["sampler_divergence"] = max(jensen_shannon(*pair) for pair in pairs)
        self.details["evidence_difference"] = found.evidence.log_value - ours.evidence.log_value
        return Samples(target.evaluate(points), found.effective, found.evidence)
