"""Convergence measures for many short, independent chains."""

import numpy as np
from scipy.spatial.distance import jensenshannon
from scipy.special import ndtr

from ..arrays import Array


class NormalScores:
    """Takes each column to a unit normal by its rank in `reference`, as in Vehtari et al. (2021).

    A mean's error is ruled by a few far points, which no quantile depends on.
    """

    _SCORES = np.linspace(-3, 3, 25)

    def __init__(self, reference: Array) -> None:
        self._levels = np.quantile(reference, ndtr(self._SCORES), axis=0).T

    def __call__(self, values: Array) -> Array:
        pairs = zip(values.T, self._levels, strict=True)
        return np.transpose([np.interp(column, levels, self._SCORES) for column, levels in pairs])


def _varying(chains: Array) -> Array:
    return chains[..., chains.std(axis=(0, 1)) > 1e-12]


def effective_samples(chains: Array) -> float:
    """The least, over observables, of the effective sample size; shape (steps, walkers, n).

    It comes from the scatter of the walkers' means, so one that is stuck in a mode counts once.
    """
    chains = _varying(chains)
    steps, walkers, _ = chains.shape
    ratios = chains.var(axis=(0, 1)) / chains.mean(axis=0).var(axis=0, ddof=1)
    return float(walkers * np.min(ratios, initial=steps))


def effective_mode_samples(labels: Array) -> float:
    """The same for the weights of modes, from labels of shape (steps, walkers).

    A mode that walkers neither enter nor leave has an unknown weight, though it may hardly show in
    any mean. The floor lets a mode of under about 0.3% pass all the same.
    """
    shares = np.array([np.mean(labels == label, axis=0) for label in np.unique(labels)])
    weights = shares.mean(axis=1)
    ratios = (weights * (1 - weights) + 0.03) / (shares.var(axis=1, ddof=1) + 1e-12)
    return float(labels.shape[1] * ratios.min())


def drift(chains: Array) -> float:
    """The largest change of an observable between the chains' halves, in standard errors."""
    early, late = (half.mean(axis=0) for half in np.array_split(_varying(chains), 2))
    change = late - early
    errors = change.std(axis=0) / np.sqrt(len(change)) + 1e-300
    return float(np.max(np.abs(change.mean(axis=0)) / errors, initial=0))


def jensen_shannon(values: Array, reference: Array, bins: int = 30) -> float:
    """The divergence [bit] of two marginals, over bins that the reference fills equally."""
    edges = np.quantile(reference, np.arange(1, bins) / bins)
    one, two = (np.bincount(np.searchsorted(edges, v), minlength=bins) for v in (values, reference))
    return float(jensenshannon(one, two, base=2) ** 2)


def weight_efficiency(log_weights: Array) -> float:
    """Kish's effective sample size of importance weights, over their number."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.mean() ** 2 / np.mean(weights**2))


def resample(log_weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices drawn by systematic resampling."""
    cumulative = np.cumsum(np.exp(log_weights - log_weights.max()))
    return np.searchsorted(cumulative, (np.arange(count) + rng.random()) / count * cumulative[-1])
