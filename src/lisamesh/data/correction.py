"""What a measured or tabulated noise spectrum adds to the analytic model."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline

from ..arrays import Array

_SEGMENTS_PER_FILTER = 2  # a notch rings for longer than the segments that resolved its line


@dataclass(frozen=True, eq=False)
class Lines:
    """A factor on the spectra at multiples of `spacing` [Hz]. Its inverse averages to one."""

    spacing: float = 1.0
    factors: Array = field(default_factory=lambda: np.ones((3, 2)))

    @property
    def memory(self) -> float:
        """Seconds for which a filter must run to take them out."""
        return _SEGMENTS_PER_FILTER / self.spacing

    @property
    def count(self) -> int:
        """Of the separate peaks in A that are over twice the mean level."""
        return int(np.sum(np.diff((self.factors[0] > 2).astype(int)) == 1))

    @cached_property
    def frequencies(self) -> Array:
        return self.spacing * np.arange(self.factors.shape[1])

    def __call__(self, frequencies: Array) -> Array:
        logs = [np.interp(frequencies, self.frequencies, row) for row in np.log(self.factors)]
        return np.exp(logs)

    def mean_weight(self, frequencies: Array) -> Array:
        """The inverse of A's factor, averaged about each of these increasing frequencies."""
        edges = np.concatenate(
            [frequencies[:1], (frequencies[1:] + frequencies[:-1]) / 2, frequencies[-1:]]
        )
        fine = np.linspace(0, self.frequencies[-1], 8 * len(self.frequencies))
        excess = np.cumsum(1 / self(fine)[0] - 1) * fine[1]
        return 1 + np.diff(np.interp(edges, fine + fine[1] / 2, excess)) / np.diff(edges)


@dataclass(frozen=True, eq=False)
class Correction:
    """Smooth factors on the spectra of A, E and T, which stay level past their ends, and lines."""

    frequencies: Array = field(default_factory=lambda: np.array([1e-5, 1.0]))
    factors: Array = field(default_factory=lambda: np.ones((3, 2)))
    lines: Lines = field(default_factory=Lines)

    @cached_property
    def _spline(self) -> CubicSpline:
        return CubicSpline(np.log(self.frequencies), np.log(self.factors), 1, "clamped")

    def __call__(self, frequencies: Array) -> Array:
        """The smooth part, shape (3, frequencies)."""
        return np.exp(self._spline(np.log(np.clip(frequencies, *self.frequencies[[0, -1]]))))


NO_CORRECTION = Correction()
