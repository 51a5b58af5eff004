"""A waveform's harmonics as amplitudes, continuous phases and emission times."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .parameters import chirp_mass
from .waveforms import Waveform, time_to_merger

_EARLY = 0.03  # of the reference frequency


class Chirps(NamedTuple):
    """Harmonics as amplitude × exp(i phase); each has shape (sources, harmonics, frequencies)."""

    amplitude: Array
    phase: Array  # rad, continuous in frequency and in the parameters
    time: Array  # of emission, in seconds from coalescence


def chirps(waveform: Waveform, intrinsic: Array, frequencies: Array) -> Chirps:
    """Amplitude, unwrapped phase and emission time, at increasing frequencies however far apart.

    LAL gives the phase modulo 2π. The whole turns come from integrating the group delay over a
    ladder of extra frequencies. For (2,2) that starts at the reference frequency. The others are
    tied to it in the early inspiral.
    """
    whole, lags = _unwrapped(waveform, intrinsic, frequencies)
    if len(waveform.harmonics) > 1:
        # A harmonic may have either sign, so the cut goes between the two.
        turns = np.round((lags - _usual_lags(waveform)) / (2 * np.pi) - 0.25)
        whole.phase[...] -= 2 * np.pi * turns
    return whole


@cache
def _usual_lags(waveform: Waveform) -> Array:
    return _unwrapped(waveform, np.array([[1e6, 5e5, 0, 0]]), np.array([1e-3]))[1]


def _unwrapped(waveform: Waveform, intrinsic: Array, frequencies: Array) -> tuple[Chirps, Array]:
    """Also each harmonic's phase less m/2 times that of (2,2), early in the inspiral."""
    half_m = np.array([harmonic.m / 2 for harmonic in waveform.harmonics])[:, None]
    anchors = np.array([waveform.reference_frequency(row) for row in intrinsic])[:, None, None]
    ties = half_m * anchors.min() * (_EARLY if len(half_m) > 1 else 1)
    anchors = anchors * half_m
    ends = np.log([min(frequencies[0], ties.min()), max(frequencies[-1], anchors.max())])
    ladder = np.append(np.exp(np.arange(ends[0] - 0.03, ends[1] + 0.06, 0.06)), ties)
    grid = np.union1d(frequencies, ladder)
    both = np.concatenate([grid, grid * (1 + 1e-8)])
    strain, nudged = np.split(np.array([waveform(row, both) for row in intrinsic]), 2, axis=-1)
    turn = np.angle(nudged) - np.angle(strain)
    slope = (turn - 2 * np.pi * np.round(turn / (2 * np.pi))) / (1e-8 * grid)

    # The trapezium rule is good to a radian only once the leading order is taken out.
    masses = chirp_mass(intrinsic[:, 0], intrinsic[:, 1])[:, None, None]
    leading_slope = 2 * np.pi * time_to_merger(1.0, masses) * (grid / half_m) ** (-8 / 3)
    rest = (slope - leading_slope) * grid
    steps = (rest[..., 1:] + rest[..., :-1]) / 2 * np.diff(np.log(grid))
    steps -= 0.6 * np.diff(leading_slope * grid)
    phase = np.angle(strain)
    phase[..., 1:] += 2 * np.pi * np.round((steps - np.diff(phase)) / (2 * np.pi)).cumsum(axis=-1)
    above = np.searchsorted(grid, anchors)
    pair = np.concatenate([above - 1, above], axis=-1)
    gaps, slopes = anchors - grid[pair], np.take_along_axis(slope, pair, axis=-1)
    at_anchor = np.take_along_axis(phase, pair, axis=-1) + gaps * slopes / 2
    at_anchor = np.sum(at_anchor * np.abs(gaps[..., ::-1]), -1, keepdims=True) / np.diff(grid[pair])
    phase -= 2 * np.pi * np.round(at_anchor / (2 * np.pi))

    wanted = np.searchsorted(grid, frequencies)
    tied = np.take_along_axis(phase, np.searchsorted(grid, ties)[None], axis=-1)
    parts = np.abs(strain[..., wanted]), phase[..., wanted], slope[..., wanted] / -2 / np.pi
    return Chirps(*parts), tied - half_m * tied[:, :1]
