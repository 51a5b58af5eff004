"""A population of Markov chains whose moves are fitted to the population, then frozen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import CheckError
from .charts import FittedChart
from .diagnostics import (
    drift,
    effective_mode_samples,
    effective_samples,
    resample,
    weight_efficiency,
)
from .evidence import Evidence, bridge_evidence
from .mixture import Mixture
from .moves import Difference, Mirror, Move, Redraw, metropolis
from .target import Population, Target

WALKERS = 1024
_MOVES_PER_SWEEP = 11
_FEWEST_PER_WALKER = 4  # effective samples; with fewer, a stuck walker would not show
_DRIFT_LIMIT = 4.0
_ROUNDS = 8
_MOST_SWEEPS = 1500  # for the fewest effective samples
_TAIL = 0.04  # walkers stick in tails, so moves are also judged by how they empty these


@dataclass(frozen=True)
class Samples:
    population: Population  # equally weighted
    effective: float
    evidence: Evidence


def _observed(target: Target, population: Population) -> Array:
    return np.column_stack([target.observables(population.points), population.log_likelihood])


class Sweep:
    """A fixed list of moves, chosen by trying each on the population."""

    def __init__(
        self, target: Target, archive: Array, components: int, rng: np.random.Generator
    ) -> None:
        self.target, self.rng = target, rng
        self.moves: list[Move] = [Mirror(target)]
        self._whole: list[Redraw] = []
        self._strides: list[Move] = []
        self._always: list[Move] = [self.moves[0]]
        for index, chart in enumerate(FittedChart(chart, archive) for chart in target.charts):
            for place, block in enumerate((np.arange(archive.shape[1]), *chart.chart.blocks)):
                points = chart.archive[:, np.append(block, -1)]
                parts = chart, block, Mixture(points, chart.chart.sheets, components, rng)
                redraw, difference = Redraw(*parts), Difference(*parts)
                self.moves += [redraw, difference]
                if place == 0:
                    self._whole.append(redraw)
                    self._strides.append(difference)
                elif index == 0:
                    self._always.append(difference if place == 1 else redraw)
        self.best_redraw = self._whole[0]

    def tune(self, population: Population, beta: float) -> Population:
        """Try every move once, and keep a mix that speeds up the slowest observables."""
        before = _observed(self.target, population)
        low, high = np.quantile(before, [_TAIL, 1 - _TAIL], axis=0)

        def with_tails(values: Array) -> Array:
            return np.hstack([values, values < low, values > high])

        before = with_tails(before)
        variances, rates = before.var(axis=0), {}
        for move in self.moves:
            population = metropolis(self.target, population, move, beta, self.rng)
            after = with_tails(_observed(self.target, population))
            rates[id(move)] = np.mean((after - before) ** 2, axis=0) / (2 * variances + 1e-300)
            before = after

        def remaining(moves: list[Move]) -> float:
            """Roughly the sum of cubed autocorrelation times."""
            progress = -np.log1p(-np.minimum([rates[id(move)] for move in moves], 0.9)).sum(axis=0)
            return float(np.sum((progress + 1e-3)[variances > 1e-24] ** -3.0))

        self.best_redraw = min(self._whole, key=lambda move: remaining([move]))
        # Jump distances miss rare modes and far tails, so these moves always have a place.
        chosen = [*self._always, min(self._strides, key=lambda move: remaining([move]))]
        best = max(rates[id(move)].mean() for move in self._whole)
        chosen += [move for move in self._whole if rates[id(move)].mean() >= best / 4]
        while len(chosen) < _MOVES_PER_SWEEP:
            chosen.append(min(self.moves, key=lambda move: remaining([*chosen, move])))
        self.moves = [chosen[i] for i in self.rng.permutation(len(chosen))]
        return population

    def __call__(self, population: Population, beta: float, count: int) -> list[Population]:
        """The population after each of `count` sweeps."""
        history = []
        for _ in range(count):
            for move in self.moves:
                population = metropolis(self.target, population, move, beta, self.rng)
            history.append(population)
        return history


def explore(
    target: Target, history: list[Population], beta: float, rng: np.random.Generator
) -> list[Population]:
    """Fit moves to a history and run on from its last population; returns the new history."""
    sweep = Sweep(target, Population.join(history).points, 12, rng)
    population = sweep.tune(history[-1], beta)
    return [population, *sweep(population, beta, 3)]


def cool(
    history: list[Population], beta: float, rng: np.random.Generator
) -> tuple[list[Population], float]:
    """Raise beta towards 1 as far as keeps 40% of the effective walkers, and resample."""
    pool, walkers = Population.join(history), len(history[-1].points)
    colder = 1.0
    while weight_efficiency((colder - beta) * pool.log_likelihood) < 0.4:
        colder = beta + 0.9 * (colder - beta)
    rows = rng.permutation(resample((colder - beta) * pool.log_likelihood, len(pool.points), rng))
    return [pool.take(rows[walkers:]), pool.take(rows[:walkers])], colder


def sample(
    target: Target,
    history: list[Population],
    wanted: int,
    rng: np.random.Generator,
    progress: Callable[[float], None] = lambda share: None,
) -> Samples:
    """Run until there are `wanted` effective samples, none from before the chains settled."""
    walkers = WALKERS if wanted > 1.5 * WALKERS else WALKERS // 4
    population = Population.join(history[::-1])
    population = population.take(np.arange(walkers) % len(population.points))
    wanted = max(wanted, _FEWEST_PER_WALKER * walkers)
    for attempt in range(_ROUNDS):
        archive = rng.permutation(Population.join(history).points)[: 8000 * (1 + attempt // 2)]
        sweep = Sweep(target, archive, 16 + 8 * attempt, rng)
        population = sweep(sweep.tune(population, 1.0), 1.0, 1)[-1]
        # A round ends early when better-fitted moves would probably finish sooner.
        patience = 12 * 2**attempt if attempt < 3 else _MOST_SWEEPS
        history, observed, stride, settled = [], [], 1, True
        while True:
            for _ in range(max(6 - len(history), len(history) // 6)):
                population = sweep(population, 1.0, stride)[-1]
                history.append(population)
                observed.append(_observed(target, population))
            chains = np.array(observed)
            labels = np.array([target.modes(step.points) for step in history])
            effective = min(effective_samples(chains), effective_mode_samples(labels))
            progress(min(effective / wanted, 1.0))
            settled = drift(chains) < _DRIFT_LIMIT
            sweeps_each = len(history) * stride * walkers / effective
            too_slow = sweeps_each * _FEWEST_PER_WALKER > patience
            if not settled or too_slow or effective >= wanted:
                break
            if len(history) >= 24 and len(history) * walkers > 4 * effective:
                keep = slice((len(history) + 1) % 2, None, 2)
                history, observed, stride = history[keep], observed[keep], 2 * stride
        if settled and effective >= wanted:
            kept = Population.join(history)
            bridge = kept.take(slice(None, None, max(1, len(kept.points) // 10000)))
            evidence = bridge_evidence(target, sweep.best_redraw, bridge, effective, rng)
            return Samples(kept, effective, evidence)
        if too_slow and patience == _MOST_SWEEPS:
            break
        history = history[len(history) // 3 :]
    cause = f"gave {effective:.0f} effective samples of {wanted}" if settled else "kept drifting"
    raise CheckError(
        f"The chains did not converge: they {cause}. Try another --seed, or narrow the priors."
    )
