"""The HDF5 layout of the Radler data challenge."""

import h5py

from ..errors import InputError
from ..physics.orbits import EqualArmOrbit
from ..settings import DetectorSettings
from .columns import (
    ORBIT_UNITS,
    Contents,
    Table,
    as_doubles,
    described,
    plain,
    scalars,
    stated_detector,
)

SERIES = "H5LISA/PreProcess/TDIdata"
_ORBITS = "H5LISA/Observatory/DataSources/Orbits"
_ORBIT_KEYS = {
    "armlength": "arm_length",
    "initialposition": "initial_position",
    "initialrotation": "initial_rotation",
}


def open_radler(file: h5py.File, name: str, settings: DetectorSettings) -> Contents:
    """The series and the orbits. The truth under `GWSources` is never read."""
    series = file[SERIES]
    if not isinstance(series, h5py.Dataset) or series.shape[1:] != (4,) or series.dtype.kind != "f":
        raise InputError(f"{name} needs the four columns t, X, Y and Z in {SERIES}. Mend it.")
    table = Table(
        name,
        len(series),
        lambda rows: as_doubles(series[rows][:, 0]),
        lambda rows: as_doubles(series[rows][:, 1:].T),
    )
    stated = _stated_orbit(file[_ORBITS], name, settings) if _ORBITS in file else {}
    detector, assumptions = stated_detector(EqualArmOrbit, stated, 1, settings, name)
    if not settings.tdi_generation:
        assumptions += ("The file does not give its TDI generation. Radler's is TDI 1.",)
    return Contents(table, described("Radler", detector, assumptions=assumptions))


def _stated_orbit(group: h5py.Group, name: str, settings: DetectorSettings) -> dict[str, float]:
    values, stated = scalars(group), {}
    units = {key.lower(): plain(item.attrs.get("Units", "m")) for key, item in group.items()}
    for theirs, ours in _ORBIT_KEYS.items():
        if theirs in values and getattr(settings, ours) is None:
            try:
                stated[ours] = float(values[theirs]) * ORBIT_UNITS[units[theirs].strip().lower()]
            except (KeyError, ValueError):
                raise InputError(
                    f"{name} gives {values[theirs]} {units[theirs]} for its {ours}, which is not "
                    f"understood. Set detector.{ours}."
                ) from None
    if float(values.get("timeoffset", 0)) and settings.initial_position is None:
        raise InputError(
            f"{name} gives its orbit a TimeOffset, which is not modelled. Set "
            "detector.initial_position to the constellation's longitude at t = 0."
        )
    return stated
