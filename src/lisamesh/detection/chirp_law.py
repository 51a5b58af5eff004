"""The 2PN law for a chirp's frequency against time, and its fit to a track."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from ..arrays import Array
from ..physics.constants import SOLAR_MASS
from ..physics.tapered_inspiral import orbital_frequency
from ..physics.waveforms import time_to_merger

_OUTLIER = 4.0  # times the typical residual
# The soft loss keeps an outlier from dragging the fit before it is known to be one.
_OPTIONS = {"loss": "soft_l1", "f_scale": 0.2, "x_scale": "jac", "ftol": 1e-6}


class Chirp(NamedTuple):
    chirp_mass: float
    symmetric_mass_ratio: float
    lisa_time: float

    def frequency(self, times: Array) -> Array:
        """Of the (2,2) harmonic [Hz], for a circular binary without spin."""
        eta = self.symmetric_mass_ratio
        mass = self.chirp_mass * SOLAR_MASS / eta**0.6
        left = np.maximum((self.lisa_time - times) / mass, 5 / eta)
        return orbital_frequency(left, eta) / (np.pi * mass)

    @property
    def mass_ratio(self) -> float:
        difference = np.sqrt(max(1 - 4 * self.symmetric_mass_ratio, 0))
        return float((1 - difference) / (1 + difference))


def leading_order(times: Array, frequencies: Array, durations: Array) -> Chirp | None:
    """f^(-8/3) falls along a straight line to the merger. None if the frequency does not rise."""
    left, origin = time_to_merger(frequencies, 1.0), times[-1]
    slope, last = np.polyfit(times - origin, left, 1, w=frequencies * durations / left)
    return Chirp((-slope) ** 0.6, 0.2, origin - last / slope) if slope < 0 < last else None


def fit_chirp(times: Array, frequencies: Array, durations: Array) -> tuple[Chirp, Array] | None:
    """By least squares, in units of each point's resolution. Also returns the residuals.

    An outlier's residual is NaN.
    """
    if len(times) < 4 or not (first := leading_order(times, frequencies, durations)):
        return None
    left = first.lisa_time - times[-1]

    def law(x: Array) -> Chirp:
        return Chirp(*map(float, (first.chirp_mass * np.exp(x[0]), x[1], times[-1] + left * x[2])))

    def residuals(x: Array, kept: Array) -> Array:
        return ((frequencies - law(x).frequency(times)) * durations)[kept]

    x, bounds = np.array([0, 0.2, 1]), ([-3, 0.05, 0.01], [3, 0.25, 100])
    kept = everything = np.ones(len(times), bool)
    for _ in range(3):
        x = least_squares(residuals, x, bounds=bounds, args=(kept,), **_OPTIONS).x
        errors = residuals(x, everything)
        near = np.abs(errors) <= _OUTLIER * max(1.5 * np.median(np.abs(errors)), 0.02)
        if np.all(near == kept):
            break
        kept = near
    return law(x), np.where(kept, errors, np.nan)
