"""The region in which an interpolant holds: an ellipsoid, cut by a box."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array


@dataclass(frozen=True)
class Region:
    centre: Array
    whitening: Array  # takes the ellipsoid to the unit ball
    box: Array  # lower and upper bounds, shape (2, dimensions)

    @classmethod
    def around(cls, points: Array, box: Array, margin: float, thinnest: float = 1e-7) -> "Region":
        """An ellipsoid `margin` times as large as one that just holds the points."""
        shares = np.full(len(points), 1 / len(points))
        for _ in range(20):  # Titterington's steps towards the smallest such ellipsoid
            centre = shares @ points
            spread = (points - centre) * np.sqrt(shares)[:, None]
            factor = np.linalg.qr(np.vstack([spread, thinnest * np.eye(len(centre))]), mode="r")
            whitening = np.linalg.inv(np.transpose(factor))
            squares = (((points - centre) @ whitening.T) ** 2).sum(axis=1)
            shares = shares * (1 + squares) / (shares @ (1 + squares))
        return cls(centre, whitening / (margin * np.sqrt(max(squares.max(), 1))), box)

    def whiten(self, points: Array) -> Array:
        return (points - self.centre) @ self.whitening.T

    def radius(self, points: Array) -> Array:
        """0 at the centre and 1 on the ellipsoid."""
        return np.linalg.norm(self.whiten(points), axis=-1)

    def holds(self, points: Array) -> Array:
        in_box = np.all((points >= self.box[0]) & (points <= self.box[1]), axis=-1)
        return in_box & (self.radius(points) <= 1)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Points all over the region, out to its surface."""
        ball = rng.normal(size=(count, len(self.centre)))
        ball *= rng.random((count, 1)) ** (1 / 3) / np.linalg.norm(ball, axis=1, keepdims=True)
        offsets = np.linalg.solve(self.whitening, ball.T).T
        offsets[:, self.box[1] - self.box[0] < 1e-8] = 0  # a fixed variable must not stop a ray
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.where(offsets > 0, self.box[1] - self.centre, self.box[0] - self.centre)
            reach = np.fmin.reduce(np.abs(room / offsets), axis=1, initial=1.0)
        # A point past the box is drawn in along its ray, which keeps it inside the ellipsoid.
        return np.clip(self.centre + offsets * reach[:, None], *self.box)


def farthest_points(points: Array, count: int) -> Array:
    """Indices of `count` points, each as far as can be from those before it."""
    distances = np.full(len(points), np.inf)
    norms = (points**2).sum(axis=1)
    chosen = [int(np.argmax(norms))]
    while len(chosen) < min(count, len(points)):
        last = chosen[-1]
        distances = np.minimum(distances, norms + norms[last] - points @ (2 * points[last]))
        distances[last] = -np.inf
        chosen.append(int(np.argmax(distances)))
    return np.array(chosen)
