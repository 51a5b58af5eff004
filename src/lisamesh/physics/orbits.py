"""The motion of the constellation, in ecliptic coordinates and seconds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from .constants import ASTRONOMICAL_UNIT, ORBITAL_RATE, SPEED_OF_LIGHT

_COS_TILT, _SIN_TILT = 0.5, np.sqrt(3) / 2


@dataclass(frozen=True)
class EqualArmOrbit:
    """A rigid triangle that cartwheels on a circle of 1 au, tilted by 60 degrees."""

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
