"""The barycentric and LISA frames, the table of all columns, and the eight sky modes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import InputError
from .orbits import Orbit
from .parameters import Source, chirp_mass, mass_ratio_from, primary_mass

BARYCENTRIC_ANGLES = ("ecliptic_longitude", "ecliptic_latitude", "psi")
LISA_ANGLES = ("lisa_longitude", "lisa_latitude", "lisa_psi")
COLUMNS = (*Source._fields, "chirp_mass", "mass_ratio", "lisa_time", *LISA_ANGLES)

# (reflection in LISA's plane, quarter turns about its normal)
SKY_MODES = tuple((reflection, turns) for reflection in (1, -1) for turns in range(4))


class Orientation(NamedTuple):
    """Where a source is and how its wave is polarised, in either frame, in radians."""

    longitude: Any
    latitude: Any
    psi: Any


def direction(longitude: Any, latitude: Any) -> Array:
    """Unit vector towards the source, shape (3, ...). The wave travels the opposite way."""
    cos = np.cos(latitude)
    return np.array([cos * np.cos(longitude), cos * np.sin(longitude), np.sin(latitude)])


def _rotated(angles: Orientation, rotation: Array) -> Orientation:
    cos_lon, cos_lat, cos_psi = (np.cos(angle) for angle in angles)
    sin_lon, sin_lat, sin_psi = (np.sin(angle) for angle in angles)
    towards = (cos_lat * cos_lon, cos_lat * sin_lon, sin_lat)
    axis = (
        cos_psi * sin_lon - sin_psi * sin_lat * cos_lon,
        -cos_psi * cos_lon - sin_psi * sin_lat * sin_lon,
        sin_psi * cos_lat,
    )
    (x, y, z), (px, py, pz) = (
        [row[0] * v[0] + row[1] * v[1] + row[2] * v[2] for row in rotation] for v in (towards, axis)
    )
    longitude, radius = np.arctan2(y, x), np.sqrt(x * x + y * y)
    # From the longitude, not from x / radius, so that the poles need no special case.
    cos_lon, sin_lon = np.cos(longitude), np.sin(longitude)
    psi = np.arctan2(radius * pz - z * (cos_lon * px + sin_lon * py), sin_lon * px - cos_lon * py)
    return Orientation(longitude % (2 * np.pi), np.arctan2(z, radius), psi % np.pi)


def to_lisa(angles: Orientation, coalescence_time: Any, orbit: Orbit) -> Orientation:
    return _rotated(angles, orbit.axes(coalescence_time).swapaxes(0, 1))


def to_barycentre(angles: Orientation, coalescence_time: Any, orbit: Orbit) -> Orientation:
    return _rotated(angles, orbit.axes(coalescence_time))


def lisa_time(source: Source, orbit: Orbit) -> Any:
    """When the merger reaches the centre of the constellation: t + k·R(t) / c."""
    towards = direction(source.ecliptic_longitude, source.ecliptic_latitude)
    centre = orbit.centre(source.coalescence_time)
    return source.coalescence_time - sum(a * b for a, b in zip(towards, centre, strict=True))


def _coalescence_time(arrival: Any, towards: Array, in_lisa: bool, orbit: Orbit) -> Any:
    time = arrival
    for _ in range(3):  # each pass gains a factor c / v = 10,000
        x, y, _ = centre = orbit.centre(time)
        if in_lisa:  # there the Sun stays 30 degrees above the plane
            centre = np.array([x / 2, y / 2, -np.sqrt(0.75 * (x * x + y * y))])
        time = arrival + sum(a * b for a, b in zip(towards, centre, strict=True))
    return time


def source_from_columns(columns: Mapping[str, Any], orbit: Orbit) -> Source:
    """The source that these columns describe. The fields of `Source` win over the others."""
    known = dict(columns)
    if "mass_1" not in known or "mass_2" not in known:
        scales = [name for name in ("mass_1", "mass_2", "chirp_mass") if name in known]
        if len(scales) + ("mass_ratio" in known) < 2:
            raise InputError("Give two of mass_1, mass_2, chirp_mass and mass_ratio for a source.")
        ratio = known["mass_ratio"] if "mass_ratio" in known else mass_ratio_from(known)
        mass_1 = primary_mass(scales[0], known[scales[0]], ratio)
        known = {"mass_1": mass_1, "mass_2": mass_1 * ratio} | known
    try:
        in_lisa = "lisa_longitude" in known and not known.keys() & set(BARYCENTRIC_ANGLES)
        angles = Orientation(*(known[n] for n in (LISA_ANGLES if in_lisa else BARYCENTRIC_ANGLES)))
        if "coalescence_time" not in known and "lisa_time" in known:
            towards = direction(angles.longitude, angles.latitude)
            time = _coalescence_time(known["lisa_time"], towards, in_lisa, orbit)
            known["coalescence_time"] = time
        if in_lisa:
            angles = to_barycentre(angles, known["coalescence_time"], orbit)
            known.update(zip(BARYCENTRIC_ANGLES, angles, strict=True))
        return Source.of(known)
    except KeyError as missing:
        raise InputError(
            f"A source's {missing.args[0]} is missing. Give it, with sky and psi in one frame."
        ) from None


def all_columns(source: Source, orbit: Orbit) -> dict[str, Any]:
    """Every column of `COLUMNS`."""
    angles = Orientation(source.ecliptic_longitude, source.ecliptic_latitude, source.psi)
    derived = (
        chirp_mass(source.mass_1, source.mass_2),
        source.mass_2 / source.mass_1,
        lisa_time(source, orbit),
        *to_lisa(angles, source.coalescence_time, orbit),
    )
    return dict(zip(COLUMNS, (*source, *derived), strict=True))


def sky_mode_image(
    angles: Orientation, iota: Any, reflection: Any, turns: Any
) -> tuple[Orientation, Any]:
    """LISA-frame angles and inclination that a frozen, point-like LISA cannot tell from these."""
    turn = turns * np.pi / 2
    image = Orientation(
        (angles.longitude + turn) % (2 * np.pi),
        reflection * angles.latitude,
        (reflection * angles.psi + turn) % np.pi,
    )
    return image, np.where(reflection < 0, np.pi - iota, iota)


def sky_mode_index(longitude: Any, latitude: Any, home: Orientation) -> Array:
    """Index into `SKY_MODES` of the octant, about `home`, that holds each LISA-frame direction."""
    turns = np.round((longitude - home.longitude) / (np.pi / 2)).astype(int) % 4
    return turns + 4 * ((latitude < 0) != (home.latitude < 0))
