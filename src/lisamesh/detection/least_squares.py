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


def _bounded_steps(
    slopes: Array, residual: Array, dampings: Array, room: Array
) -> tuple[Array, Array]:
    """For each damping, a step within `room`, and the matrix that gives its free part.

    A coordinate that meets a bound is pinned there and the rest are solved for again. Clipping
    alone would throw the step out of a narrow valley.
    """
    size, curvature, pull = len(slopes), slopes @ slopes.T, slopes @ residual
    pinned, steps = np.zeros((len(dampings), size), bool), np.zeros((len(dampings), size))
    while True:
        free = ~pinned[:, :, None] & ~pinned[:, None]
        inverse = np.linalg.inv(curvature * free + dampings[:, None, None] * np.eye(size)) * free
        steps *= pinned
        steps -= np.einsum("kij,kj->ki", inverse, pull + steps @ curvature)
        with np.errstate(divide="ignore", invalid="ignore"):
            reach = np.where(
                (steps < room[0]) | (steps > room[1]), np.clip(steps, *room) / steps, np.inf
            )
        if np.isinf(reach).all():
            return steps, inverse @ slopes
        pinned |= np.isfinite(reach) & (reach == reach.min(axis=1, keepdims=True))
        steps = np.clip(steps, *room)


def bends(
    residuals: Callable[[Array], Array],
    point: Array,
    residual: Array,
    moves: Array,
    changes: Array,
    box: Array,
) -> Array:
    """The second derivative of the residuals along each move, whose first is `changes`."""
    return 200 * (residuals(np.clip(point + 0.1 * moves, *box)) - residual - 0.1 * changes)


def minimise(
    residuals: Callable[[Array], Array],
    start: Array,
    steps: Array,
    scales: Array,
    box: Array,
    enough: float,
    to_beat: float = np.inf,
) -> tuple[Array, Array]:
    """The point with the least sum of squares, and its residuals.

    `residuals` takes a batch of points. `scales` is the size of a very bold step. It stops when a
    step gains less than `enough`, or too little ever to bring the sum below `to_beat`.
    """
    point = np.clip(start, *box)
    residual, damping = residuals(point[None])[0], 100.0
    for _ in range(_ITERATIONS):
        slopes = jacobian(residuals, point, steps, box) * scales[:, None]
        dampings = np.maximum(damping * np.array([0.03, 1, 30]), 1.0)
        velocity, solvers = _bounded_steps(slopes, residual, dampings, (box - point) / scales)
        velocity *= scales
        curvature = bends(residuals, point, residual, velocity, velocity / scales @ slopes, box)
        bend = -np.einsum("kpm,km->kp", solvers, curvature) * scales / 2
        trials = np.clip(point + velocity + bend, *box)
        values = residuals(trials)
        gains = residual @ residual - np.sum(values**2, axis=1)
        best = int(np.argmax(gains))
        if gains[best] > 0:
            point, residual, damping = trials[best], values[best], dampings[best]
            if gains[best] < max(enough, (residual @ residual - to_beat) / _ITERATIONS * 2):
                break
        elif (damping := damping * 1000) > 1e12:
            break
    return point, residual
