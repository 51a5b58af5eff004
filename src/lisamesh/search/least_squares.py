"""Levenberg-Marquardt with geodesic acceleration, for long, bent valleys inside a box."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array

_ITERATIONS = 40


def jacobian(residuals: Callable[[Array], Array], point: Array, steps: Array, box: Array) -> Array:
    """Forward differences that stay in the box; zero for a coordinate that the box pins."""
    steps = np.where(point + steps > box[1], -steps, steps)
    free = np.flatnonzero(box[1] > box[0])
    values = residuals(np.vstack([point, point + np.diag(steps)[free]]))
    slopes = np.zeros((len(point), values.shape[1]))
    slopes[free] = (values[1:] - values[0]) / steps[free, None]
    return slopes


def minimise(
    residuals: Callable[[Array], Array],
    start: Array,
    steps: Array,
    scales: Array,
    box: Array,
    enough: float = 0.03,
) -> tuple[Array, Array]:
    """The point with the least sum of squares, and its residuals.

    `residuals` takes a batch of points. `scales` is the size of a very bold step. It stops when a
    step gains less than `enough`.
    """
    point = np.clip(start, *box)
    residual, damping = residuals(point[None])[0], 100.0
    for _ in range(_ITERATIONS):
        slopes = jacobian(residuals, point, steps, box) * scales[:, None]
        pull = slopes @ residual
        slopes[((point <= box[0]) & (pull > 0)) | ((point >= box[1]) & (pull < 0))] = 0
        dampings = np.maximum(damping * np.array([0.03, 1, 30]), 1.0)
        solvers = np.linalg.solve(
            slopes @ slopes.T + dampings[:, None, None] * np.eye(len(point)), slopes[None]
        )
        velocity = np.clip(point - solvers @ residual * scales, *box) - point
        ahead = residuals(point + 0.1 * velocity)
        curvature = 200 * (ahead - residual - 0.1 * velocity / scales @ slopes)
        bend = -np.einsum("kpm,km->kp", solvers, curvature) * scales / 2
        trials = np.clip(point + velocity + bend, *box)
        values = residuals(trials)
        gains = residual @ residual - np.sum(values**2, axis=1)
        best = int(np.argmax(gains))
        if gains[best] > 0:
            point, residual, damping = trials[best], values[best], dampings[best]
            if gains[best] < enough:
                break
        elif (damping := damping * 1000) > 1e12:
            break
    return point, residual
