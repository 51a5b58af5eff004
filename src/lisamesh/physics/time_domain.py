"""TDI in the time domain, for simulated data that owe nothing to the templates' response.

For light received at i from j along n, with the constellation where it is at time t,

    η(t) = n·[H(t - L - k·x_j) - H(t - k·x_i)]·n / [2 (1 - k·n)].
"""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline

from ..arrays import Array
from .constants import DAY
from .detector import XYZ_TO_AET, Detector
from .frames import direction
from .parameters import Source

_SAMPLES_AT_ONCE = 1 << 15
_PAIRS = tuple((home, (home + side) % 3) for home in range(3) for side in (2, 1))


def _geometry(source: Source, detector: Detector, times: Array) -> Array:
    """Each spacecraft's delay, then for each pair the factors of light coming in and going out."""
    orbit, longitude, latitude = detector.orbit, source.ecliptic_longitude, source.ecliptic_latitude
    k, u = -direction(longitude, latitude), direction(longitude - np.pi / 2, 0.0)
    v, positions = direction(longitude, latitude + np.pi / 2), orbit.offsets(times)
    cos, rows = np.cos(source.iota), list(k @ (positions + orbit.centre(times)))
    for home, far in _PAIRS:
        n = (positions[home] - positions[far]) / orbit.light_time
        pattern = (u @ n + 1j * (v @ n)) ** 2 * np.exp(-2j * source.psi)
        strain = pattern.real * (1 + cos**2) / 2 - 1j * pattern.imag * cos
        rows += [strain / np.maximum(2 - 2 * side * (k @ n), 1e-12) for side in (1, -1)]
    return np.array(rows)


def tdi_in_time(
    face_on: Callable[[Array], Array], source: Source, detector: Detector, times: Array
) -> Array:
    """A, E and T. `face_on` gives the complex (2,2) strain at 1 Mpc against the time left [s]."""
    days = np.arange(times[0] - DAY, times[-1] + 2 * DAY, DAY / 2)
    geometry = CubicSpline(days, _geometry(source, detector, days), axis=1)
    lags = (2, 4)[: detector.tdi_generation]
    length, xyz = detector.orbit.light_time, np.zeros((3, len(times)))
    scale = np.exp(-2j * source.phase) / source.luminosity_distance
    for first in range(0, np.searchsorted(times, source.coalescence_time + DAY), _SAMPLES_AT_ONCE):
        some = slice(first, first + _SAMPLES_AT_ONCE)
        delays, factors = np.split(geometry(times[some]), [3])
        left = source.coalescence_time - times[some] + delays.real
        waves = face_on(left + length * np.arange(sum(lags) + 3)[:, None, None])
        # (1 - D²), times (1 - D⁴) for TDI 2, commutes with the rest.
        for lag in lags:
            waves = waves[:-lag] - waves[lag:]
        for pair, (home, far) in enumerate(_PAIRS):
            inward = factors[2 * pair] * (waves[1, far] - waves[0, home])
            outward = factors[2 * pair + 1] * (waves[2, home] - waves[1, far])
            xyz[home, some] += (-1) ** pair * (scale * (inward + outward)).real
    return XYZ_TO_AET @ xyz
