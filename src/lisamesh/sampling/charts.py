"""A chart fitted to the population: straightened, and cut where the walkers are fewest."""

import numpy as np

from ..arrays import Array
from ..meshfree.polynomials import Trend
from .target import Chart


class FittedChart:
    """Subtracts from each curved coordinate its cubic trend in those before it.

    That is a shear, so volumes do not change. `archive` is the fitted points in this chart.
    """

    def __init__(self, chart: Chart, points: Array) -> None:
        self.chart = chart
        with np.errstate(all="ignore"):  # the Jacobian may be singular
            (y, self.log_jacobians), curved = chart.forward(points), chart.curved
        self._trends = [
            (curved[:k], curved[k], Trend.fit(y[:, curved[:k]], y[:, curved[k]], 3))
            for k in range(1, len(curved))
        ]
        self._cuts = {}
        for axis in np.flatnonzero(chart.periods):
            counts, edges = np.histogram(y[:, axis], 32, (0, chart.periods[axis]))
            crowding = sum(np.roll(counts, k) / (1 + abs(k - 0.5)) ** 2 for k in range(-15, 17))
            self._cuts[axis] = edges[np.argmin(crowding)]
        self.archive = self._adapted(y)

    def _adapted(self, y: Array) -> Array:
        for given, axis, trend in reversed(self._trends):
            y[:, axis] -= trend(y[:, given])
        for axis, cut in self._cuts.items():
            y[:, axis] = (y[:, axis] - cut) % self.chart.periods[axis]
        return y

    def forward(self, points: Array) -> tuple[Array, Array]:
        y, log_jacobian = self.chart.forward(points)
        return self._adapted(y), log_jacobian

    def inverse(self, y: Array) -> tuple[Array, Array]:
        """ln |dy/dx| is +inf past a cut, so that no density is counted twice."""
        y, beyond = y.copy(), np.zeros(len(y), bool)
        for axis, cut in self._cuts.items():
            beyond |= (y[:, axis] < 0) | (y[:, axis] > self.chart.periods[axis])
            y[:, axis] = (y[:, axis] + cut) % self.chart.periods[axis]
        for given, axis, trend in self._trends:
            y[:, axis] += trend(y[:, given])
        points, log_jacobian = self.chart.inverse(y)
        return points, np.where(beyond, np.inf, log_jacobian)
