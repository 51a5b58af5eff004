"""The instrument: its orbit, and the delays that combine six links into A, E and T."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array
from .orbits import EqualArmOrbit, Orbit

CHANNELS = "AET"
XYZ_TO_AET = np.array([[-1, 0, 1], [1, -2, 1], [1, 1, 1]]) / np.sqrt([[2], [6], [3]])
_NULL_DEPTH = 0.1

# Arm a joins spacecraft a and a + 1, counted from zero. Its two links, (receiver, sender):
LINKS = tuple(link for a in range(3) for link in ((a, (a + 1) % 3), ((a + 1) % 3, a)))


@dataclass(frozen=True)
class Detector:
    orbit: Orbit = field(default_factory=EqualArmOrbit)
    tdi_generation: int = 1

    @property
    def has_equal_arms(self) -> bool:
        return isinstance(self.orbit, EqualArmOrbit)

    def describe(self) -> dict[str, Any]:
        return {"orbit": self.orbit.describe(), "tdi_generation": self.tdi_generation}

    def common_factor(self, frequencies: Array) -> Array:
        """The part of the response that all links and channels share. It holds the TDI nulls.

        With x = πfL and D = exp(-2ix) it is -ix exp(-ix) (1 - D²), times (1 - D⁴) for TDI 2.
        Unequal arms fill the nulls in, so for them it only dips there.
        """
        x = np.pi * frequencies * self.orbit.light_time
        half_delay = np.exp(-1j * x)
        round_trip = (half_delay**2) ** 2
        if not self.has_equal_arms:
            round_trip *= 1 - _NULL_DEPTH * x**4 / (0.25**4 + x**4)
        factor = -1j * x * half_delay * (1 - round_trip)
        return factor * (1 - round_trip**2) if self.tdi_generation == 2 else factor

    def link_factors(self, frequencies: Array, lengths: Array) -> Array:
        """What multiplies each link besides the common factor; shape (channel, link, frequency).

        `lengths` [s] has shape (arm, frequency). With D for the delays along the arms,
        X = (1 - D₁₂²)(η13 + D₁₃ η31) - (1 - D₁₃²)(η12 + D₁₂ η21), times (1 - D₁₂² D₁₃²) for TDI 2.
        """
        x = np.pi * frequencies * lengths
        half_delays = np.exp(-1j * x)
        delays, factors = half_delays**2, np.zeros((3, len(LINKS), len(frequencies)), complex)
        own = -1j * x * half_delays / self.common_factor(frequencies)
        for home in range(3):
            arms = (home + 2) % 3, home
            shared = 1 - (delays[arms[0]] * delays[arms[1]]) ** 2 if self.tdi_generation == 2 else 1
            for sign, far, arm, other in ((1, arms[0], *arms), (-1, (home + 1) % 3, *arms[::-1])):
                share = sign * shared * own[arm] * (1 - delays[other] ** 2)
                if self.has_equal_arms:  # the same, without 0 / 0 at the nulls
                    share = sign
                factors[home, LINKS.index((home, far))] = share
                factors[home, LINKS.index((far, home))] = share * delays[arm]
        return np.tensordot(XYZ_TO_AET, factors, 1)

    def link_transfers(self, frequencies: Array, time: float) -> Array:
        """From a Doppler shift to A, E and T; shape (2, links, 3, frequencies).

        First for test mass ij, which enters η_ij at once and η_ji one light time later. Then for
        the readout of link ij, which enters η_ij alone. The arms are as they are at `time`.
        """
        positions = self.orbit.positions(time)
        lengths = np.linalg.norm(positions - np.roll(positions, -1, axis=0), axis=1)[:, None]
        x = (np.pi * frequencies * lengths.repeat(2, axis=0))[:, None]
        readout = self.link_factors(frequencies, lengths).swapaxes(0, 1)
        readout *= self.common_factor(frequencies) / (-1j * x * np.exp(-1j * x))
        return np.array([readout + readout[np.arange(len(LINKS)) ^ 1] * np.exp(-2j * x), readout])
