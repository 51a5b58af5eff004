"""Make an `Interpolant` from a function's values.

`fit_interpolant` fits by least squares to more points than there are terms. That gives a smaller
error for each term than `interpolant_through` does, and terms are what an evaluation costs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from ..arrays import Array
from .interpolant import Interpolant
from .polynomials import monomials
from .region import Region, farthest_points

# (polynomial degree, nodes), in order of cost
_LADDER = ((3, 16), (4, 32), (5, 48), (5, 128), (6, 192), (7, 320), (7, 640))
_MANY_NODES = 128
_SEAM_DEGREE = 4  # at most; a jump is small, so it needs fewer digits than the function
_SEAM_TRIALS = 3000
_FIRST_MIXTURES = 48
_PATCHED_FROM = 0.4  # a smaller error is cheaper to mend by reweighting
_MOST_SITES = 3000  # beyond those that the smooth fits may use
_JUMP = 1.0  # the least step between neighbouring patches that is taken for one


def _features(whitened: Array, nodes: Array, degree: int) -> Array:
    squares = cdist(whitened, nodes.T, "sqeuclidean")
    return np.hstack([squares**2 * np.sqrt(squares), monomials(whitened, degree)])


class _Training(NamedTuple):
    points: Array
    values: Array
    importance: Array
    levels: Array  # of the seams, shape (points, seams)

    @classmethod
    def join(cls, parts: Sequence["_Training"]) -> "_Training":
        return cls(*(np.concatenate(part) for part in zip(*parts, strict=True)))


def _leading_part(values: Array, tolerance: float) -> tuple[Array, Array]:
    """Shares and orthonormal rows whose product is within half the tolerance of every row."""
    span, rest, rng = np.empty((0, values.shape[1])), values, np.random.default_rng(0)
    # Random mixtures of the rows span them long before there are as many as rows.
    while len(span) < min(values.shape) and np.sum(rest**2, axis=1).max() > (tolerance / 4) ** 2:
        mixtures = rng.standard_normal((max(len(span), _FIRST_MIXTURES), len(rest))) @ rest
        span = linalg.qr(np.vstack([span, mixtures]).T, mode="economic")[0].T
        rest = values - values @ span.T @ span
    span = span if len(span) else np.eye(1, values.shape[1])
    left, singular, right = linalg.svd(values @ span.T, full_matrices=False)
    dropped = np.cumsum(((left * singular) ** 2)[:, ::-1], axis=1)[:, ::-1].max(axis=0)
    rank = max(1, int(np.sum(dropped > (tolerance / 2) ** 2)))
    return left[:, :rank] * singular[:rank], right[:rank] @ span


def _seam_terms(dimensions: int, degree: int) -> int:
    return math.comb(dimensions + min(degree - 1, _SEAM_DEGREE), dimensions)


def _least_squares(design: Array, targets: Array) -> Array:
    norms = np.linalg.norm(design, axis=0) + 1e-12
    return linalg.lstsq(design / norms, targets, cond=1e-10, lapack_driver="gelsy")[0].T / norms


def _solve(
    training: _Training, region: Region, nodes: Array, degree: int, weights: Array, tolerance: float
) -> Interpolant:
    points, values, importance, levels = training
    targets, basis = _leading_part(values * weights * importance[:, None], tolerance)
    smooth = _features(region.whiten(points), nodes, degree) * importance[:, None]
    low = smooth[:, nodes.shape[1] :][:, : _seam_terms(len(nodes), degree)]
    design = np.hstack([smooth, *(low * (level[:, None] > 0) for level in levels.T)])
    fit = Interpolant(region, nodes, degree, _least_squares(design, targets), basis / weights)
    if not levels.size:
        return fit
    return replace(fit, seams=_least_squares(smooth, levels * importance[:, None]))


def interpolant_through(
    region: Region, points: Array, values: Array, degree: int, weights: Array, tolerance: float
) -> Interpolant:
    """With a node at each point, where ‖weights × error‖ < tolerance.

    The nodes' coefficients are orthogonal to the polynomials, which makes the solution unique.
    """
    targets, basis = _leading_part(values * weights, tolerance)
    nodes = region.whiten(points)
    radial, polynomials = np.split(_features(nodes, nodes.T, degree), [len(nodes)], axis=1)
    span = linalg.orth(polynomials, 1e-7)  # a variable that is fixed adds none
    system = np.block([[radial, span], [span.T, np.zeros((span.shape[1],) * 2)]])
    padded = np.pad(targets, ((0, span.shape[1]), (0, 0)))
    near, far = np.split(linalg.lu_solve(linalg.lu_factor(system), padded), [len(nodes)])
    solution = np.vstack([near, linalg.lstsq(polynomials, span @ far, 1e-7)[0]])
    return Interpolant(region, nodes.T, degree, solution.T, basis / weights)


def _surroundings(region: Region, cloud: Array, count: int, rng: np.random.Generator) -> Array:
    """Points where the cloud has none: half just beyond and between its own, half anywhere."""
    white = region.whiten(cloud)
    one = rng.integers(len(cloud), size=count // 2)
    neighbours = np.argsort(cdist(white[one], white), axis=1)[:, 1:16]
    other = neighbours[np.arange(len(one)), rng.integers(neighbours.shape[1], size=len(one))]
    near = cloud[one] + rng.uniform(-0.7, 1, (len(one), 1)) * (cloud[one] - cloud[other])
    return np.vstack([np.clip(near, *region.box), region.draw(count - len(near), rng)])


def _crossing(
    seams: Sequence[Callable[[Array], Array]], region: Region, pool: Array
) -> tuple[Callable[[Array], Array], list[Array]]:
    """The levels of the seams that cross the region, and for each some points where it is positive.

    That is the side with less of the pool, which the other training points may not cover.
    """
    crossing, beyond = [], []
    if seams:
        rng = np.random.default_rng(0)
        trials = rng.permutation(_surroundings(region, pool[:300], _SEAM_TRIALS, rng))
    for seam in seams:
        sign = -1.0 if np.median(seam(pool)) > 0 else 1.0
        if len(points := trials[sign * seam(trials) > 0]):
            crossing.append((sign, seam))
            beyond.append(points)

    def levels(points: Array) -> Array:
        return np.reshape([sign * seam(points) for sign, seam in crossing], (-1, len(points))).T

    return levels, beyond


def fit_interpolant(
    function: Callable[[Array], Array],
    region: Region,
    guide: Array,
    weights: Array,
    tolerance: float,
    rng: np.random.Generator,
    harmless: Array | None = None,
    bearable: float = 0.0,
    seams: Sequence[Callable[[Array], Array]] = (),
) -> Interpolant:
    """The cheapest interpolant with ‖weights × error‖ < tolerance at the guide points.

    The guide is a cloud of distinct points where accuracy matters, and the nodes follow it. Further
    from it the error grows. If no size meets the tolerance, the best is returned with its `error`.
    It has patches if that error is large, not counting any mixture of the `harmless` rows.
    The largest sizes are not tried once the error is `bearable`. The function may jump where one of
    the `seams`, which are smooth and cheap, changes sign.
    """
    order = farthest_points(region.whiten(guide), 2400)
    held_out = np.arange(len(order)) % 6 == 5
    pool, trials = guide[order[~held_out]], guide[order[held_out]]
    reach = region.radius(pool).max()
    parts: list[_Training] = []
    tests, fits, guided, filled, seamed = np.empty((0, len(weights))), [], 0, 0, 0
    levels, beyond = _crossing(seams, region, pool)
    for degree, count in _LADDER:
        terms = count + math.comb(guide.shape[1] + degree, degree)
        near = pool[guided : 2 * terms]
        fill = _surroundings(region, pool[:terms], max(terms, 3 * terms - len(pool)) - filled, rng)
        guided, filled = guided + len(near), filled + len(fill)
        wanted = 2 * _seam_terms(guide.shape[1], degree)
        fill, seamed = np.vstack([*(side[seamed:wanted] for side in beyond), fill]), wanted
        # Importance falls steeply away from the guide, or the wild far corners would rule the fit.
        distances = cdist(region.whiten(fill), region.whiten(pool[:300])).min(axis=1) / reach
        importance = np.append(np.ones(len(near)), 0.3 / (1 + (5 * distances) ** 4))
        points = np.vstack([near, fill])
        parts.append(_Training(points, function(points), importance, levels(points)))
        if len(fresh := trials[len(tests) : 60 + terms // 4]):
            tests = np.vstack([tests, function(fresh)])
        tested = _Training(
            points := trials[: len(tests)], tests, np.ones(len(tests)), levels(points)
        )

        nodes = region.whiten(np.vstack([pool[: count - count // 8], fill[-(count // 8) :]])).T
        fit = _solve(_Training.join(parts), region, nodes, degree, weights, tolerance)
        errors = np.linalg.norm((fit(tested.points) - tests) * weights, axis=1)
        # The first points held out are the most remote of all, so the very worst would mislead.
        fits.append(replace(fit, error=float(np.quantile(errors, 0.97))))
        least = min(fit.error for fit in fits)
        # Ripples in the function set a floor, and so do jumps. More nodes hardly lower it.
        stalls = [
            len(fits) > k + 1 and least > 0.7 * min(f.error for f in fits[:-k]) for k in (1, 2)
        ]
        if count >= _MANY_NODES and least < bearable:
            break
        if least < tolerance or (stalls[0] and least < 4 * tolerance) or stalls[1]:
            break
    best = next(fit for fit in fits if fit.error < max(1.2 * least, tolerance))
    free = np.empty((len(weights), 0)) if harmless is None else linalg.orth((harmless * weights).T)
    if np.quantile(_sizes((best(tested.points) - tests) * weights, free), 0.97) > _PATCHED_FROM:
        # Patches are smallest where the guide is densest.
        rest = np.vstack(
            [pool[guided:], rng.permutation(np.delete(guide, order, axis=0))[:_MOST_SITES]]
        )
        if len(rest):
            parts.append(_Training(rest, function(rest), np.ones(len(rest)), levels(rest)))
        return _patched(best, _Training.join([*parts, tested]), weights, free)
    final = _solve(
        _Training.join([*parts, tested]), region, best.nodes, best.degree, weights, tolerance
    )
    return replace(final, error=best.error)


def _sizes(errors: Array, free: Array) -> Array:
    """The norms of the parts that are orthogonal to the columns of `free`."""
    squares = np.sum(errors**2, axis=-1) - np.sum((errors @ free) ** 2, axis=-1)
    return np.sqrt(np.maximum(squares, 0))


def _patched(like: Interpolant, training: _Training, weights: Array, free: Array) -> Interpolant:
    """A smooth fit of this size, with a patch about each training point."""
    smooth = _solve(training, like.region, like.nodes, like.degree, weights, _PATCHED_FROM / 3)
    left = np.nan_to_num(training.values - smooth(training.points)) * weights
    basis = smooth.basis * weights
    offsets, free = left @ basis.T, basis @ free
    marks = (offsets - offsets @ free @ free.T) / _JUMP
    sites = like.region.whiten(training.points).T
    return replace(smooth, error=like.error, sites=sites, offsets=offsets, marks=marks)
