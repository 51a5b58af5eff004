"""Spacecraft positions that a file lists, such as one of the lisaorbits package."""

from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from scipy.interpolate import CubicSpline

from ..arrays import Array
from ..errors import InputError
from ..physics.constants import ASTRONOMICAL_UNIT, DAY, SPEED_OF_LIGHT
from ..physics.orbits import TabulatedOrbit

_OBLIQUITY = np.radians(84381.406 / 3600)  # of the mean ecliptic of J2000
_MOST_TILT = np.radians(10)  # of the constellation's plane from the nominal one
_LATEST = 1e10  # s


def read_orbits(path: str) -> TabulatedOrbit:
    """Version 3 of lisaorbits' format has equatorial axes, and version 2 ecliptic ones."""
    try:
        with h5py.File(Path(path)) as file:
            version, start, step = (file.attrs[name] for name in ("version", "t0", "dt"))
            equatorial, listed = int(str(version).partition(".")[0]) >= 3, file["tcb/x"]
            sampling = float(start), float(step), len(listed)
            return tabulated_orbit(listed.__getitem__, *sampling, equatorial, path)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise InputError(
            f"{path} is not a file of lisaorbits 2 or 3. Give one, or set detector.orbit to "
            "equal_armlength or keplerian."
        ) from error


def tabulated_orbit(
    positions: Callable[[Array], Array],
    start: float,
    step: float,
    size: int,
    equatorial: bool,
    name: str,
) -> TabulatedOrbit:
    """`positions` gives the rows asked for, in metres, with shape (rows, spacecraft, 3)."""
    if not (size >= 4 and step > 0 and abs(start) + step * size < _LATEST):
        raise InputError(f"{name} needs positions at four times or more, in seconds. Mend it.")
    count = min(int(size * step / DAY) + 9, size)
    used = np.linspace(0, size - 1, count).round().astype(int)
    times, rows = start + step * used, positions(used).transpose(1, 2, 0) / SPEED_OF_LIGHT
    if rows.shape[:2] != (3, 3) or not np.all(np.abs(rows) < 2 * ASTRONOMICAL_UNIT):
        raise InputError(f"{name} needs three spacecraft's positions, in metres. Mend it.")
    # As in a time series, the last row stands for the step that follows it.
    end = times[-1] + min(step, DAY)
    times, rows = np.append(times, end), np.dstack([rows, CubicSpline(times, rows, axis=2)(end)])
    if equatorial:
        cos, sin = np.cos(_OBLIQUITY), np.sin(_OBLIQUITY)
        rows = np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]]) @ rows
    orbit = TabulatedOrbit.through(times, rows)
    normal = np.cross(rows[1] - rows[0], rows[2] - rows[0], axis=0)
    along = np.sum(normal * orbit.axes(orbit.times)[:, 2], axis=0)
    if not np.all(np.abs(along) > np.cos(_MOST_TILT) * np.linalg.norm(normal, axis=0)):
        raise InputError(
            f"The constellation in {name} is over 10 degrees from LISA's usual attitude, which the "
            "search and the sky modes rely on. Give other orbits."
        )
    return orbit
