"""The change of arrival time and phase that best mimics a change in a waveform's phase."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array


class Shift(NamedTuple):
    """phases(f) = phase - 2π (f - mean frequency) delay + rest(f)."""

    delay: Array  # s
    phase: Array  # rad
    rest: Array


def best_shift(phases: Array, frequencies: Array, density: Array) -> Shift:
    """For each row of phases, the least rest. `density` is each frequency's share of the SNR²."""
    offsets = frequencies - density @ frequencies
    phase, slope = phases @ density, phases @ (density * offsets) / (density @ offsets**2)
    return Shift(slope / (-2 * np.pi), phase, phases - phase[:, None] - np.outer(slope, offsets))
