"""Waveforms, as sums of harmonics.

For a source at distance d [Mpc] that coalesces at time t, with H the harmonics of a `Waveform`:

    h+(f) =      Σ H(f) plus(ι)  exp(-i m phase - 2πi f t) / d
    h×(f) = -i   Σ H(f) cross(ι) exp(-i m phase - 2πi f t) / d
"""

from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import lal
import lalsimulation
import numpy as np

from ..arrays import Array
from ..errors import InputError
from . import tapered_inspiral
from .constants import MEGAPARSEC, SOLAR_MASS
from .parameters import Source

_EQUAL = 1e-9
_Y22 = np.sqrt(5 / (16 * np.pi))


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
        values = np.array([upper + lower, upper - lower]) / (2 * _Y22 * np.sin(angles) ** (m % 2))
        fit = np.linalg.solve(np.vander(np.cos(angles), increasing=True), values.T).round(14)
        return cls(m, *map(tuple, fit.T.tolist()))


class Waveform(Hashable, Protocol):
    """A family of aligned-spin waveforms. `intrinsic` is (mass_1, mass_2, spin_1z, spin_2z)."""

    name: str
    harmonics: tuple[Harmonic, ...]  # (2,2) first
    last_frequency: float  # times the total mass in seconds; there is no signal above it
    has_spins: bool

    def reference_frequency(self, intrinsic: Array) -> float:
        """The (2,2) frequency [Hz] at which time and phase are defined."""

    def __call__(self, intrinsic: Array, frequencies: Array) -> Array:
        """H [Mpc/Hz] of one source, shape (harmonics, frequencies)."""


_NONE = np.empty(0)
_QUADRUPOLE = Harmonic(2, (0.5, 0, 0.5, 0, 0), (0, 1, 0, 0, 0))


class IMRPhenomD:
    """The (2,2) harmonic, with zero phase and zero group delay at its amplitude peak."""

    name = "IMRPhenomD"
    harmonics: tuple[Harmonic, ...] = (_QUADRUPOLE,)
    last_frequency = 0.25
    has_spins = True

    def reference_frequency(self, intrinsic: Array) -> float:
        return lalsimulation.IMRPhenomDGetPeakFreq(*intrinsic)

    def __call__(self, intrinsic: Array, frequencies: Array) -> Array:
        mass_1, mass_2, spin_1, spin_2 = intrinsic.tolist()
        reference, step = self.reference_frequency(intrinsic), 1e-5
        sequence = lal.CreateREAL8Sequence(len(frequencies) + 3)
        sequence.data = np.concatenate(
            [(reference * (1 - step), reference, reference * (1 + step)), frequencies]
        )
        strain = lalsimulation.SimIMRPhenomDFrequencySequence(
            sequence, 0.0, reference, mass_1 * lal.MSUN_SI, mass_2 * lal.MSUN_SI, spin_1, spin_2,
            1e6 * lal.PC_SI, None, lalsimulation.NoNRT_V,
        ).data.data  # fmt: skip
        slope = np.angle(strain[2] / strain[0]) / (2 * step * reference)
        alignment = np.angle(strain[1]) + slope * (frequencies - reference)
        return (strain[3:] * np.exp(-1j * alignment))[None]


class IMRPhenomX:
    """IMRPhenomXHM, or those of its harmonics that are given. Its (2,2) alone is IMRPhenomXAS.

    Time is LAL's own, and LAL's phiRef is π/2 - phase at IMRPhenomD's reference frequency.
    """

    last_frequency = 0.33
    has_spins = True

    def __init__(self, name: str, *modes: tuple[int, int]) -> None:
        self.name, self._modes = name, modes
        self.harmonics = tuple(Harmonic.of(*mode) for mode in modes)

    def reference_frequency(self, intrinsic: Array) -> float:
        return lalsimulation.IMRPhenomDGetPeakFreq(*intrinsic)

    def __call__(self, intrinsic: Array, frequencies: Array) -> Array:
        mass_1, mass_2, spin_1, spin_2 = intrinsic.tolist()
        if abs(mass_2 / mass_1 - 1) < _EQUAL:  # where LAL gives odd harmonics no phase
            mass_2 = mass_1 * (1 - _EQUAL)
        # LAL takes the first and last frequencies for the lowest and highest.
        sequence = lal.CreateREAL8Sequence(len(frequencies) + 2)
        reference = self.reference_frequency(intrinsic)
        ends = min(frequencies.min(), reference), max(frequencies.max(), reference)
        sequence.data = np.concatenate([ends[:1], frequencies, ends[1:]])
        rows = [
            lalsimulation.SimIMRPhenomXHMFrequencySequenceOneMode(
                sequence, mass_1 * lal.MSUN_SI, mass_2 * lal.MSUN_SI, spin_1, spin_2, ell, -m,
                1e6 * lal.PC_SI, np.pi / 2, reference, None,
            ).data.data[1:-1] * (_Y22 * (-1j) ** m)
            for ell, m in self._modes
        ]  # fmt: skip
        return np.array(rows)


class MLDC2PN:
    """The tapered 2PN inspiral, with zero phase at Mf = 0.01. Its time is the t_c of its law."""

    name = "MLDC2PN"
    harmonics: tuple[Harmonic, ...] = (_QUADRUPOLE,)
    last_frequency = tapered_inspiral.LAST_FREQUENCY
    has_spins = False

    @staticmethod
    def _parts(intrinsic: Array, frequencies: Array = _NONE) -> tuple[float, float, float, Array]:
        """The total mass [s], η, the law's phase at the reference frequency, and H."""
        mass_1, mass_2 = intrinsic[:2].tolist()
        mass, eta = (mass_1 + mass_2) * SOLAR_MASS, mass_1 * mass_2 / (mass_1 + mass_2) ** 2
        scaled = np.concatenate([(tapered_inspiral.REFERENCE,), mass * frequencies])
        amplitude, phase = tapered_inspiral.spectrum(scaled, eta)
        strain = mass**2 / MEGAPARSEC * amplitude[1:] * np.exp(1j * (phase[1:] - phase[0]))
        return mass, eta, phase[0], strain

    def reference_frequency(self, intrinsic: Array) -> float:
        return tapered_inspiral.REFERENCE / ((intrinsic[0] + intrinsic[1]) * SOLAR_MASS)

    def __call__(self, intrinsic: Array, frequencies: Array) -> Array:
        return self._parts(intrinsic, frequencies)[3][None]

    def in_time(self, intrinsic: Array, step: float, time_left: Array) -> Array:
        """The complex strain at 1 Mpc whose real part has H for its Fourier transform.

        Its end is smoothed over a sampling `step` [s], or it would alias.
        """
        mass, eta, zero, _ = self._parts(intrinsic)
        strain = tapered_inspiral.strain_in_time(time_left / mass, eta, step / mass)
        return mass / MEGAPARSEC * np.exp(-1j * zero) * strain

    def from_key(self, key: Source) -> Source:
        """From a challenge's key, which has π - ι, -ψ, and the orbit's phase at t = 0."""
        mass, eta, zero, _ = self._parts(key.intrinsic)
        omega = tapered_inspiral.orbital_frequency(key.coalescence_time / mass, eta)
        phase = tapered_inspiral.orbital_phase(omega, eta) - key.phase - zero / 2
        return key._replace(iota=np.pi - key.iota, psi=-key.psi % np.pi, phase=phase % (2 * np.pi))


_FAMILIES: tuple[Waveform, ...] = (
    IMRPhenomD(),
    IMRPhenomX("IMRPhenomXAS", (2, 2)),
    IMRPhenomX("IMRPhenomXHM", (2, 2), (2, 1), (3, 3), (3, 2), (4, 4)),
    MLDC2PN(),
)
WAVEFORMS = {family.name.lower(): family for family in _FAMILIES}


def waveform_named(name: str) -> Waveform:
    if name.lower() not in WAVEFORMS:
        names = ", ".join(waveform.name for waveform in WAVEFORMS.values())
        raise InputError(f"There is no waveform {name!r}. Choose from: {names}.")
    return WAVEFORMS[name.lower()]


def dominant(waveform: Waveform) -> Waveform:
    """The family's (2,2) harmonic alone."""
    return waveform if len(waveform.harmonics) == 1 else waveform_named("IMRPhenomXAS")


def fastest(waveform: Waveform) -> float:
    """Its highest harmonic's frequency over that of (2,2) at the same time."""
    return max(harmonic.m for harmonic in waveform.harmonics) / 2


def time_to_merger(frequency: Any, chirp: Any) -> Any:
    """(5/256) Mc^(-5/3) (π f)^(-8/3) [s], at leading order, for a (2,2) frequency in Hz."""
    return 5 / 256 * (chirp * SOLAR_MASS) ** (-5 / 3) * (np.pi * frequency) ** (-8 / 3)


def frequency_at(time_left: Any, chirp: Any) -> Any:
    """The inverse of `time_to_merger`."""
    return (time_to_merger(1.0, chirp) / time_left) ** (3 / 8)
