"""A vector-valued function of a few variables: SVD, then r⁵ radial basis functions and a polynomial.

    f(x) = Σ_k basis_k [Σ_j a_kj |z - node_j|⁵ + polynomial_k(z)],    z = region.whiten(x)

The coefficients are fitted by least squares to more points than there are terms. That gives a
smaller error for each term than interpolation does, and terms are what an evaluation costs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from ..arrays import Array, compiled, inlined
from .polynomials import monomial_steps, monomials
from .region import Region, farthest_points

# (polynomial degree, nodes), in order of cost
_LADDER = ((3, 16), (4, 32), (5, 48), (5, 128), (6, 192), (7, 320), (7, 640))


@dataclass(frozen=True)
class Interpolant:
    region: Region
    nodes: Array  # whitened, shape (dimensions, nodes)
    degree: int
    coefficients: Array  # shape (rank, nodes + monomials)
    basis: Array  # shape (rank, outputs)
    error: float = np.inf  # the largest weighted norm, over guide points that were held out

    @property
    def rank(self) -> int:
        return len(self.basis)

    def __call__(self, points: Array) -> Array:
        """Shape (points, outputs), in single precision; NaN outside the region."""
        values = np.full((len(points), self.basis.shape[1]), np.nan, np.float32)
        features = np.empty(self.coefficients.shape[1] + 4)
        _interpolate_all(np.ascontiguousarray(points), self.arrays, features, values)
        return values.astype(float)

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        """What `interpolate` takes."""
        region, steps = self.region, monomial_steps(len(self.nodes), self.degree)
        parts = region.centre, region.whitening, region.box, self.nodes, steps, self.coefficients
        return tuple(np.ascontiguousarray(part) for part in (*parts, self.basis.astype(np.float32)))


def _features(whitened: Array, nodes: Array, degree: int) -> Array:
    squares = cdist(whitened, nodes.T, "sqeuclidean")
    return np.hstack([squares**2 * np.sqrt(squares), monomials(whitened, degree)])


def _fill_importance(distances: Array) -> Array:
    """Against a guide point's 1. It falls steeply, or the wild far corners would rule the fit."""
    return 0.05 / (1 + (3 * distances) ** 4)


def fit_interpolant(
    function: Callable[[Array], Array],
    region: Region,
    guide: Array,
    weights: Array,
    tolerance: float,
    rng: np.random.Generator,
) -> Interpolant:
    """The cheapest interpolant with ‖weights × error‖ < tolerance at the guide points.

    The guide is a cloud of distinct points where accuracy matters, and the nodes follow it. Further
    from it the error grows. If no size meets the tolerance, the best is returned with its `error`.
    """
    order = farthest_points(region.whiten(guide), 2600)
    held_out = np.arange(len(order)) % 6 == 5
    pool, trials = guide[order[~held_out]], guide[order[held_out]]
    reach = region.radius(pool).max()
    points, importance = np.empty((0, guide.shape[1])), np.empty(0)
    values = expected = np.empty((0, len(weights)))
    fits = []
    for degree, count in _LADDER:
        terms = count + math.comb(guide.shape[1] + degree, degree)
        guided = pool[np.sum(importance == 1) : 2 * terms]
        fill = region.draw(max(terms, 3 * terms - len(pool)) - np.sum(importance < 1), rng)
        distances = cdist(region.whiten(fill), region.whiten(pool[:300])).min(axis=1) / reach
        points = np.vstack([points, guided, fill])
        values = np.vstack([values, function(np.vstack([guided, fill]))])
        importance = np.concatenate([importance, np.ones(len(guided)), _fill_importance(distances)])
        if len(fresh := trials[len(expected) : 60 + terms // 4]):
            expected = np.vstack([expected, function(fresh)])

        left, singular, right = linalg.svd(values * weights * importance[:, None], False)
        dropped = np.cumsum(((left * singular) ** 2)[:, ::-1], axis=1)[:, ::-1].max(axis=0)
        rank = max(1, int(np.sum(dropped > (tolerance / 2) ** 2)))
        nodes = region.whiten(np.vstack([pool[: count - count // 4], fill[: count // 4]])).T
        design = _features(region.whiten(points), nodes, degree) * importance[:, None]
        norms = np.linalg.norm(design, axis=0) + 1e-12
        targets = left[:, :rank] * singular[:rank]
        solution = linalg.lstsq(design / norms, targets, cond=1e-10, lapack_driver="gelsy")[0]
        fit = Interpolant(region, nodes, degree, solution.T / norms, right[:rank] / weights)
        errors = np.linalg.norm((fit(trials[: len(expected)]) - expected) * weights, axis=1)
        fits.append(replace(fit, error=float(errors.max())))
        least = min(fit.error for fit in fits)
        # Ripples in the function set a floor, which more nodes hardly lower.
        stalled = len(fits) > 2 and least > 0.7 * min(fit.error for fit in fits[:-1])
        if least < tolerance or (stalled and least < 4 * tolerance):
            break
    return next(fit for fit in fits if fit.error < max(1.25 * least, tolerance))


@inlined
def interpolate(point: tuple, arrays: tuple, features: Array, out: Array) -> bool:
    """Write f(point) into `out` for four variables, unless the point is outside the region.

    `features` is scratch space for nodes + monomials + 4 doubles.
    """
    centre, whitening, box, nodes, steps, coefficients, basis = arrays
    count, terms = nodes.shape[1], coefficients.shape[1]
    inside = True
    for i in range(4):
        inside &= box[0, i] <= point[i] <= box[1, i]
        total = 0.0
        for j in range(4):
            total += whitening[i, j] * (point[j] - centre[j])
        features[terms + i] = total
    a, b, c, d = features[terms], features[terms + 1], features[terms + 2], features[terms + 3]
    if not (inside and a * a + b * b + c * c + d * d <= 1):
        return False
    for j in range(count):
        square = (a - nodes[0, j]) ** 2 + (b - nodes[1, j]) ** 2
        square += (c - nodes[2, j]) ** 2 + (d - nodes[3, j]) ** 2
        features[j] = square * square * math.sqrt(square)
    features[count] = 1.0
    for j in range(len(steps)):
        features[count + 1 + j] = features[count + steps[j, 0]] * features[terms + steps[j, 1]]
    for i in range(basis.shape[1]):
        out[i] = 0
    for k in range(len(basis)):
        total = 0.0
        for j in range(terms):
            total += coefficients[k, j] * features[j]
        share = np.float32(total)
        for i in range(basis.shape[1]):
            out[i] += share * basis[k, i]
    return True


@compiled
def _interpolate_all(points: Array, arrays: tuple, features: Array, values: Array) -> None:
    for i in range(len(points)):
        point = points[i, 0], points[i, 1], points[i, 2], points[i, 3]
        interpolate(point, arrays, features, values[i])
