"""Many (2,2) waveforms, cheaply. Total mass only stretches a waveform along the frequency axis."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from ..arrays import Array, compiled
from ..physics.parameters import chirp_mass
from ..physics.unwrapping import chirps
from ..physics.waveforms import Waveform, time_to_merger

SMALLEST_RATIO, LARGEST_SPIN = 0.1, 0.99
_MASS = 1e6  # at which the table is made
_FREQUENCIES = 1e-6, 0.0385  # Hz at that mass; every ringdown is over by the second
_COARSE_STEP, _STEP = 0.06, 0.01  # in ln f


class Draws(NamedTuple):
    shapes: Array  # indices into the table
    total_masses: Array


def _leading_phase(frequencies: Array, chirp: Array) -> Array:
    return (
        -1.2 * np.pi * np.outer(chirp ** (-5 / 3), frequencies * time_to_merger(frequencies, 1.0))
    )


def spread_shapes(count: int, smallest_ratio: float) -> tuple[Array, Array]:
    """Mass ratios and pairs of spins, densest at the edges."""
    roots = 1.2207440846 ** -np.arange(1.0, 4)  # their multiples fill a cube evenly
    even = np.sin(np.pi * (np.outer(np.arange(count), roots) % 1 - 0.5))
    return smallest_ratio ** ((1 + even[:, 0]) / 2), LARGEST_SPIN * even[:, 1:]


class Shapes:
    """Amplitude and phase for `count` sets of mass ratio and spins."""

    def __init__(self, waveform: Waveform, count: int) -> None:
        self.ratios, spins = spread_shapes(count, SMALLEST_RATIO)
        self.spins = spins * waveform.has_spins
        self.chirp_shares = chirp_mass(1.0, self.ratios) / (1 + self.ratios)
        self._first, last = np.log(_FREQUENCIES)
        coarse = np.arange(self._first, last + _COARSE_STEP / 2, _COARSE_STEP)
        intrinsic = self.intrinsic(Draws(np.arange(count), np.full(count, _MASS)))
        amplitude, phase, _ = (part[:, 0] for part in chirps(waveform, intrinsic, np.exp(coarse)))
        phase -= _leading_phase(np.exp(coarse), _MASS * self.chirp_shares)
        amplitude = amplitude / amplitude[:, :1]
        fine = np.arange(self._first, coarse[-1], _STEP)
        table = CubicSpline(coarse, amplitude + 1j * phase, axis=1)(fine)
        self._table = np.ascontiguousarray(table)
        self._table[:, -2:] = 1j * self._table[:, -2:].imag

    def draw(self, chirps: tuple[float, float], count: int, rng: np.random.Generator) -> Draws:
        shapes = rng.integers(len(self.ratios), size=count)
        chirp = chirps[0] * (chirps[1] / chirps[0]) ** rng.random(count)
        return Draws(shapes, chirp / self.chirp_shares[shapes])

    def intrinsic(self, draws: Draws) -> Array:
        ratios = self.ratios[draws.shapes]
        primary = draws.total_masses / (1 + ratios)
        return np.column_stack([primary, primary * ratios, self.spins[draws.shapes]])

    def __call__(self, draws: Draws, frequencies: Array) -> tuple[Array, Array]:
        """Amplitude, in any unit, and phase [rad], each of shape (draws, frequencies)."""
        places = (np.log(frequencies) - self._first) / _STEP
        shifts = np.log(draws.total_masses / _MASS) / _STEP
        amplitude, phase = np.empty((2, len(shifts), len(places)))
        _look_up(self._table, draws.shapes, shifts, places, amplitude, phase)
        phase += _leading_phase(frequencies, self.chirp_masses(draws))
        return amplitude, phase

    def chirp_masses(self, draws: Draws) -> Array:
        return draws.total_masses * self.chirp_shares[draws.shapes]


@cache
def shapes_of(waveform: Waveform, lightest: float) -> Shapes:
    """Enough of them for a bank that goes down to this total mass."""
    return Shapes(waveform, int(400 * 1e5 / lightest))


@compiled
def _look_up(
    table: Array, rows: Array, shifts: Array, places: Array, amplitude: Array, phase: Array
) -> None:
    for i in range(len(rows)):
        for j in range(len(places)):
            place = min(max(shifts[i] + places[j], 0.0), table.shape[1] - 1.001)
            low, high = table[rows[i], int(place)], table[rows[i], int(place) + 1]
            value = low + (place - int(place)) * (high - low)
            amplitude[i, j], phase[i, j] = value.real, value.imag
