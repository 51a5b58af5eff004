"""Emission times of a waveform's harmonics, and the continuous phase of its (2,2)."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .parameters import chirp_mass
from .waveforms import Waveform, dominant, time_to_merger

_NUDGE = 1e-8


class Chirps(NamedTuple):
    """(2,2) as amplitude × exp(i phase); each has shape (sources, 1, frequencies)."""

    amplitude: Array
    phase: Array  # rad, continuous in frequency and in the parameters
    time: Array  # of emission, in seconds from coalescence


def emissions(waveform: Waveform, intrinsic: Array, frequencies: Array) -> tuple[Array, Array]:
    """H and its group delay [s], each of shape (sources, harmonics, frequencies)."""
    both = np.concatenate([frequencies, frequencies * (1 + _NUDGE)])
    strain, nudged = np.split(np.array([waveform(row, both) for row in intrinsic]), 2, axis=-1)
    return strain, np.angle(nudged * strain.conj()) / (-2 * np.pi * _NUDGE * frequencies)


def chirps(waveform: Waveform, intrinsic: Array, frequencies: Array) -> Chirps:
    """At increasing frequencies, however far apart.

    LAL gives the phase modulo 2π. The whole turns come from integrating the group delay over a
    ladder of extra frequencies, from the reference frequency.
    """
    anchors = np.array([waveform.reference_frequency(row) for row in intrinsic])[:, None, None]
    ends = np.log([min(frequencies[0], anchors.min()), max(frequencies[-1], anchors.max())])
    grid = np.union1d(frequencies, np.exp(np.arange(ends[0] - 0.03, ends[1] + 0.06, 0.06)))
    strain, time = emissions(dominant(waveform), intrinsic, grid)
    slope = -2 * np.pi * time

    # The trapezium rule is good to a radian only once the leading order is taken out.
    masses = chirp_mass(intrinsic[:, 0], intrinsic[:, 1])[:, None, None]
    leading_slope = 2 * np.pi * time_to_merger(1.0, masses) * grid ** (-8 / 3)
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
    return Chirps(np.abs(strain[..., wanted]), phase[..., wanted], time[..., wanted])
