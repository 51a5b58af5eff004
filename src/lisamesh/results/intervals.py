"""Credible intervals of every column, and how they are written."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .derived import DERIVED_UNITS
from .summary import UNITS, unbroken

ALL_UNITS = UNITS | DERIVED_UNITS


class Interval(NamedTuple):
    """The median and the central 90%."""

    median: float
    low: float
    high: float
    truth: float | None = None  # on the same side of an angle's seam
    rank: float | None = None  # the share of the samples that is below the truth

    @property
    def fixed(self) -> bool:
        return self.high - self.low <= 1e-13 * abs(self.median)

    def text(self, value: float, sign: str = "-") -> str:
        """With the digits that two figures of the interval's width need."""
        if self.fixed:
            return f"{value:.10g}"
        digits = int(min(1 - np.floor(np.log10((self.high - self.low) / 2)), 12))
        return f"{round(value, digits) + 0.0:{sign},.{max(digits, 0)}f}".replace("-", "−")


def in_one_piece(values: Array, name: str, truth: float | None) -> tuple[Array, float | None]:
    """An angle's samples, and its true value, with the seam moved away from their peak."""
    name = "ecliptic_longitude" if name == "ra" else name  # which has the same period
    both = np.append(values, [] if truth is None else truth)
    both = unbroken(both.view([(name, float)]), name)
    return both[: len(values)], None if truth is None else float(both[-1])


def interval_of(values: Array, name: str, truth: float | None = None) -> Interval:
    values, truth = in_one_piece(values, name, truth)
    median, low, high = np.quantile(values, [0.5, 0.05, 0.95]).tolist()
    rank = None if truth is None else float(np.mean(values < truth))
    return Interval(median, low, high, truth, rank)
