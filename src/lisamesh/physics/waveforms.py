"""The waveform families by name, and the leading-order chirp."""

import re
from functools import cache
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError
from . import tapered_inspiral
from .constants import MEGAPARSEC, SOLAR_MASS
from .harmonics import QUADRUPOLE, Harmonic, Seam, Waveform
from .parameters import Source
from .phenom import IMRPhenomD, IMRPhenomHM, IMRPhenomX, Mode, Phenom

_NONE = np.empty(0)


class MLDC2PN:
    """The tapered 2PN inspiral, with zero phase at Mf = 0.01. Its time is the t_c of its law."""

    name = "MLDC2PN"
    harmonics: tuple[Harmonic, ...] = (QUADRUPOLE,)
    last_frequency = tapered_inspiral.LAST_FREQUENCY
    has_spins = False
    seams: tuple[Seam, ...] = ()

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


_X_MODES = (2, 2), (2, 1), (3, 3), (3, 2), (4, 4)
_FAMILIES: tuple[Waveform, ...] = (
    IMRPhenomD(),
    IMRPhenomHM("IMRPhenomHM", *_X_MODES, (4, 3)),
    IMRPhenomX("IMRPhenomXAS", (2, 2)),
    IMRPhenomX("IMRPhenomXHM", *_X_MODES),
    MLDC2PN(),
)
WAVEFORMS = {family.name.lower(): family for family in _FAMILIES}
_DOMINANT: dict[type, str] = {IMRPhenomHM: "IMRPhenomD", IMRPhenomX: "IMRPhenomXAS"}


def waveform_named(name: str) -> Waveform:
    """A family, or some of its harmonics, as in "IMRPhenomXHM:22,33"."""
    stem, colon, listed = name.partition(":")
    if not (family := WAVEFORMS.get(stem.strip().lower())):
        names = ", ".join(waveform.name for waveform in WAVEFORMS.values())
        raise InputError(f"There is no waveform {stem!r}. Choose from: {names}.")
    if not colon:
        return family
    known = {f"{ell}{m}": (ell, m) for ell, m in getattr(family, "modes", [(2, 2)])}
    chosen = set(re.split(r"[\s,;+]+", listed.strip()))
    if "22" not in chosen or not chosen <= known.keys():
        raise InputError(
            f"{family.name} has the harmonics {','.join(known)}. List 22 and any of the others, "
            f"not {listed!r}."
        )
    if len(chosen) in (1, len(known)):
        return dominant(family) if len(chosen) == 1 else family
    return _with_modes(family, tuple(mode for label, mode in known.items() if label in chosen))


@cache
def _with_modes(family: Phenom, modes: tuple[Mode, ...]) -> Waveform:
    return type(family)(f"{family.name}:" + ",".join(f"{ell}{m}" for ell, m in modes), *modes)


def dominant(waveform: Waveform) -> Waveform:
    """The family's (2,2) harmonic alone."""
    return waveform if len(waveform.harmonics) == 1 else waveform_named(_DOMINANT[type(waveform)])


def fastest(waveform: Waveform) -> float:
    """Its highest harmonic's frequency over that of (2,2) at the same time."""
    return max(harmonic.m for harmonic in waveform.harmonics) / 2


def time_to_merger(frequency: Any, chirp: Any) -> Any:
    """(5/256) Mc^(-5/3) (π f)^(-8/3) [s], at leading order, for a (2,2) frequency in Hz."""
    return 5 / 256 * (chirp * SOLAR_MASS) ** (-5 / 3) * (np.pi * frequency) ** (-8 / 3)


def frequency_at(time_left: Any, chirp: Any) -> Any:
    """The inverse of `time_to_merger`."""
    return (time_to_merger(1.0, chirp) / time_left) ** (3 / 8)
