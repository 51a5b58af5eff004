"""A population of Markov chains whose moves are fitted to the population, then frozen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..errors import CheckError
from ..threads import mapped
from .diagnostics import (
    NormalScores,
    drift,
    effective_mode_samples,
    effective_samples,
    resample,
    weight_efficiency,
)
from .evidence import Evidence, bridge_evidence
from .moves import Mirror, Move, Split, fit_moves, metropolis
from .target import Chart, Population, Target

WALKERS = 1024
_MOVES_PER_SWEEP = 11
_FEWEST_PER_WALKER = 4  # effective samples; with fewer, a stuck walker would not show
_DRIFT_LIMIT = 4.0
_FEWEST_STEPS = 6  # that are kept before the chains are judged
_MOST_DRIFTS = 12
_LONGEST_CORRELATION = 375  # sweeps
_WORTH_A_FIT = 12  # sweeps still to go
_BRIDGE = 10_000  # samples for the evidence
_ARCHIVE = 10_000  # points to which moves are fitted
_COMPONENTS, _EXPLORING_COMPONENTS = 36, 12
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
        self,
        target: Target,
        archives: Sequence[Population],
        beta: float,
        components: int,
        rng: np.random.Generator,
    ) -> None:
        """The walkers are split among the `archives`, which follow prior × likelihood^beta."""
        self.target, self.beta, self.rng = target, beta, rng

        def fitted(chart: Chart, rng: np.random.Generator) -> list[tuple[Split, Split]]:
            fits = [fit_moves(chart, archive, beta, components, rng) for archive in archives]
            blocks = (zip(*block, strict=True) for block in zip(*fits, strict=True))
            return [(Split(redraws), Split(differences)) for redraws, differences in blocks]

        pairs = mapped(fitted, target.charts, rng.spawn(len(target.charts)))
        self.moves: list[Move] = [Mirror(target), *(m for own in pairs for two in own for m in two)]
        self._whole, self._strides = zip(*(own[0] for own in pairs), strict=True)
        self._always = [self.moves[0], *(two[k == 0] for k, two in enumerate(pairs[0][1:]))]
        self.best_redraw = self._whole[0]

    def tune(self, population: Population) -> Population:
        """Try every move once, and keep a mix that speeds up the slowest observables."""
        before = _observed(self.target, population)
        low, high = np.quantile(before, [_TAIL, 1 - _TAIL], axis=0)

        def with_tails(values: Array) -> Array:
            return np.hstack([values, values < low, values > high])

        before = with_tails(before)
        variances, rates = before.var(axis=0), {}
        for move in self.moves:
            population = metropolis(self.target, population, move, self.beta, self.rng)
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

    def __call__(self, population: Population, count: int) -> list[Population]:
        """The population after each of `count` sweeps."""
        history = []
        for _ in range(count):
            for move in self.moves:
                population = metropolis(self.target, population, move, self.beta, self.rng)
            history.append(population)
        return history


def explore(
    target: Target, history: list[Population], beta: float, rng: np.random.Generator
) -> list[Population]:
    """Fit moves to a history and run on from its last population; returns the new history."""
    sweep = Sweep(target, [Population.join(history)], beta, _EXPLORING_COMPONENTS, rng)
    population = sweep.tune(history[-1])
    return [population, *sweep(population, 3)]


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


class _Chains:
    """The walkers' kept positions. It holds only as many as their correlation is worth."""

    def __init__(self, target: Target, reference: Population) -> None:
        self._target, self._scores = target, NormalScores(_observed(target, reference))
        self._steps: list[tuple[Population, Array, Array]] = []
        self.stride = 1  # sweeps between them

    def __len__(self) -> int:
        return len(self._steps)

    def population(self, walkers: slice = slice(None)) -> Population:
        return Population.join([step[0].take(walkers) for step in self._steps])

    def add(self, population: Population) -> None:
        observed = self._scores(_observed(self._target, population))
        self._steps.append((population, observed, self._target.modes(population.points)))

    def diagnose(self) -> tuple[float, bool]:
        """The effective samples, and whether the chains have stopped drifting."""
        observed, labels = (np.array([step[k] for step in self._steps]) for k in (1, 2))
        effective = min(effective_samples(observed), effective_mode_samples(labels))
        return effective, drift(observed) < _DRIFT_LIMIT

    def forget(self, count: int) -> None:
        del self._steps[:count]

    def thin(self) -> None:
        self._steps, self.stride = self._steps[(len(self) + 1) % 2 :: 2], 2 * self.stride


def _fitted_sweep(
    target: Target, archives: list[Population], population: Population, rng: np.random.Generator
) -> tuple[Sweep, Population]:
    archives = [a.take(rng.permutation(len(a.points))[:_ARCHIVE]) for a in archives]
    sweep = Sweep(target, archives, 1.0, _COMPONENTS, rng)
    return sweep, sweep.tune(population)


def sample(
    target: Target,
    history: list[Population],
    wanted: int,
    rng: np.random.Generator,
    progress: Callable[[float], None] = lambda share: None,
) -> Samples:
    """Run until there are `wanted` effective samples, none from before the chains settled.

    The moves are fitted again at growing intervals. Each half of the walkers gets those of the
    other half, because moves that are fitted to a walker's own past draw it out of the tails.
    """
    walkers = WALKERS if wanted > 1.5 * WALKERS else WALKERS // 4
    halves = slice(walkers // 2), slice(walkers // 2, None)
    archive, wanted = Population.join(history[::-1]), max(wanted, _FEWEST_PER_WALKER * walkers)
    start = archive.take(np.arange(walkers) % len(archive.points))
    sweep, population = _fitted_sweep(target, [archive], start, rng)
    population = sweep(population, 1)[-1]
    chains = _Chains(target, Population.join([archive, population]))
    sweeps = fitted_at = drifts = 0
    while True:
        for _ in range(max(_FEWEST_STEPS - len(chains), len(chains) // 8 + 1)):
            chains.add(population := sweep(population, chains.stride)[-1])
            sweeps += chains.stride
        effective, settled = chains.diagnose()
        progress(min(effective / wanted, 1.0))
        if settled and effective >= wanted:
            break
        kept_sweeps, drifts = len(chains) * chains.stride, drifts + (not settled)
        if drifts > _MOST_DRIFTS or kept_sweeps * walkers > _LONGEST_CORRELATION * effective:
            gave = f"gave {effective:.0f} effective samples of {wanted}"
            raise CheckError(
                f"The chains did not converge: they {gave if settled else 'kept drifting'}. "
                "Try another --seed, or narrow the priors."
            )
        to_go = kept_sweeps * (wanted / effective - 1)
        if not settled or (sweeps > 2 * fitted_at + 4 and to_go > _WORTH_A_FIT):
            archives = [chains.population(half) for half in halves[::-1]]
            sweep, population = _fitted_sweep(target, archives, population, rng)
            # Slow chains need longer to forget their start.
            chains.forget((len(chains) + 1) // 2 * (not settled or not fitted_at))
            fitted_at = sweeps
        elif len(chains) >= 24 and len(chains) * walkers > 4 * effective:
            chains.thin()
    others = chains.population(halves[0])  # to which the first half's moves were not fitted
    others = others.take(slice(None, None, max(1, len(others.points) // _BRIDGE)))
    evidence = bridge_evidence(target, sweep.best_redraw.moves[0], others, effective / 2, rng)
    return Samples(chains.population(), effective, evidence)
