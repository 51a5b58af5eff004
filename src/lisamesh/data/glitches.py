"""Glitches: their shapes, and how they are masked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..physics.detector import LINKS
from .record import TdiRecord

KINDS = ("test_mass", "readout")
LINK_NAMES = tuple(10 * receiver + sender + 11 for receiver, sender in LINKS)


def kick(frequencies: Array, width: float) -> Array:
    """The spectrum of the velocity from an acceleration ∝ t exp(-t / width) that starts at 0."""
    s = 2j * np.pi * frequencies
    return 1 / (s * (1 + s * width) ** 2)


def wave_packet(frequencies: Array, width: float, centre: float) -> Array:
    """The spectrum of exp(-t² / 2 width²) exp(2πi centre t), scaled to a peak of one."""
    return np.exp(-2 * (np.pi * width * (frequencies - centre)) ** 2)


def samples_of(record: TdiRecord, start: float, end: float) -> slice:
    """Those from `start` up to, but without, `end`."""
    places = np.ceil((np.array([start, end]) - record.start) / record.step - 1e-3)
    return slice(*np.clip(places, 0, record.size).astype(int).tolist())


def without_glitches(record: TdiRecord, glitches: Sequence[Mapping[str, Any]]) -> TdiRecord:
    """With a gap from each catalogue entry's `start` to its `end`, as the analysis saw it."""
    channels = record.channels.copy() if glitches else record.channels
    for glitch in glitches:
        channels[:, samples_of(record, glitch["start"], glitch["end"])] = np.nan
    return replace(record, channels=channels)
