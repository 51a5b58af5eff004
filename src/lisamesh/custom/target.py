"""A merger's posterior with extra parameters, whose columns follow the usual coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..inference.coordinates import Coordinates
from ..inference.distributions import Distribution
from ..inference.target import MergerTarget
from ..sampling.target import Chart, Population
from .waves import UserWaves


@dataclass
class _Alignment:
    """For one batch of points, whose extra parameters are given."""

    waves: UserWaves
    extra: Array

    @property
    def frequency(self) -> float:
        return self.waves.frequency

    def __call__(self, smooth: Array) -> Array:
        return self.waves.shifts(np.hstack([smooth, self.extra]))


class _ExtendedChart:
    """The extra parameters stay as they are, and move with the masses and spins."""

    def __init__(
        self, chart: Chart, coordinates: Coordinates, waves: UserWaves, count: int
    ) -> None:
        self._kind: Any = type(chart)
        self._coordinates, self._waves, self._usual = coordinates, waves, len(coordinates.free)
        extra = self._usual + np.arange(count)
        self.periods, self.sheets = np.append(chart.periods, np.zeros(count)), chart.sheets
        self.curved = np.append(extra, chart.curved)
        blocks = [
            np.append(b, extra) if np.isin(chart.curved, b).any() else b for b in chart.blocks
        ]
        self.blocks: Sequence[Array] = blocks

    def _usual_chart(self, extra: Array) -> Chart:
        return self._kind(self._coordinates, _Alignment(self._waves, extra))

    def forward(self, points: Array) -> tuple[Array, Array]:
        usual, extra = np.hsplit(points, [self._usual])
        y, log_jacobian = self._usual_chart(extra).forward(usual)
        return np.hstack([y[:, :-1], extra, y[:, -1:]]), log_jacobian

    def inverse(self, y: Array) -> tuple[Array, Array]:
        usual, extra, sheet = np.hsplit(y, [self._usual, -1])
        points, log_jacobian = self._usual_chart(extra).inverse(np.hstack([usual, sheet]))
        return np.hstack([points, extra]), log_jacobian


class ExtendedTarget:
    def __init__(
        self, coordinates: Coordinates, waves: UserWaves, priors: Sequence[Distribution]
    ) -> None:
        self.coordinates, self._waves, self._priors = coordinates, waves, priors
        unused: Any = None  # it serves for its symmetries and its choice of charts
        self._usual = MergerTarget(coordinates, unused, unused)
        self._log_norm = sum(prior.log_norm() for prior in priors)
        self.charts: Sequence[Chart] = [
            _ExtendedChart(chart, coordinates, waves, len(priors)) for chart in self._usual.charts
        ]

    def split(self, points: Array) -> list[Array]:
        return np.hsplit(points, [len(self.coordinates.free)])

    def log_extra_prior(self, extra: Array) -> Any:
        shapes = (prior.log_shape(x) for prior, x in zip(self._priors, extra.T, strict=True))
        return sum(shapes) - self._log_norm

    def evaluate(self, points: Array) -> Population:
        usual, extra = self.split(points)
        with np.errstate(all="ignore"):
            sources, log_prior = self.coordinates.to_sources(usual)
        log_prior = log_prior + self.log_extra_prior(extra)
        allowed, values = np.isfinite(log_prior), np.full(len(points), -np.inf)
        rows = np.hstack([self.coordinates.smooth(self.coordinates.expand(usual)), extra])
        values[allowed] = self._waves.log_likelihood(sources[allowed], rows[allowed])
        return Population(points, log_prior, values)

    def mirror(self, points: Array, rng: np.random.Generator) -> Array:
        usual, extra = self.split(points)
        return np.hstack([self._usual.mirror(usual, rng), extra])

    def modes(self, points: Array) -> Array:
        return self._usual.modes(self.split(points)[0])

    def observables(self, points: Array) -> Array:
        usual, extra = self.split(points)
        # In units of their ranges, because what varies by under 1e-12 is taken to be fixed.
        ranges = [prior.maximum - prior.minimum for prior in self._priors]
        return np.hstack([self._usual.observables(usual), extra / ranges])
