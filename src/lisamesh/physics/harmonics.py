"""Waveforms, as sums of harmonics.

For a source at distance d [Mpc] that coalesces at time t, with H the harmonics of a `Waveform`:

    h+(f) =      Σ H(f) plus(ι)  exp(-i m phase - 2πi f t) / d
    h×(f) = -i   Σ H(f) cross(ι) exp(-i m phase - 2πi f t) / d
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple, Protocol

import lal
import numpy as np

from ..arrays import Array

Seam = Callable[[Array], Array]  # smooth in masses and spins; where it is 0, the waveform jumps

Y22 = np.sqrt(5 / (16 * np.pi))


class Harmonic(NamedTuple):
    """`plus` and `cross` are polynomials in cos ι, lowest power first, times sin ι for odd m."""

    m: int
    plus: tuple[float, float, float, float, float]
    cross: tuple[float, float, float, float, float]

    @classmethod
    def of(cls, ell: int, m: int) -> "Harmonic":
        """From the spherical harmonics of spin -2, in units of the (2,2) one's size."""
        angles = np.linspace(0.3, 2.8, 5)
        lower, upper = (
            np.array([lal.SpinWeightedSphericalHarmonic(a, 0, -2, ell, k).real for a in angles])
            for k in (-m, m)
        )
        upper *= (-1) ** ell
        values = np.array([upper + lower, upper - lower]) / (2 * Y22 * np.sin(angles) ** (m % 2))
        fit = np.linalg.solve(np.vander(np.cos(angles), increasing=True), values.T).round(14)
        return cls(m, *map(tuple, fit.T.tolist()))


QUADRUPOLE = Harmonic(2, (0.5, 0, 0.5, 0, 0), (0, 1, 0, 0, 0))


class Waveform(Hashable, Protocol):
    """A family of aligned-spin waveforms. `intrinsic` is (mass_1, mass_2, spin_1z, spin_2z)."""

    name: str
    harmonics: tuple[Harmonic, ...]  # (2,2) first
    last_frequency: float  # times the total mass in seconds; there is no signal above it
    has_spins: bool
    seams: tuple[Seam, ...]

    def reference_frequency(self, intrinsic: Array) -> float:
        """The (2,2) frequency [Hz] at which time and phase are defined."""

    def __call__(self, intrinsic: Array, frequencies: Array) -> Array:
        """H [Mpc/Hz] of one source, shape (harmonics, frequencies)."""
