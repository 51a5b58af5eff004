"""The evidence, by bridge sampling between the posterior and a fitted mixture."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..arrays import Array
from .moves import Redraw
from .target import Population, Target


class Evidence(NamedTuple):
    log_value: float
    error: float  # one standard deviation of the logarithm


def bridge_evidence(
    target: Target,
    proposal: Redraw,
    samples: Population,
    effective: float,
    rng: np.random.Generator,
) -> Evidence:
    """Meng and Wong's estimator. `proposal` moves all coordinates, fitted to other points."""
    chart, mixture, count = proposal.chart, proposal.mixture, len(samples.points)

    def log_ratio(population: Population, y: Array, log_jacobian: Array) -> Array:
        log_proposal = mixture.log_density(y) + log_jacobian
        ratio = population.log_prior + population.log_likelihood - log_proposal
        return np.where(np.isnan(ratio), -np.inf, ratio)

    y = mixture.draw(count, rng)
    with np.errstate(all="ignore"):
        points, log_jacobian = chart.inverse(y)
        at_draws = log_ratio(target.evaluate(points), y, log_jacobian)
    at_samples = log_ratio(samples, *chart.forward(samples.points))
    log_value = np.median(at_samples)
    for _ in range(50):
        above, below = expit(at_draws - log_value), expit(log_value - at_samples)
        log_value += np.log(above.mean() / below.mean())
    variance = above.var() / above.mean() ** 2 / count
    variance += below.var() / below.mean() ** 2 / min(effective, count)
    return Evidence(float(log_value), float(np.sqrt(variance)))
