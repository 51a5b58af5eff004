"""Metropolis-Hastings proposals. Each is fixed once made, so walkers are independent chains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from ..arrays import Array
from .charts import FittedChart
from .mixture import Mixture
from .target import Chart, Density, Population, Symmetric

_SAME_SHEET = 0.6  # of redraws; a walker on a sheet with low odds would otherwise be stuck
_BLOCK_ARCHIVE, _BLOCK_COMPONENTS = 5000, 20


class Move(Protocol):
    def __call__(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Proposed points, and ln of the reverse proposal density over the forward one."""


_Move = TypeVar("_Move", bound=Move)


@dataclass
class _BlockMove:
    chart: FittedChart
    block: Array
    mixture: Mixture

    def __call__(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        y, log_jacobian = self.chart.forward(points)
        moved = np.append(self.block, -1)  # with the sheet
        y[:, moved], log_ratio = self._propose(y[:, moved], rng)
        proposed, new_log_jacobian = self.chart.inverse(y)
        return proposed, log_ratio + log_jacobian - new_log_jacobian

    def _propose(self, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        raise NotImplementedError


class Redraw(_BlockMove):
    """An independent draw from the mixture. It crosses between modes."""

    def _propose(self, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        proposed, stays = self.mixture.draw(len(y), rng), rng.random(len(y)) < _SAME_SHEET
        proposed[stays, -1] = y[stays, -1]
        back, forth = np.split(
            self.mixture.log_density(np.vstack([y, proposed]), np.tile(stays, 2)), 2
        )
        return proposed, back - forth


class Difference(_BlockMove):
    """Differential evolution, between archived points of one component. It explores the tails."""

    def __init__(self, chart: FittedChart, block: Array, mixture: Mixture) -> None:
        super().__init__(chart, block, mixture)
        order = np.argsort(mixture.labels, kind="stable")
        self._archive, labels = chart.archive[order][:, block], mixture.labels[order]
        self._first = np.searchsorted(labels, labels)
        self._last = np.searchsorted(labels, labels, side="right")

    def _propose(self, y: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        one = rng.integers(len(self._archive), size=len(y))
        other = rng.integers(self._first[one], self._last[one])
        size = np.exp(rng.uniform(-1.5, 0.7, (len(y), 1))) * 1.7 / np.sqrt(len(self.block))
        proposed, periods = y[:, :-1], self.chart.chart.periods[self.block]
        proposed += size * (self._archive[one] - self._archive[other])
        proposed[:, periods > 0] %= periods[periods > 0]
        return y, np.zeros(len(y))


def fit_moves(
    plain: Chart, archive: Population, beta: float, components: int, rng: np.random.Generator
) -> list[tuple[Redraw, Difference]]:
    """For all coordinates, and then for each block. `archive` follows prior × likelihood^beta."""
    chart, every = FittedChart(plain, archive.points), np.arange(archive.points.shape[1])
    heights = archive.log_prior + beta * archive.log_likelihood - chart.log_jacobians
    fits = [(every, Mixture(chart.archive, plain.sheets, components, rng, heights))]
    for block in plain.blocks:
        points = chart.archive[:_BLOCK_ARCHIVE, np.append(block, -1)]
        fits.append((block, Mixture(points, plain.sheets, min(components, _BLOCK_COMPONENTS), rng)))
    return [(Redraw(chart, *fit), Difference(chart, *fit)) for fit in fits]


@dataclass
class Split(Generic[_Move]):
    """Each of `moves` takes an equal share of the walkers."""

    moves: Sequence[_Move]

    def __call__(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        shares = zip(self.moves, np.array_split(points, len(self.moves)), strict=True)
        proposed, log_ratios = zip(*(move(share, rng) for move, share in shares), strict=True)
        return np.concatenate(proposed), np.concatenate(log_ratios)


@dataclass
class EigenJump:
    """A Gaussian step along one of `axes`, or along all. Each row is one standard deviation.

    The axes are shared, shape (n, n), or each walker's own, shape (walkers, n, n).
    """

    axes: Array

    def __call__(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        count, size = points.shape
        one = 2.0 * np.eye(size)[rng.integers(size, size=count)]
        sizes = np.where(rng.random((count, 1)) < 0.5, one, 1 / np.sqrt(size))
        draws = sizes * rng.standard_normal((count, size))
        return points + (draws[:, None] @ self.axes)[:, 0], np.zeros(count)


@dataclass
class UniformJump:
    """A uniform draw within `reach` of each coordinate: timid if that is small, else bold."""

    reach: Array

    def __call__(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return points + self.reach * rng.uniform(-1, 1, points.shape), np.zeros(len(points))


@dataclass
class Mirror:
    """A jump by one of the target's near symmetries."""

    target: Symmetric

    def __call__(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return self.target.mirror(points, rng), np.zeros(len(points))


def metropolis(
    target: Density, population: Population, move: Move, beta: float, rng: np.random.Generator
) -> Population:
    """One step of every walker, under prior × likelihood^beta."""
    with np.errstate(all="ignore"):  # a proposal may leave the chart; NaN is then rejected
        points, log_ratio = move(population.points, rng)
        proposed = target.evaluate(points)
        log_ratio += proposed.log_prior - population.log_prior
        log_ratio += beta * (proposed.log_likelihood - population.log_likelihood)
    accepted = log_ratio > -rng.standard_exponential(len(points))
    return Population(
        np.where(accepted[:, None], proposed.points, population.points),
        np.where(accepted, proposed.log_prior, population.log_prior),
        np.where(accepted, proposed.log_likelihood, population.log_likelihood),
    )
