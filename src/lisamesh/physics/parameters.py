"""The eleven parameters of a source, and the mass relations between columns.

A batch of sources is an array of shape (n, 11) whose columns are the fields of `Source`.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, inlined
from ..errors import InputError
from .constants import SOLAR_MASS

MASS_RANGE = (1e2, 1e10)  # solar masses
SMALLEST_MASS_RATIO = 0.01
NEAREST_DISTANCE = 100.0  # Mpc, for what a user types: a smaller number was meant as Gpc
_CHIRP_TIME_UNIT = np.pi * 1e-4 * SOLAR_MASS  # π f₀ for a solar mass


class Source(NamedTuple):
    """A binary in the barycentric frame. Each field is a number, or a column of a batch."""

    mass_1: Any  # detector frame, solar masses
    mass_2: Any
    spin_1z: Any
    spin_2z: Any
    luminosity_distance: Any  # Mpc
    iota: Any  # rad
    psi: Any
    phase: Any
    ecliptic_longitude: Any
    ecliptic_latitude: Any
    coalescence_time: Any  # s

    @classmethod
    def of(cls, columns: Any) -> "Source":
        """From a dictionary or a structured array that has at least these fields."""
        return cls(*(columns[name] for name in cls._fields))

    @property
    def intrinsic(self) -> Array:
        """Masses and spins, shape (..., 4)."""
        return np.stack(self[:4], axis=-1)

    @property
    def batch(self) -> Array:
        """The same sources as an array of shape (n, 11)."""
        return np.stack(np.broadcast_arrays(*self), axis=-1, dtype=float).reshape(-1, len(self))


def chirp_mass(mass_1: Any, mass_2: Any) -> Any:
    """(m1 m2)^(3/5) / (m1 + m2)^(1/5)."""
    return ((mass_1 * mass_2) ** 3 / (mass_1 + mass_2)) ** 0.2


def primary_mass(name: str, value: Any, mass_ratio: Any) -> Any:
    """mass_1, given the mass ratio and one of mass_1, mass_2 and chirp_mass."""
    if name == "chirp_mass":
        return value / chirp_mass(1.0, mass_ratio)
    return value / mass_ratio if name == "mass_2" else value


def mass_ratio_from(masses: Mapping[str, Any]) -> Any:
    """Given two of mass_1, mass_2 and chirp_mass."""
    if "mass_1" in masses and "mass_2" in masses:
        return masses["mass_2"] / masses["mass_1"]
    known = "mass_1" if "mass_1" in masses else "mass_2"
    fifth_power, other = (masses["chirp_mass"] / masses[known]) ** 5, 1.0
    for _ in range(40):  # (Mc / m)⁵ = r³ / (1 + r), where r is the other mass over m
        other = np.cbrt(fifth_power * (1 + other))
    return other if known == "mass_1" else 1 / other


def to_smooth(intrinsic: Array) -> Array:
    """(ln chirp mass, ln mass ratio, spin_1z, spin_2z), in which waveforms vary gently."""
    mass_1, mass_2, spin_1, spin_2 = np.moveaxis(intrinsic, -1, 0)
    logs = np.log(chirp_mass(mass_1, mass_2)), np.log(mass_2 / mass_1)
    return np.stack([*logs, spin_1, spin_2], axis=-1)


@inlined
def smooth_point(source: Array) -> tuple[float, float, float, float]:
    """`to_smooth` of one source, for kernels."""
    mass_1, mass_2 = source[0], source[1]
    log_chirp_mass = 0.2 * math.log((mass_1 * mass_2) ** 3 / (mass_1 + mass_2))
    return log_chirp_mass, math.log(mass_2 / mass_1), source[2], source[3]


def from_smooth(smooth: Array) -> Array:
    """The inverse of `to_smooth`."""
    log_chirp_mass, log_ratio, spin_1, spin_2 = np.moveaxis(smooth, -1, 0)
    ratio = np.exp(log_ratio)
    mass_1 = primary_mass("chirp_mass", np.exp(log_chirp_mass), ratio)
    return np.stack([mass_1, mass_1 * ratio, spin_1, spin_2], axis=-1)


def to_chirp_times(smooth: Array) -> Array:
    """θ₀ = 5 (πMf₀)^(-5/3) / (128 η) and θ₃ = π (πMf₀)^(-2/3) / (4 η), at f₀ = 0.1 mHz."""
    mass_1, mass_2 = np.moveaxis(from_smooth(smooth), -1, 0)[:2]
    eta, cube = mass_1 * mass_2 / (mass_1 + mass_2) ** 2, _CHIRP_TIME_UNIT * (mass_1 + mass_2)
    return np.stack([5 / 128 * cube ** (-5 / 3) / eta, np.pi / 4 * cube ** (-2 / 3) / eta], -1)


def from_chirp_times(times: Array) -> Array:
    """The inverse, without spins. It is NaN where no binary that can be modelled has them."""
    theta_0, theta_3 = np.moveaxis(times, -1, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        cube = 5 * theta_3 / (32 * np.pi * theta_0)
        eta = np.pi / (4 * theta_3) * cube ** (-2 / 3)
        ratio = 2 / (1 + np.sqrt(1 - 4 * eta)) - 1
        ratio = np.where(ratio >= SMALLEST_MASS_RATIO, ratio, np.nan)
        logs = np.log(cube * eta**0.6 / _CHIRP_TIME_UNIT), np.log(ratio)
    return np.stack([*logs, 0 * cube, 0 * cube], axis=-1)


def require_physical(columns: Mapping[str, Any]) -> None:
    """Raise an error that gives the range if any of these columns cannot be modelled."""
    limits = {
        "mass_1": (*MASS_RANGE, " solar masses"),
        "mass_2": (*MASS_RANGE, " solar masses"),
        "chirp_mass": (*MASS_RANGE, " solar masses"),
        "mass_ratio": (SMALLEST_MASS_RATIO, 1.0, " (mass_2 / mass_1)"),
        "iota": (0.0, 3.1416, " rad"),
        **dict.fromkeys(("ecliptic_latitude", "lisa_latitude"), (-1.5708, 1.5708, " rad")),
        "spin_1z": (-1.0, 1.0, ""),
        "spin_2z": (-1.0, 1.0, ""),
        "luminosity_distance": (1e-3, 1e12, " Mpc"),
    }
    for name, column in columns.items():
        values = np.atleast_1d(column)
        if not np.isfinite(values).all():
            raise InputError(f"{name} is not finite. Give a number for every parameter.")
        low, high, unit = limits.get(name, (-np.inf, np.inf, ""))
        outside = values[(values < low) | (values > high)]
        if outside.size:
            raise InputError(f"{name} = {outside[0]:g} must be from {low:g} to {high:g}{unit}.")
    if "mass_1" in columns and "mass_2" in columns:
        ratio = np.exp(-np.max(np.abs(np.log(columns["mass_2"] / columns["mass_1"])), initial=0))
        if ratio < SMALLEST_MASS_RATIO * (1 - 1e-4):
            raise InputError(f"The mass ratio {ratio:g} must be at least {SMALLEST_MASS_RATIO:g}.")
