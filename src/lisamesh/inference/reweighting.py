"""Make meshfree samples follow a slower likelihood, by importance resampling."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..likelihood.base import Likelihood
from ..sampling.diagnostics import resample, weight_efficiency
from ..sampling.evidence import Evidence
from ..sampling.sampler import Samples
from ..sampling.target import Population
from .coordinates import PHASE, TIME
from .target import MergerTarget

LEAST_EFFICIENCY = 0.2  # below it, the weights have tails that the samples may not reach
_FEWEST_ROWS = 100


class Reweighted(NamedTuple):
    samples: Samples
    efficiency: float


def realigned(target: MergerTarget, points: Array) -> Array:
    """Shift time and phase to undo the interpolant's error in them. It is a shear, of Jacobian 1.

    A kink in a model's reference frequency moves just these two, and cannot be interpolated.
    """
    coordinates, alignment = target.coordinates, target.alignment
    intrinsic, full = coordinates.to_sources(points)[0][:, :4], coordinates.expand(points)
    delay, phase, _ = alignment.errors(intrinsic)
    delay *= coordinates.are_free(TIME)
    full[:, TIME] -= delay
    full[:, PHASE] += phase / 2 + np.pi * alignment.frequency * delay
    return coordinates.wrapped(full)[:, coordinates.free]


def _resampled(
    samples: Samples, rows: Array, new: Population, rng: np.random.Generator
) -> Reweighted:
    old, total = samples.population.take(rows), len(samples.population.points)
    log_weights = new.log_prior + new.log_likelihood - old.log_prior - old.log_likelihood
    kept, efficiency = resample(log_weights, len(rows), rng), weight_efficiency(log_weights)
    # Correlation along the chains, the use of only some rows, and repeats all add variance.
    variance = (1 / samples.effective - 1 / total) / efficiency
    variance += np.sum((np.bincount(kept) / len(rows)) ** 2)
    log_value = samples.evidence.log_value + np.logaddexp.reduce(log_weights) - np.log(len(rows))
    error = np.sqrt(samples.evidence.error**2 + (1 / efficiency - 1) * variance)
    evidence = Evidence(float(log_value), float(error))
    return Reweighted(Samples(new.take(kept), float(1 / variance), evidence), efficiency)


def carry_over(target: MergerTarget, samples: Samples, rng: np.random.Generator) -> Reweighted:
    """From an earlier meshfree likelihood to the target's."""
    points = samples.population.points
    return _resampled(samples, np.arange(len(points)), target.evaluate(points), rng)


def reweight(
    target: MergerTarget,
    samples: Samples,
    likelihood: Likelihood,
    wanted: int,
    realign: bool,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> Reweighted:
    """Uses only as many rows as `wanted` effective samples need, because each call is dear."""
    order, pieces, done = rng.permutation(len(samples.population.points)), [], 0
    while True:
        rows = order[done : max(_FEWEST_ROWS, done + wanted // 10 + 1)]
        points = samples.population.points[rows]
        points = realigned(target, points) if realign else points
        sources, log_prior = target.coordinates.to_sources(points)
        allowed, values = np.isfinite(log_prior), np.full(len(rows), -np.inf)
        values[allowed] = likelihood.evaluate(sources[allowed])
        pieces.append(Population(points, log_prior, values))
        done += len(rows)
        result = _resampled(samples, order[:done], Population.join(pieces), rng)
        progress(min(result.samples.effective / wanted, 1))
        hopeless = result.efficiency < LEAST_EFFICIENCY and done >= 10 * _FEWEST_ROWS
        if result.samples.effective >= wanted or done == len(order) or hopeless:
            return result
