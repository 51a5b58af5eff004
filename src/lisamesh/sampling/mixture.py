"""A mixture of heavy-tailed ellipsoids, fitted to points by expectation maximisation."""

import numpy as np
from scipy.special import gammaln

from ..arrays import Array, compiled
from ..meshfree.polynomials import monomials

_PLAIN_STEPS, _BOOSTED_STEPS = 5, 7  # of the fit
_MOST_BOOST = 300.0  # of a point's weight
_POINTS_PER_PARAMETER = 2.5
_NEGLIGIBLE = np.float32(-30)  # ln of a share; less would give subnormal numbers, which are slow
_ANY_SHEET = 0.1  # share of draws that try a sheet whatever its odds, so that empty ones are found


def _shares(log_values: Array) -> Array:
    """Along the first axis."""
    values = (log_values - log_values.max(axis=0)).astype(np.float32)
    np.exp(np.maximum(values, _NEGLIGIBLE, out=values), out=values)
    return values / values.sum(axis=0)


@compiled
def _densities(squares: Array, heights: Array, sheets: Array, squarings: int) -> Array:
    """Σ_k heights[k, sheet] (1 + squares[k])^-(2^squarings), which needs no logarithm."""
    total, part = np.zeros(len(sheets)), np.empty(len(sheets))
    for k in range(len(squares)):
        for i in range(len(part)):
            part[i] = 1 / (1 + abs(squares[k, i]))
        for _ in range(squarings):
            for i in range(len(part)):
                part[i] *= part[i]
        for i in range(len(part)):
            total[i] += heights[k, sheets[i]] * part[i]
    return total


@compiled
def _coloured(normal: Array, components: Array, means: Array, factors: Array) -> Array:
    points = np.empty_like(normal)
    for n, k in enumerate(components):
        for i in range(normal.shape[1]):
            total = means[k, i]
            for j in range(i + 1):
                total += factors[k, i, j] * normal[n, j]
            points[n, i] = total
    return points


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

    A walker sticks where the mixture is far below the target. So if `log_target` is given at the
    points, they are weighted by that ratio, which minimises the χ² divergence.
    """

    def __init__(
        self,
        points: Array,
        sheets: int,
        most: int,
        rng: np.random.Generator,
        log_target: Array | None = None,
    ) -> None:
        points, sheet = points[:, :-1], points[:, -1].astype(np.uint32)
        self.dimensions = size = points.shape[1]
        self._squarings = int(np.ceil(np.log2(size / 2 + 3)))
        self._freedom = 2.0 ** (self._squarings + 1) - size
        self._centre, self._scale = points.mean(axis=0), points.std(axis=0) + 1e-300
        scaled = (points - self._centre) / self._scale
        features = monomials(scaled, 2).T
        count = int(np.clip(len(points) / (_POINTS_PER_PARAMETER * len(features)), 1, most))
        # A share of the points is enough to bring the components near their places.
        few = slice(None, None, 2 if log_target is not None and len(points) > 6000 else 1)
        some = np.ascontiguousarray(features[:, few])
        self._maximise(np.eye(count)[:, _seeded_labels(scaled[few], count, rng)] @ some.T)
        for _ in range(_PLAIN_STEPS * (count > 1)):
            self._maximise(_shares(self._log_heights - self._forms / 2 @ some) @ some.T)
        on_sheet = (sheet[:, None] == np.arange(sheets)).astype(np.float32)
        weights = np.ones(len(points), np.float32)
        for steps_left in range(_BOOSTED_STEPS * (log_target is not None), -1, -1):
            halves = self._forms / 2 @ features
            shares = _shares(self._log_heights - halves)
            self._share_out(shares @ (on_sheet * weights[:, None]))
            if steps_left:
                density = self._density(halves * (2 / self._freedom), sheet)
                lack = np.nan_to_num(log_target - np.log(density), posinf=0, neginf=0)
                boosts = np.exp(np.clip(lack - np.median(lack), 0, np.log(_MOST_BOOST)))
                weights = np.sqrt(weights * boosts, dtype=np.float32)  # half-way, or it would swing
                weights /= weights.mean()
                self._maximise(shares * weights @ features.T)
        self.labels = shares.argmax(axis=0)

    def _share_out(self, counts: Array) -> None:
        sheets = counts.shape[1]
        counts = counts.astype(float) + 1.0 / sheets
        self._odds = (1 - _ANY_SHEET) * counts / counts.sum(axis=1, keepdims=True)
        self._odds += _ANY_SHEET / sheets
        with_any = np.column_stack([self._odds, np.ones(len(counts))])
        self._heights = with_any * np.exp(self._log_heights - self._log_heights.max())

    def _density(self, squares: Array, sheets: Array) -> Array:
        return _densities(squares, self._heights, sheets, self._squarings) + 1e-300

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
        features = monomials((points[:, :-1] - self._centre) / self._scale, 2).T
        sheets = np.where(any_sheet, self._odds.shape[1], np.nan_to_num(points[:, -1]))
        total = np.log(self._density(self._forms / nu @ features, sheets.astype(np.uint32)))
        constant = gammaln((nu + size) / 2) - gammaln(nu / 2) - size / 2 * np.log(nu * np.pi)
        return total + constant + self._log_heights.max() - np.log(self._scale).sum()

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        chances = self._weights[:, None] * self._odds
        drawn = rng.choice(chances.size, count, p=chances.ravel() / chances.sum())
        components, sheets = np.unravel_index(drawn, chances.shape)
        normal = rng.standard_normal((count, self.dimensions))
        normal /= np.sqrt(rng.chisquare(self._freedom, (count, 1)) / self._freedom)
        components = np.ascontiguousarray(components)
        points = self._centre + self._scale * _coloured(
            normal, components, self._means, self._factors
        )
        return np.column_stack([points, sheets])
