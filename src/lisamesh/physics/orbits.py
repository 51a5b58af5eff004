"""The motion of the constellation, in ecliptic coordinates and seconds."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.interpolate import CubicSpline

from ..arrays import Array
from .constants import ASTRONOMICAL_UNIT, ORBITAL_RATE, SPEED_OF_LIGHT

_COS_TILT, _SIN_TILT = 0.5, np.sqrt(3) / 2


@dataclass(frozen=True)
class Orbit:
    """The nominal constellation, which defines the LISA frame, whatever the spacecraft do.

    It is a rigid triangle that cartwheels on a circle of 1 au, tilted by 60 degrees.
    """

    name: ClassVar[str]
    arm_length: float = 2.5e9  # m
    initial_position: float = 0.0  # ecliptic longitude of the centre at t = 0, rad
    initial_rotation: float = 0.0  # of the triangle in its own plane, rad

    @property
    def light_time(self) -> float:
        return self.arm_length / SPEED_OF_LIGHT

    def longitude(self, time: Any) -> Array:
        return ORBITAL_RATE * np.asarray(time) + self.initial_position

    def centre(self, time: Any) -> Array:
        """Position of the centre, shape (3, ...)."""
        angle = self.longitude(time)
        return ASTRONOMICAL_UNIT * np.array([np.cos(angle), np.sin(angle), np.zeros_like(angle)])

    def axes(self, time: Any) -> Array:
        """Rz(α) Ry(-π/3) Rz(-α), shape (3, 3, ...). Its columns are the LISA frame's axes."""
        angle = self.longitude(time)
        cos, sin = np.cos(angle), np.sin(angle)
        shear = (_COS_TILT - 1) * sin * cos
        return np.array(
            [
                [_COS_TILT * cos**2 + sin**2, shear, -_SIN_TILT * cos],
                [shear, _COS_TILT * sin**2 + cos**2, -_SIN_TILT * sin],
                [_SIN_TILT * cos, _SIN_TILT * sin, np.full_like(cos, _COS_TILT)],
            ]
        )

    def offsets(self, time: Any) -> Array:
        """Spacecraft positions about the centre, shape (spacecraft, 3, ...)."""
        angles = 2 * np.pi * np.arange(3) / 3 + self.initial_rotation
        in_plane = -self.light_time / np.sqrt(3) * np.array([np.cos(angles), np.sin(angles)])
        return np.einsum("ab...,bs->sa...", self.axes(time)[:, :2], in_plane)

    def positions(self, time: Any) -> Array:
        """Where the spacecraft really are, shape (spacecraft, 3, ...)."""
        return self.offsets(time) + self.centre(time)

    def describe(self) -> dict[str, Any]:
        return {"name": self.name} | {f.name: getattr(self, f.name) for f in fields(Orbit)}


class EqualArmOrbit(Orbit):
    name = "equal_armlength"


class KeplerianOrbit(Orbit):
    """Three ellipses, with the tilt that flexes least, π/3 + 5L / (16 au)."""

    name = "keplerian"

    def positions(self, time: Any) -> Array:
        size = self.light_time / (2 * ASTRONOMICAL_UNIT)
        tilt = np.pi / 3 + 5 / 8 * size
        inclination = np.arctan2(size * np.sin(tilt), _SIN_TILT + size * np.cos(tilt))
        eccentricity = (
            np.hypot(size * np.sin(tilt), _SIN_TILT + size * np.cos(tilt)) / _SIN_TILT - 1
        )
        nodes = 2 * np.pi * np.arange(3) / 3 + self.initial_rotation
        nodes = nodes.reshape(3, *[1] * np.ndim(time))
        anomaly = mean = self.longitude(time) - nodes
        for _ in range(5):  # each pass gains a factor of the eccentricity
            anomaly = mean + eccentricity * np.sin(anomaly)
        along = np.cos(anomaly) - eccentricity
        x, y = np.cos(inclination) * along, np.sqrt(1 - eccentricity**2) * np.sin(anomaly)
        cos, sin = np.cos(nodes), np.sin(nodes)
        turned = cos * x - sin * y, sin * x + cos * y, -np.sin(inclination) * along
        return ASTRONOMICAL_UNIT * np.stack(turned, axis=1)


@dataclass(frozen=True)
class TabulatedOrbit(Orbit):
    """A spline through `table`, of shape (spacecraft, 3, times). Beyond it, the nominal motion."""

    name = "tabulated"
    times: Array = field(default_factory=lambda: np.empty(0), compare=False)
    table: Array = field(default_factory=lambda: np.empty((3, 3, 0)), compare=False)

    @classmethod
    def through(cls, times: Array, table: Array) -> "TabulatedOrbit":
        """With the nominal constellation that is nearest."""
        (x, y, _), arms = table.mean(axis=0), table - np.roll(table, 1, axis=0)
        position = float(np.angle(np.sum((x + 1j * y) * np.exp(-1j * ORBITAL_RATE * times))))
        axes = Orbit(initial_position=position).axes(times)
        x, y, _ = np.einsum("abt,at->b", axes, table.mean(axis=0) - table[0])
        length = float(np.linalg.norm(arms, axis=1).mean()) * SPEED_OF_LIGHT
        return cls(length, position, float(np.arctan2(y, x)), times, table)

    @cached_property
    def _departures(self) -> CubicSpline:
        return CubicSpline(self.times, self.table - super().positions(self.times), axis=-1)

    def positions(self, time: Any) -> Array:
        return super().positions(time) + self._departures(np.clip(time, *self.times[[0, -1]]))


ORBITS = {kind.name: kind for kind in (EqualArmOrbit, KeplerianOrbit)}
