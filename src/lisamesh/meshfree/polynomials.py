"""Monomials in several variables, each built from an earlier one by one multiplication."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from ..arrays import Array


@cache
def monomial_steps(dimensions: int, degree: int) -> Array:
    """Row j is (parent, axis): monomial j + 1 is monomial `parent` times that variable."""
    terms = [
        term
        for power in range(degree + 1)
        for term in combinations_with_replacement(range(dimensions), power)
    ]
    steps = [(terms.index(term[:-1]), term[-1]) for term in terms[1:]]
    return np.array(steps, np.uint32).reshape(-1, 2)


def monomials(points: Array, degree: int) -> Array:
    """Shape (points, monomials)."""
    steps, variables = monomial_steps(points.shape[1], degree), np.ascontiguousarray(points.T)
    rows = np.ones((len(steps) + 1, len(points)))
    for row, (parent, axis) in zip(rows[1:], steps.tolist(), strict=True):
        np.multiply(rows[parent], variables[axis], out=row)
    return rows.T


@dataclass(frozen=True)
class Trend:
    """A least-squares polynomial through scattered values."""

    centre: Array
    whitening: Array
    degree: int
    coefficients: Array

    @classmethod
    def fit(cls, points: Array, values: Array, degree: int) -> "Trend":
        centre = points.mean(axis=0)
        _, spread, axes = np.linalg.svd(points - centre, full_matrices=False)
        whitening = axes.T * np.sqrt(len(points)) / np.maximum(spread, 1e-9)
        design = monomials((points - centre) @ whitening, degree)
        return cls(centre, whitening, degree, np.linalg.lstsq(design, values, rcond=1e-7)[0])

    def __call__(self, points: Array) -> Array:
        return monomials((points - self.centre) @ self.whitening, self.degree) @ self.coefficients
