"""A smooth curve through noisy measurements of power, which bends only where they insist."""

import numpy as np
from scipy.special import digamma, polygamma

from ..arrays import Array

_SIZES = np.geomspace(1e-3, 10, 25)  # of the curve's departures, in ln(power)
_ROUGHNESS = (1e-4, 3e-3, 0.1)  # variance of a measurement's log that no smooth curve explains
_RELUCTANCE = 6.0  # in 2 ln(evidence), against departures of over 2%


def smooth_log_power(
    x: Array, power: Array, modes: Array, width: float, at: Array, free_level: bool = False
) -> Array:
    """ln(power) at `at`, from means over `modes` complex Gaussian modes at increasing x.

    The curve is a Gaussian process with features of about this `width`, and its size is the one
    with the greatest evidence. It stays at zero, or at the mean if `free_level`, unless moved.
    """
    known = (modes > 0) & (power > 0)
    if not known.any():
        return np.zeros(len(at))
    x, modes = x[known], np.maximum(modes[known], 1)
    logs = np.log(power[known]) + np.log(modes) - digamma(modes)
    centres = np.arange(x[0] - 2 * width, x[-1] + 3 * width, width)

    def features(places: Array) -> Array:
        return np.exp(-np.minimum(((places[:, None] - centres) / width) ** 2 / 2, 50))

    design, variances, fits = features(x), polygamma(1, modes), []
    for roughness in _ROUGHNESS:
        weights = 1 / (variances + roughness)
        level = np.average(logs, weights=weights) if free_level else 0.0
        values, vectors = np.linalg.eigh(design.T @ (weights[:, None] * design))
        pulls = vectors.T @ (design.T @ (weights * (logs - level)))
        precisions = np.maximum(values, 0) + _SIZES[:, None] ** -2.0
        evidence = np.sum(pulls**2 / precisions - np.log(precisions * _SIZES[:, None] ** 2), axis=1)
        evidence += np.sum(np.log(weights) - weights * (logs - level) ** 2)
        evidence -= _RELUCTANCE * (_SIZES > 0.02)
        fits.append((evidence.max(), level, vectors @ (pulls / precisions[np.argmax(evidence)])))
    _, level, coefficients = max(fits, key=lambda fit: fit[0])
    return level + features(at) @ coefficients
