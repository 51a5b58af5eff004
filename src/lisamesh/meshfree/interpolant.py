"""A vector function of a few variables: SVD, then radial basis functions and a polynomial.

    f(x) = Σ_k basis_k [Σ_j a_kj |z - node_j|⁵ + polynomial_k(z)],    z = region.whiten(x)

No smooth fit follows a jump. At a known one, a seam, a further polynomial is added on one side.
For others the region is split into patches, each made of the points nearest to one site, and each
adds the fit's error at its site.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Array, aligned, compiled, inlined
from .polynomials import monomial_steps
from .region import Region

_NEIGHBOURS = 4
_DISTANCE_STEPS = np.float32(1 << 26)  # in a unit of squared distance, which is at most 4


@dataclass(frozen=True)
class Interpolant:
    region: Region
    nodes: Array  # whitened, shape (dimensions, nodes)
    degree: int
    coefficients: Array  # shape (rank, nodes + monomials + the seams' monomials)
    basis: Array  # shape (rank, outputs)
    error: float = np.inf  # the weighted norm that 97% of held-out guide points stay below
    # Shape (seams, nodes + monomials). A seam's polynomial is added where this fit is positive.
    seams: Array = field(default_factory=lambda: np.empty((0, 0)))
    sites: Array = field(default_factory=lambda: np.empty((4, 0)))  # whitened, as the nodes
    offsets: Array = field(default_factory=lambda: np.zeros((1, 0)))  # shape (sites, rank)
    marks: Array | None = None  # for each site; they are over 1 apart across a jump

    @property
    def rank(self) -> int:
        return len(self.basis)

    def __call__(self, points: Array) -> Array:
        """Shape (points, outputs), in single precision; NaN outside the region."""
        values = np.full((len(points), self.basis.shape[1]), np.nan, np.float32)
        features = np.empty(self.coefficients.shape[1] + 4)
        _interpolate_all(np.ascontiguousarray(points), self.arrays, features, values)
        return values.astype(float)

    def is_torn(self, points: Array) -> Array:
        """Whether each point is so near a jump that it may be given the other side's value."""
        if self.marks is None:
            return np.zeros(len(points), bool)
        marks = self.marks[self._tree.query(self.region.whiten(points), _NEIGHBOURS)[1]]
        return np.sum((marks[:, 1:] - marks[:, :1]) ** 2, axis=2).max(axis=1) > 1

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.sites.T)

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        """What `interpolate` takes."""
        region, steps = self.region, monomial_steps(len(self.nodes), self.degree)
        parts = region.centre, region.whitening, region.box, self.nodes, steps, self.coefficients
        single = (aligned(part, np.float32) for part in (self.basis, self.sites, self.offsets))
        return *(aligned(part, part.dtype) for part in parts), *single, aligned(self.seams, float)


@inlined
def fill_features(point: tuple, arrays: tuple, features: Array) -> bool:
    """Evaluate every term at a point of four variables, unless it is outside the region.

    `features` has room for every term and 4 more doubles.
    """
    centre, whitening, box, nodes, steps, coefficients = arrays[:6]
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
    seams = arrays[9]
    for seam in range(len(seams)):
        smooth, level = seams.shape[1], 0.0
        for j in range(smooth):
            level += seams[seam, j] * features[j]
        size = (terms - smooth) // len(seams)
        for j in range(size):
            features[smooth + seam * size + j] = features[count + j] if level > 0 else 0.0
    return True


@inlined
def _nearest(sites: Array, features: Array, at: int) -> int:
    """To the point at features[at:]. The index rides in the low bits, which vectorises."""
    a, b = np.float32(features[at]), np.float32(features[at + 1])
    c, d = np.float32(features[at + 2]), np.float32(features[at + 3])
    least = np.int64(1 << 62)
    for j in range(sites.shape[1]):
        square = (a - sites[0, j]) ** 2 + (b - sites[1, j]) ** 2
        square += (c - sites[2, j]) ** 2 + (d - sites[3, j]) ** 2
        least = min(least, np.int64(np.int32(square * _DISTANCE_STEPS)) << 16 | j)
    return int(least & 0xFFFF)


@inlined
def _share(k: int, site: int, arrays: tuple, features: Array) -> np.float32:
    coefficients, total = arrays[5], 0.0
    for j in range(coefficients.shape[1]):
        total += coefficients[k, j] * features[j]
    return np.float32(total + (arrays[8][site, k] if arrays[7].shape[1] else 0))


@inlined
def interpolate(point: tuple, arrays: tuple, features: Array, out: Array) -> bool:
    """Write f(point) into `out`, unless the point is outside the region."""
    if not fill_features(point, arrays, features):
        return False
    basis, site = arrays[6], _nearest(arrays[7], features, arrays[5].shape[1])
    for i in range(basis.shape[1]):
        out[i] = 0
    whole = len(basis) // 4 * 4
    for k in range(0, whole, 4):  # four at a time, to pass over `out` less often
        a, b = _share(k, site, arrays, features), _share(k + 1, site, arrays, features)
        c, d = _share(k + 2, site, arrays, features), _share(k + 3, site, arrays, features)
        for i in range(basis.shape[1]):
            out[i] += (
                a * basis[k, i] + b * basis[k + 1, i] + c * basis[k + 2, i] + d * basis[k + 3, i]
            )
    for k in range(whole, len(basis)):
        a = _share(k, site, arrays, features)
        for i in range(basis.shape[1]):
            out[i] += a * basis[k, i]
    return True


@compiled
def _interpolate_all(points: Array, arrays: tuple, features: Array, values: Array) -> None:
    for i in range(len(points)):
        point = points[i, 0], points[i, 1], points[i, 2], points[i, 3]
        interpolate(point, arrays, features, values[i])
