"""The instrument: its orbit, and the delays that combine six links into A, E and T."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from .orbits import EqualArmOrbit

CHANNELS = "AET"
XYZ_TO_AET = np.array([[-1, 0, 1], [1, -2, 1], [1, 1, 1]]) / np.sqrt([[2], [6], [3]])

# Arm a joins spacecraft a and a + 1, counted from zero. Its two links, (receiver, sender):
LINKS = tuple(link for a in range(3) for link in ((a, (a + 1) % 3), ((a + 1) % 3, a)))


@dataclass(frozen=True)
class Detector:
    orbit: EqualArmOrbit = field(default_factory=EqualArmOrbit)
    tdi_generation: int = 1

    def common_factor(self, frequencies: Array) -> Array:
        """The part of the response that all links and channels share. It holds the TDI nulls.

        With x = πfL and D = exp(-2ix) it is -ix exp(-ix) (1 - D²), times (1 - D⁴) for TDI 2.
        """
        x = np.pi * frequencies * self.orbit.light_time
        half_delay = np.exp(-1j * x)
        round_trip = (half_delay**2) ** 2
        factor = -1j * x * half_delay * (1 - round_trip)
        return factor * (1 - round_trip**2) if self.tdi_generation == 2 else factor

    def link_factors(self, frequencies: Array) -> Array:
        """What multiplies each link besides the common factor; shape (channel, link, frequency).

        X = η13 + D η31 - η12 - D η21, and Y and Z follow from 1 → 2 → 3 → 1.
        """
        prompt, delayed = np.zeros((2, 3, len(LINKS), 1))
        for home in range(3):
            for sign, far in ((1, (home + 2) % 3), (-1, (home + 1) % 3)):
                prompt[:, LINKS.index((home, far)), 0] += sign * XYZ_TO_AET[:, home]
                delayed[:, LINKS.index((far, home)), 0] += sign * XYZ_TO_AET[:, home]
        return prompt + delayed * np.exp(-2j * np.pi * frequencies * self.orbit.light_time)
