"""Piecewise polynomials on panels, held at the Gauss points of a measure.

At those points the Lagrange basis is orthogonal under the measure, so that the squared norm of
a piecewise polynomial is a weighted sum of squares.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from ..arrays import Array

ORDER = 8  # points on each panel
_FEWEST_GRID_POINTS = ORDER + 4
_MIXTURES = 24


def _scaled(x: Array, low: float, high: float) -> Array:
    return (2 * x - low - high) / (high - low)


@dataclass(frozen=True)
class Panels:
    edges: Array
    points: Array  # ORDER for each panel, increasing
    weights: Array  # of the measure, at the points

    def _lagrange(self, x: Array) -> Iterator[tuple[slice, slice, Array]]:
        cuts = [0, *np.searchsorted(x, self.edges[1:-1]), len(x)]
        for panel, ends in enumerate(zip(self.edges[:-1], self.edges[1:], strict=True)):
            inside, own = slice(*cuts[panel : panel + 2]), slice(panel * ORDER, (panel + 1) * ORDER)
            inverse = np.linalg.inv(chebvander(_scaled(self.points[own], *ends), ORDER - 1))
            yield inside, own, chebvander(_scaled(x[inside], *ends), ORDER - 1) @ inverse

    def on(self, x: Array) -> "Basis":
        """The Lagrange basis at increasing x."""
        return Basis(list(self._lagrange(x)))


@dataclass(frozen=True)
class Basis:
    pieces: list[tuple[slice, slice, Array]]

    def squared(self) -> "Basis":
        return Basis([(inside, own, basis**2) for inside, own, basis in self.pieces])

    def expand(self, values: Array) -> Array:
        """From values at the panels' points (last axis) to values at x."""
        return np.concatenate([values[..., own] @ basis.T for _, own, basis in self.pieces], -1)

    def collect(self, values: Array) -> Array:
        """Σ_x values(x) ℓ_j(x) for each point j: the transpose of `expand`."""
        return np.concatenate([values[..., inside] @ basis for inside, _, basis in self.pieces], -1)


class _Panel(NamedTuple):
    first: int
    last: int
    squared_errors: Array
    points: Array
    weights: Array


def overall(errors: Array) -> float:
    """One figure for the errors of many probes. The most extreme may be three times as large."""
    return float(max(np.quantile(errors, 0.8), np.max(errors) / 3))


def choose_panels(
    x: Array, measure: Array, probes: Array, tolerance: float, multiple: int = 1, most: int = 128
) -> Panels:
    """Split panels until they hold the probes to `tolerance`, in the norm Σ measure |error|².

    `probes` has shape (probes, components, x). The number of panels is a multiple of `multiple`.
    """
    probes = probes[:, probes.any(axis=(0, 2))] if probes.any() else probes
    flat = np.concatenate([probes.real, probes.imag], axis=1).reshape(-1, len(x))

    def with_squares(rows: Array, count: int) -> tuple[Array, Array]:
        return rows, np.sum(rows.reshape(count, -1, len(x)) ** 2, axis=1)

    # To choose a cut only the total error matters, and a few random mixtures show that.
    mixtures = np.random.default_rng(0).standard_normal((_MIXTURES, len(flat)))
    sketch, everything = with_squares(mixtures @ flat, 1), with_squares(flat, len(probes))

    def panel(first: int, last: int, held: tuple[Array, Array] = everything) -> _Panel:
        own = measure[first:last]
        root = np.sqrt(own + 1e-10 * own.max() + 1e-20 * measure.max())
        polynomials = chebvander(_scaled(x[first:last], x[first], x[last - 1]), ORDER - 1)
        basis = np.linalg.qr(polynomials * root[:, None])[0]
        rows, powers = (part[:, first:last] for part in held)
        kept = (rows @ (basis * root[:, None])).reshape(len(powers), -1)
        squares = np.maximum(powers @ root**2 - np.einsum("pi,pi->p", kept, kept), 0)
        points, vectors = np.linalg.eigh(basis.T @ (x[first:last, None] * basis))
        return _Panel(first, last, squares, points, (root @ root) * vectors[0] ** 2)

    def halves(whole: _Panel) -> tuple[_Panel, _Panel]:
        low, high = whole.first + _FEWEST_GRID_POINTS, whole.last - _FEWEST_GRID_POINTS
        for _ in range(2):  # a second, finer look finds a kink
            cuts = np.linspace(low, high, 7).astype(int)
            pairs = [
                (panel(whole.first, c, sketch), panel(c, whole.last, sketch)) for c in cuts[1:-1]
            ]
            # The cube root favours even shares, which later splits then reduce fastest.
            best = np.argmin([sum(np.cbrt(p.squared_errors.sum()) for p in two) for two in pairs])
            low, high = cuts[best], cuts[best + 2]
        return panel(whole.first, cuts[best + 1]), panel(cuts[best + 1], whole.last)

    panels = [panel(0, len(x))]
    while True:
        wide = [p for p in panels if p.last - p.first >= 2 * _FEWEST_GRID_POINTS]
        curable, total = (
            overall(np.sqrt(sum(p.squared_errors for p in part))) for part in (wide, panels)
        )
        enough = total < tolerance or curable < total / 2 or len(panels) >= most
        if enough and len(panels) % multiple == 0:
            break
        worst = max(wide, key=lambda p: p.squared_errors.sum())
        panels = [p for p in panels if p is not worst] + list(halves(worst))
    panels.sort(key=lambda p: p.first)
    inner = [(x[p.first - 1] + x[p.first]) / 2 for p in panels[1:]]
    return Panels(
        np.array([x[0], *inner, x[-1]]),
        np.concatenate([p.points for p in panels]),
        np.concatenate([p.weights for p in panels]),
    )
