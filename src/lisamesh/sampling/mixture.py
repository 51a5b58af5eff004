"""A mixture of heavy-tailed ellipsoids, fitted to points by expectation maximisation."""

import numpy as np
from scipy.special import gammaln

from ..arrays import Array
from ..meshfree.polynomials import monomials

_ITERATIONS = 10
_POINTS_PER_PARAMETER = 2.5
_ANY_SHEET = 0.1  # share of draws that try a sheet whatever its odds, so that empty ones are found


def _normalised(log_values: Array) -> tuple[Array, Array]:
    """Shares along the first axis, and the log of their total."""
    top = log_values.max(axis=0)
    values = np.exp((log_values - top).astype(np.float32))
    total = values.sum(axis=0)
    return values / total, top + np.log(total)


def _seeded_labels(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Nearest of `count` centres drawn as in k-means++, which favours small, distant clusters."""
    nearest, labels = np.full(len(points), 1e30), np.zeros(len(points), int)
    norms = np.einsum("ij,ij->i", points, points)
    for label in range(count):
        centre = np.searchsorted(np.cumsum(nearest), rng.random() * nearest.sum())
        centre = min(centre, len(points) - 1)
        squares = np.maximum(norms + norms[centre] - 2 * points @ points[centre], 0)
        labels[squares < nearest] = label
        nearest = np.minimum(nearest, squares)
    return labels


class Mixture:
    """Student-t components with the weights, means and covariances of a Gaussian mixture fit.

    The points' last column is their sheet, one of `sheets`. Each component has its own odds on it.
    """

    def __init__(self, points: Array, sheets: int, most: int, rng: np.random.Generator) -> None:
        points, sheet = points[:, :-1], points[:, -1:]
        self.dimensions = size = points.shape[1]
        self._freedom = 2.0 * size + 6
        self._centre, self._scale = points.mean(axis=0), points.std(axis=0) + 1e-300
        scaled = (points - self._centre) / self._scale
        features = monomials(scaled, 2).T
        count = int(np.clip(len(points) / (_POINTS_PER_PARAMETER * len(features)), 1, most))
        shares = np.eye(count)[:, _seeded_labels(scaled, count, rng)]
        for _ in range(_ITERATIONS if count > 1 else 1):
            self._maximise(shares @ features.T)
            shares = _normalised(self._log_heights - self._forms @ features / 2)[0]
        self.labels = shares.argmax(axis=0)
        counts = shares @ (sheet == np.arange(sheets)).astype(np.float32) + 1.0 / sheets
        self._odds = (1 - _ANY_SHEET) * counts / counts.sum(axis=1, keepdims=True, dtype=float)
        self._odds += _ANY_SHEET / sheets

    def _maximise(self, moments: Array) -> None:
        size = self.dimensions
        moments = moments[moments[:, 0] >= min(size + 2, moments[:, 0].max())]
        counts, upper = moments[:, 0], np.triu_indices(size)
        means = moments[:, 1 : size + 1] / counts[:, None]
        covariances = np.empty((len(counts), size, size))
        covariances[:, *upper] = covariances[:, *upper[::-1]] = moments[:, size + 1 :]
        covariances = covariances / counts[:, None, None] - means[:, :, None] * means[:, None]
        # A thin or thinly populated component borrows a little from the typical one.
        typical = np.einsum("k,kij->ij", counts / counts.sum(), covariances)
        covariances += typical * (size / counts[:, None, None] + 1e-3) / 2 + 1e-11 * np.eye(size)
        self._weights, self._means = counts / counts.sum(), means
        self._factors = np.linalg.cholesky(covariances)
        precisions = np.linalg.inv(covariances)
        pulls = np.einsum("kij,kj->ki", precisions, means)
        quadratic = (precisions * (2 - np.eye(size)))[:, *upper]
        self._forms = np.column_stack([(pulls * means).sum(axis=1), -2 * pulls, quadratic])
        volumes = np.log(np.einsum("kii->ki", self._factors)).sum(axis=1)
        self._log_heights = (np.log(self._weights) - volumes)[:, None]

    def log_density(self, points: Array, any_sheet: Array | bool = False) -> Array:
        """Of a point and its sheet, or where `any_sheet` is true, of the point alone."""
        nu, size = self._freedom, self.dimensions
        squares = self._forms @ monomials((points[:, :-1] - self._centre) / self._scale, 2).T
        tails = np.log((1 + np.maximum(squares, 0) / nu).astype(np.float32))
        odds = np.log(np.column_stack([self._odds, np.ones(len(self._odds))]))
        odds = odds[:, np.where(any_sheet, -1, np.nan_to_num(points[:, -1])).astype(int)]
        total = _normalised(self._log_heights + odds - (nu + size) / 2 * tails)[1]
        constant = gammaln((nu + size) / 2) - gammaln(nu / 2) - size / 2 * np.log(nu * np.pi)
        return total + constant - np.log(self._scale).sum()

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        chances = self._weights[:, None] * self._odds
        drawn = rng.choice(chances.size, count, p=chances.ravel() / chances.sum())
        components, sheets = np.unravel_index(drawn, chances.shape)
        normal = rng.standard_normal((count, self.dimensions))
        normal /= np.sqrt(rng.chisquare(self._freedom, (count, 1)) / self._freedom)
        offsets = np.einsum("nij,nj->ni", self._factors[components], normal)
        points = self._centre + self._scale * (self._means[components] + offsets)
        return np.column_stack([points, sheets])
