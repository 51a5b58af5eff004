"""The L1 files of the Mojito data challenge. Each holds one part of the data, and they add."""

from collections.abc import Mapping
from typing import NamedTuple

import h5py
import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..physics.detector import Detector
from ..physics.orbits import EqualArmOrbit, TabulatedOrbit
from ..settings import DetectorSettings
from .columns import (
    Contents,
    Table,
    as_doubles,
    described,
    plain,
    require_constellation,
    stated_detector,
)
from .orbit_file import tabulated_orbit
from .record import HERTZ, LASER_FREQUENCY

SERIES = "tdis"
_CHANNELS, _FLAGS = ("X2", "Y2", "Z2"), "tdi_flags"
_SAME_PLACE = 1e-3  # s


class _Sampling(NamedTuple):
    start: float
    step: float
    size: int

    @classmethod
    def of(cls, group: h5py.Group) -> "_Sampling":
        start, step, size = (plain(group["sampling"].attrs[key]) for key in ("t0", "dt", "size"))
        return cls(float(start), float(step), int(size))

    def __str__(self) -> str:
        return f"{self.size} steps of {self.step:g} s from {self.start:.15g} s"


class _Part:
    """One file's series."""

    def __init__(self, file: h5py.File, name: str) -> None:
        group = file[SERIES]
        needed = [key for key in (*_CHANNELS, "sampling") if key not in group]
        if needed := needed + ["laser_frequency"] * ("laser_frequency" not in file.attrs):
            raise InputError(f"{name} lacks Mojito's {needed[0]}. Give a whole L1 file.")
        self.laser, self.sampling = float(plain(file.attrs["laser_frequency"])), _Sampling.of(group)
        if not 0.1 < self.laser / LASER_FREQUENCY < 10:
            raise InputError(f"{name} has a laser_frequency of {self.laser:g}. Give it in Hz.")
        self.channels, self.flags = [group[key] for key in _CHANNELS], group.get(_FLAGS)
        for column in self.channels + [self.flags] * (self.flags is not None):
            if column.shape != (self.sampling.size,) or column.dtype.kind not in "fiub":
                raise InputError(
                    f"{name} has {self.sampling}, but its {column.name} does not hold that many "
                    "numbers. Give a whole L1 file."
                )

    def values(self, rows: slice) -> Array:
        read = np.array([as_doubles(channel[rows]) for channel in self.channels])
        if self.flags is not None:
            read[:, self.flags[rows] != 0] = np.nan
        return read / self.laser


def open_mojito(files: Mapping[str, h5py.File], settings: DetectorSettings) -> Contents:
    """The sum of the series, missing wherever one of them is flagged."""
    parts = {name: _Part(file, name) for name, file in files.items()}
    first, name = next(iter(parts)), " + ".join(files)
    start, step, size = sampling = parts[first].sampling
    for other, part in parts.items():
        if part.sampling != sampling:
            raise InputError(
                f"{first} has {sampling}, and {other} has {part.sampling}. "
                "Sum only files with the same sampling."
            )

    def values(rows: slice) -> Array:
        with np.errstate(invalid="ignore"):
            return sum((part.values(rows) for part in parts.values()), np.zeros((3, 1)))

    table = Table(name, size, lambda rows: start + step * np.arange(rows.start, rows.stop), values)
    if settings.orbit:
        detector, assumptions = stated_detector(EqualArmOrbit, {}, 2, settings, name)
    elif changes := settings.model_dump(exclude_none=True, exclude={"tdi_generation"}):
        raise InputError(
            f"Mojito's own orbits set detector.{min(changes)}. Remove it, or set detector.orbit."
        )
    else:
        detector, assumptions = Detector(_shared_orbit(files), settings.tdi_generation or 2), ()
        require_constellation(detector, name)
    return Contents(table, described("Mojito L1", detector, assumptions=assumptions, units=HERTZ))


def _orbit(group: h5py.Group, name: str) -> TabulatedOrbit:
    def positions(rows: Array) -> Array:
        return np.stack([as_doubles(group[f"sc_position_{n}"][rows]) for n in (1, 2, 3)], axis=1)

    return tabulated_orbit(positions, *_Sampling.of(group), equatorial=True, name=name)


def _shared_orbit(files: Mapping[str, h5py.File]) -> TabulatedOrbit:
    orbits = {name: _orbit(f["orbits"], name) for name, f in files.items() if "orbits" in f}
    if not orbits:
        raise InputError(
            f"{' + '.join(files)} holds no orbits. Add a file that does, or set detector.orbit."
        )
    first, orbit = next(iter(orbits.items()))
    for name, other in orbits.items():
        shared = other.times[(other.times >= orbit.times[0]) & (other.times <= orbit.times[-1])]
        if np.abs(other.positions(shared) - orbit.positions(shared)).max(initial=0) > _SAME_PLACE:
            raise InputError(f"{first} and {name} have different orbits, so they cannot be summed.")
    return orbit
