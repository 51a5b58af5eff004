"""A smooth density on the sphere from samples, with its credible regions.

The density is a mixture of Gaussians, each in the equal-area (Lambert) projection about its own
centre, so no pole, seam or scale is special. It is fitted to some of the samples, and the others
say how much probability lies inside each contour. The levels are then right even where the fit is
imperfect, which can only make an area too large.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError

Array = NDArray[Any]  # not from ..arrays, which loads numba

SQUARE_DEGREES = np.degrees(1.0) ** 2  # in a steradian
_THINNEST = 1e-7  # rad; what a fixed position or coordinate becomes
_FITTED, _MOST_DOUBLINGS, _PASSES = 5000, 7, 8
_FEWEST_TO_SPLIT, _FEWEST_TO_KEEP = 16, 4  # distinct samples in a component
_ENOUGH = 60  # components
_DRAWS, _BATCH = 16000, 100_000


def unit_vectors(longitude: ArrayLike, latitude: ArrayLike) -> Array:
    """Shape (n, 3)."""
    east, north = (np.ravel(angle) for angle in np.broadcast_arrays(longitude, latitude))
    cos = np.cos(north)
    return np.stack([cos * np.cos(east), cos * np.sin(east), np.sin(north)], axis=1)


def _project(axes: Array, points: Array) -> tuple[Array, Array]:
    """Equal-area coordinates in each component's axes, both of shape (components, points)."""
    x, y, z = (axes[:, k] @ points.T for k in range(3))
    stretch = np.sqrt(2 / (1 + 1e-12 + z))
    return x * stretch, y * stretch


def _unproject(axes: Array, x: Array, y: Array) -> Array:
    """The inverse, for one row of axes to each point. The radius must be under 2."""
    squared = x * x + y * y
    shrink = np.sqrt(1 - squared / 4)
    return np.einsum("kn,nkj->nj", [x * shrink, y * shrink, 1 - squared / 2], axes)


class Mixture(NamedTuple):
    weights: Array  # what they lack of 1 is spread over the sphere, for stray samples
    axes: Array  # (components, 3, 3): unit vectors along the long axis, the short one, the centre
    widths: Array  # (components, 2): standard deviations along those axes [rad]

    @property
    def floor(self) -> float:
        return (1 - self.weights.sum()) / (4 * np.pi)

    def offsets(self, points: Array, blur: float = 0.0) -> tuple[Array, Array]:
        """Points in units of each component's widths, which `blur` [rad] is added to."""
        x, y = _project(self.axes, points)
        return x / (self.widths[:, :1] + blur), y / (self.widths[:, 1:] + blur)

    def parts(self, points: Array) -> Array:
        """Each component's density [1/sr], shape (components, points)."""
        x, y = self.offsets(points)
        peaks = self.weights / (2 * np.pi * self.widths.prod(axis=1))
        return peaks[:, None] * np.exp(-0.5 * np.minimum(x * x + y * y, 400))

    def batches(self, points: Array) -> list[Array]:
        return np.array_split(points, 1 + len(points) * len(self.weights) // _BATCH)

    def density(self, points: Array) -> Array:
        sums = [self.parts(batch).sum(axis=0) for batch in self.batches(points)]
        return np.concatenate(sums) + self.floor

    def doubled(self, distinct: int) -> "Mixture":
        """Each component that has samples to spare, split along its length."""
        copies = np.where(self.weights * distinct >= _FEWEST_TO_SPLIT, 2, 1)
        weights, axes, widths = (np.repeat(field, copies, axis=0) for field in self)
        side = np.concatenate([(-1, 1) if count == 2 else (0,) for count in copies])
        shift = side * np.minimum(0.8 * widths[:, 0], 1.0)
        axes[:, 2] = _unproject(axes, shift, 0 * shift)
        axes[:, 0] = np.cross(axes[:, 1], axes[:, 2])
        widths[side != 0, 0] *= 0.6
        return Mixture(weights / (1 + abs(side)), axes, widths)


def _fitted(points: Array, shares: Array) -> Mixture:
    """The Gaussians with the moments of the points under each row of `shares`, which sum to 1."""
    weights = shares.sum(axis=1)
    centres = shares @ points + 1e-12 * weights[:, None] * points[0]  # the mean may vanish
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    first = np.cross(centres, np.eye(3)[np.argmin(abs(centres), axis=1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    axes = np.stack([first, np.cross(centres, first), centres], axis=1)
    x, y = _project(axes, points)
    xx, xy, yy = (np.einsum("kn,kn,kn->k", shares, *pair) for pair in ((x, x), (x, y), (y, y)))
    variances, turns = np.linalg.eigh(np.moveaxis([[xx, xy], [xy, yy]] / weights, -1, 0))
    axes[:, :2] = turns.swapaxes(1, 2)[:, ::-1] @ axes[:, :2]
    widths = np.sqrt(abs(variances[:, ::-1]) + _THINNEST**2)
    return Mixture(weights * (1 - 1 / (len(points) + 1000)) / weights.sum(), axes, widths)


def _improved(mixture: Mixture, points: Array, weights: Array) -> Mixture:
    """Expectation-maximisation.

    A component that closes in on a few samples is dropped. Samples that only the floor explains
    become a component.
    """
    for _ in range(_PASSES):
        shares = np.vstack([mixture.parts(points), np.full(len(points), mixture.floor)])
        shares /= shares.sum(axis=0)
        if not (kept := shares.sum(axis=1) >= _FEWEST_TO_KEEP).any():
            break
        mixture = _fitted(points, shares[kept] * weights)
    return mixture


def _best_mixture(points: Array, weights: Array, others: Array, their_weights: Array) -> Mixture:
    """Doubles the components for as long as that describes the other samples better."""
    mixture, tried = _fitted(points, weights[None] / weights.sum()), []
    for doublings in range(_MOST_DOUBLINGS + 1):
        if doublings:
            mixture = _improved(mixture.doubled(len(points)), points, weights / weights.sum())
        tried.append((float(np.log(mixture.density(others)) @ their_weights), mixture))
        best = int(np.argmax([score for score, _ in tried]))
        if doublings >= max(best + 2, 3) or len(mixture.weights) >= _ENOUGH:
            break
    return tried[best][1]


class SkyDensity:
    """From equally weighted samples [rad] in any frame. They may hold repeats."""

    def __init__(self, longitude: ArrayLike, latitude: ArrayLike) -> None:
        pairs, counts = np.unique(np.add(longitude, np.multiply(1j, latitude)), return_counts=True)
        if not (len(pairs) and np.isfinite(pairs).all()):
            raise InputError("A sky density needs finite positions. Check the samples.")
        order = np.random.default_rng(0).permutation(len(pairs))
        points, counts = unit_vectors(pairs.real, pairs.imag)[order], counts[order]
        # Repeats stay together, or the fit would have seen the samples that judge it.
        cut = min(len(points) // 2, _FITTED) if len(points) >= 2 * _FEWEST_TO_SPLIT else 0
        held, held_counts = points[cut:], counts[cut:]
        if cut:
            judges = held[:_FITTED], held_counts[:_FITTED]
            self.mixture = _best_mixture(points[:cut], counts[:cut], *judges)
        else:
            self.mixture = _fitted(points, counts[None] / counts.sum())
        heights = np.log(self.mixture.density(held))
        order = np.argsort(-heights)
        self._depths = -heights[order]
        self._levels = (np.cumsum(held_counts[order]) - held_counts[order] / 2) / held_counts.sum()

    def density(self, longitude: ArrayLike, latitude: ArrayLike) -> Array:
        """Probability per steradian."""
        values = self.mixture.density(unit_vectors(longitude, latitude))
        return values.reshape(np.broadcast(longitude, latitude).shape)

    def searched_probability(self, longitude: ArrayLike, latitude: ArrayLike) -> Any:
        """The level of the smallest credible region that holds this point, or each of these."""
        depth = -np.log(self.density(longitude, latitude))
        return np.interp(depth, self._depths, self._levels, left=0.0, right=1.0)

    def threshold(self, level: float) -> float:
        """The density [1/sr] on the edge of the region that holds this probability."""
        if not 0 < level < 1:
            raise InputError(f"A credible level of {level:g} is not between 0 and 1. Try 0.9.")
        return float(np.exp(-np.interp(level, self._levels, self._depths)))

    def area(self, level: float) -> float:
        """Of the smallest region that holds this probability, in square degrees."""
        heights, areas = self._cells
        return SQUARE_DEGREES * float(areas[heights >= self.threshold(level)].sum())

    @cached_property
    def _cells(self) -> tuple[Array, Array]:
        """The density at points spread as it is, and the area [sr] that each stands for."""
        weights, axes, widths = self.mixture
        # A sunflower spiral for each component, and one over the sphere for the floor.
        counts = np.maximum(np.round(_DRAWS * weights), 32).astype(int)
        steps = np.concatenate([np.arange(count) + 0.5 for count in counts])
        own = np.repeat(np.arange(len(counts)), counts)
        radii = np.sqrt(-2 * np.log(steps / counts[own]))
        turn = np.pi * (3 - np.sqrt(5))
        x, y = radii * widths[own].T * [np.cos(turn * steps), np.sin(turn * steps)]
        inside = x * x + y * y < 4
        even = np.arange(1000) + 0.5
        points = np.concatenate(
            [
                _unproject(axes[own[inside]], x[inside], y[inside]),
                unit_vectors(turn * even, np.arcsin(2 * even / len(even) - 1)),
            ]
        )
        shares = np.append(
            (weights / counts)[own[inside]], np.full(len(even), 1 - weights.sum()) / len(even)
        )
        heights = self.mixture.density(points)
        return heights, shares / heights
