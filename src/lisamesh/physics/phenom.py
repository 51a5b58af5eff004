"""LALSimulation's aligned-spin Phenom models, in our conventions of time and phase."""

from abc import ABC, abstractmethod
from functools import lru_cache, partial

import lal
import lalsimulation
import numpy as np

from ..arrays import Array
from .constants import MEGAPARSEC, SOLAR_MASS
from .harmonics import QUADRUPOLE, Y22, Harmonic, Seam

Mode = tuple[int, int]

_EQUAL = 1e-6
_MEGAPARSEC_SI = 1e6 * lal.PC_SI
_NUDGES = np.array([1 - 1e-5, 1, 1 + 1e-5])
_peak_frequency = lru_cache(4096)(lalsimulation.IMRPhenomDGetPeakFreq)  # as slow as a waveform


def _sequence(*parts: Array) -> lal.REAL8Vector:
    values = np.concatenate(parts)
    sequence = lal.CreateREAL8Sequence(len(values))
    sequence.data = values
    return sequence


def _aligned(strain: Array, reference: float, frequencies: Array) -> Array:
    """With no phase or delay in (2,2) at the reference, about which the first three values lie."""
    below, at, above = strain[0, :3]
    slope = np.angle(above / below) / (reference * (_NUDGES[2] - _NUDGES[0]))
    return strain[:, 3:] * np.exp(-1j * (np.angle(at) + slope * (frequencies - reference)))


class Phenom(ABC):
    """A model with these (l, m), of which (2,2) is first. A subclass only has to call LAL."""

    last_frequency = 0.33
    has_spins = True
    seams: tuple[Seam, ...] = ()

    def __init__(self, name: str, *modes: Mode) -> None:
        self.name, self.modes = name, modes
        self.harmonics = (QUADRUPOLE, *(Harmonic.of(*mode) for mode in modes[1:]))

    def reference_frequency(self, intrinsic: Array) -> float:
        return _peak_frequency(*intrinsic.tolist())

    def __call__(self, intrinsic: Array, frequencies: Array) -> Array:
        mass_1, mass_2, spin_1, spin_2 = intrinsic.tolist()
        # At equal masses LAL gives odd harmonics no phase, and its η can round to over 1/4.
        if abs(mass_2 / mass_1 - 1) < _EQUAL:
            mass_1, mass_2 = ((mass_1 + mass_2) / 2 * (1 + side * _EQUAL) for side in (0.5, -0.5))
        binary = mass_1 * lal.MSUN_SI, mass_2 * lal.MSUN_SI, spin_1, spin_2
        return self._strain(binary, self.reference_frequency(intrinsic), frequencies)

    @abstractmethod
    def _strain(self, binary: tuple[float, ...], reference: float, frequencies: Array) -> Array:
        """H, given the masses [kg] and spins."""


class IMRPhenomD(Phenom):
    """The (2,2) harmonic, with zero phase and zero group delay at its amplitude peak."""

    last_frequency = 0.25

    def __init__(self) -> None:
        super().__init__("IMRPhenomD", (2, 2))

    def _strain(self, binary: tuple[float, ...], reference: float, frequencies: Array) -> Array:
        strain = lalsimulation.SimIMRPhenomDFrequencySequence(
            _sequence(reference * _NUDGES, frequencies), 0.0, reference, *binary, _MEGAPARSEC_SI,
            None, lalsimulation.NoNRT_V,
        ).data.data  # fmt: skip
        return _aligned(strain[None], reference, frequencies)


class IMRPhenomHM(Phenom):
    """Its (2,2) is IMRPhenomD. All harmonics get that one's shift, as in lisabeta."""

    last_frequency = 0.4

    def _strain(self, binary: tuple[float, ...], reference: float, frequencies: Array) -> Array:
        # LAL wants the frequencies in order.
        wanted, place = np.unique(np.append(reference * _NUDGES, frequencies), return_inverse=True)
        options, modes = lal.CreateDict(), lalsimulation.SimInspiralCreateModeArray()
        for mode in self.modes:
            lalsimulation.SimInspiralModeArrayActivateMode(modes, *mode)
        lalsimulation.SimInspiralWaveformParamsInsertModeArray(options, modes)
        series = lalsimulation.SimIMRPhenomHMGethlmModes(
            _sequence(wanted), *binary[:2], 0, 0, binary[2], 0, 0, binary[3], 0.0, 0.0, reference,
            options,
        )  # fmt: skip
        rows = [
            lalsimulation.SphHarmFrequencySeriesGetMode(series, ell, m).data.data * (-1) ** ell
            for ell, m in self.modes
        ]
        mass = (binary[0] + binary[1]) / lal.MSUN_SI * SOLAR_MASS
        scale = Y22 * mass**2 / MEGAPARSEC
        return scale * _aligned(np.array(rows)[:, place], reference, frequencies)


def _past_extreme_ratio(intrinsic: Array) -> Array:
    """Zero at η = 0.05, which is a mass ratio of 9 - √80."""
    return np.log(intrinsic[:, 1] / intrinsic[:, 0] / (9 - np.sqrt(80)))


def _past_total_spin(spin: float, intrinsic: Array) -> Array:
    """Zero where (m₁²χ₁ + m₂²χ₂) / (m₁² + m₂²) is this spin."""
    square = (intrinsic[:, 1] / intrinsic[:, 0]) ** 2
    return intrinsic[:, 2] - spin + square * (intrinsic[:, 3] - spin)


class IMRPhenomX(Phenom):
    """IMRPhenomXHM, whose (2,2) is IMRPhenomXAS.

    Time is LAL's own, and LAL's phiRef is π/2 - phase at IMRPhenomD's reference frequency.
    """

    def __init__(self, name: str, *modes: Mode) -> None:
        super().__init__(name, *modes)
        if len(modes) > 1:  # at these, LAL fits the higher harmonics' phases to other points
            self.seams = _past_extreme_ratio, *(partial(_past_total_spin, s) for s in (0.0, 0.8))

    def _strain(self, binary: tuple[float, ...], reference: float, frequencies: Array) -> Array:
        # LAL takes the first and last frequencies for the lowest and highest.
        ends = np.array([min(frequencies.min(), reference), max(frequencies.max(), reference)])
        sequence = _sequence(ends[:1], frequencies, ends[1:])
        rows = [
            lalsimulation.SimIMRPhenomXHMFrequencySequenceOneMode(
                sequence, *binary, ell, -m, _MEGAPARSEC_SI, np.pi / 2, reference, None
            ).data.data[1:-1]
            * (Y22 * (-1j) ** m)
            for ell, m in self.modes
        ]
        return np.array(rows)
