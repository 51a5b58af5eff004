"""The spacecraft positions in a file of the lisaorbits package."""

from pathlib import Path

import h5py
import numpy as np

from ..errors import InputError
from ..physics.constants import DAY, SPEED_OF_LIGHT
from ..physics.orbits import TabulatedOrbit

_OBLIQUITY = np.radians(84381.406 / 3600)  # of the mean ecliptic of J2000
_MOST_TILT = np.radians(10)  # of the constellation's plane from the nominal one


def read_orbits(path: str) -> TabulatedOrbit:
    """Version 3 of the format has equatorial axes, and version 2 ecliptic ones."""
    try:
        with h5py.File(Path(path)) as file:
            version, start, step = (file.attrs[name] for name in ("version", "t0", "dt"))
            stride = max(int(min(DAY / step, len(file["tcb/x"]) / 8)), 1)
            rows = file["tcb/x"][::stride].transpose(1, 2, 0) / SPEED_OF_LIGHT
            major = int(str(version).partition(".")[0])
    except (OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is not a file of lisaorbits 2 or 3. Give one, or set detector.orbit to "
            "equal_armlength or keplerian."
        ) from error
    if rows.shape[:2] != (3, 3) or rows.shape[2] < 4 or not np.isfinite(rows).all():
        raise InputError(f"{path} needs three spacecraft's positions at four times or more.")
    if major >= 3:
        cos, sin = np.cos(_OBLIQUITY), np.sin(_OBLIQUITY)
        rows = np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]]) @ rows
    orbit = TabulatedOrbit.through(start + stride * step * np.arange(rows.shape[2]), rows)
    normal = np.cross(rows[1] - rows[0], rows[2] - rows[0], axis=0)
    along = np.sum(normal * orbit.axes(orbit.times)[:, 2], axis=0) / np.linalg.norm(normal, axis=0)
    if not np.all(np.abs(along) > np.cos(_MOST_TILT)):
        raise InputError(
            f"The constellation in {path} is over 10 degrees from LISA's usual attitude, which the "
            "search and the sky modes rely on. Give other orbits."
        )
    return orbit
