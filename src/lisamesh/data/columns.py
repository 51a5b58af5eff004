"""What every format's reader gives, and the parts that they share."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import h5py
import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..physics.constants import SPEED_OF_LIGHT
from ..physics.detector import XYZ_TO_AET, Detector
from ..physics.orbits import ORBITS, Orbit, TabulatedOrbit
from ..settings import DetectorSettings
from .instrument import configured_detector
from .record import TdiRecord

# To metres and radians. An arm may be given as a light time.
ORBIT_UNITS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), SPEED_OF_LIGHT),
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres", "rad", "radian", "radians"), 1.0),
    **dict.fromkeys(("deg", "degree", "degrees"), np.pi / 180),
    "km": 1e3,
}


class Table(NamedTuple):
    """A series that is read only in the slices of rows that are asked for."""

    name: str
    rows: int
    times: Callable[[slice], Array]
    values: Callable[[slice], Array]  # fractional frequency, shape (3, rows); NaN where flagged
    to_aet: Array = XYZ_TO_AET

    def after(self, count: int) -> "Table":
        """Without the first rows."""

        def moved(read: Callable[[slice], Array]) -> Callable[[slice], Array]:
            return lambda rows: read(slice(rows.start + count, rows.stop + count))

        rows = max(self.rows - count, 0)
        return self._replace(rows=rows, times=moved(self.times), values=moved(self.values))


class Contents(NamedTuple):
    table: Table
    record: TdiRecord  # without samples
    has_generation: bool = True  # or else the spectrum must tell


def described(layout: str, detector: Detector, **rest: Any) -> TdiRecord:
    """A record that still lacks its samples."""
    return TdiRecord(np.empty((3, 0)), 0.0, 1.0, detector, format=layout, **rest)


def as_doubles(values: Any) -> Array:
    with np.errstate(invalid="ignore"):  # a damaged number may be a signalling NaN
        return np.ma.filled(values.astype(float), np.nan)


def table_of(columns: Any, name: str) -> Table:
    """From a mapping to columns: t or time, X, Y, Z or A, E, T, and perhaps flags."""
    named: Any = {str(key).lower(): column for key, column in columns.items()}
    channels, to_aet = [named.get(key) for key in "xyz"], XYZ_TO_AET
    times = named.get("time", columns.get("t", named.get("t")))
    if any(channel is None for channel in channels):
        # Only here does letter case matter: it tells the channel T from the time.
        times = named.get("time", columns.get("t"))
        third = columns.get("T", named.get("t") if "time" in named else None)
        channels, to_aet = [named.get("a"), named.get("e"), third], np.eye(3)
    if any(column is None for column in (times, *channels)):
        raise InputError(
            f"{name} has the columns {', '.join(map(str, columns))}. "
            "Give t, X, Y and Z, or t, A, E and T."
        )
    flags = [named[key] for key in ("flags", "flag") if key in named]
    for column in (times, *channels, *flags):
        if column.dtype.kind not in "fiub" or len(column.shape) != 1 or column.shape != times.shape:
            raise InputError(f"{name} needs columns of real numbers, all of one length. Mend it.")

    def values(rows: slice) -> Array:
        read = np.array([as_doubles(channel[rows]) for channel in channels])
        for flag in flags:
            read[:, flag[rows] != 0] = np.nan
        return read

    return Table(name, times.shape[0], lambda rows: as_doubles(times[rows]), values, to_aet)


def plain(value: Any) -> Any:
    """An HDF5 scalar as a Python number or string."""
    value = np.asarray(value).item()
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def scalars(group: Any) -> dict[str, Any]:
    """A group's datasets of one value, by their names in lower case."""
    single = (item for item in group.items() if isinstance(item[1], h5py.Dataset))
    return {key.lower(): plain(item[()]) for key, item in single if item.size == 1}


def stated_detector(
    kind: type[Orbit],
    stated: Mapping[str, float],
    generation: int,
    settings: DetectorSettings,
    name: str,
) -> tuple[Detector, tuple[str, ...]]:
    """From a file's fields of `Orbit` and the user's settings. Also says what had to be assumed."""
    if generation not in (1, 2):
        raise InputError(f"{name} has TDI generation {generation}. Set detector.tdi_generation.")
    detector = configured_detector(Detector(kind(**stated), generation), settings)
    require_constellation(detector, name)
    known = {*stated, *settings.model_dump(exclude_none=True)}
    if detector.orbit.name in ORBITS and not {"initial_position", "initial_rotation"} <= known:
        return detector, ("The data do not give their orbits in full, so Sangria's were assumed.",)
    return detector, ()


def require_constellation(detector: Detector, name: str) -> None:
    orbit = detector.orbit
    if not 1e8 <= orbit.arm_length <= 1e10:
        raise InputError(f"{name} has arms of {orbit.arm_length:g} m. Set detector.arm_length.")
    for key in ("initial_position", "initial_rotation"):
        if not np.isfinite(angle := getattr(orbit, key)):
            raise InputError(f"{name} has an {key} of {angle}. Set detector.{key}.")


def require_orbit_over(record: TdiRecord) -> TdiRecord:
    orbit = record.detector.orbit
    if isinstance(orbit, TabulatedOrbit):
        first, last = orbit.times[[0, -1]]
        if record.start < first - record.step or record.end > last + record.step:
            raise InputError(
                f"The orbits run from {first:.10g} to {last:.10g} s, and the data from "
                f"{record.start:.10g} to {record.end:.10g} s. Give orbits on the data's clock, or "
                "choose a span with --from and --until."
            )
    return record
