"""Glitches: their shapes, and how they are taken out of the data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import fft
from scipy.special import ndtr

from ..arrays import Array
from ..physics.constants import DAY
from ..physics.detector import LINKS
from .record import TdiRecord

KINDS = ("test_mass", "readout")
LINK_NAMES = tuple(10 * receiver + sender + 11 for receiver, sender in LINKS)
SHAPE = ("time", "width", "frequency", "cosine", "sine")  # a kick has no frequency and no sine
_WIDTHS = 30  # on each side, by which a glitch has gone
_STEP = 1e-4  # of finite differences, in units of `scales`

Glitch = Mapping[str, Any]  # a catalogue entry


def kick(frequencies: Array, width: float) -> Array:
    """The spectrum of the velocity from an acceleration ∝ t exp(-t / width) that starts at 0."""
    s = 2j * np.pi * frequencies
    return 1 / (s * (1 + s * width) ** 2)


def wave_packet(frequencies: Array, width: float, centre: float) -> Array:
    """The spectrum of exp(-t² / 2 width²) exp(2πi centre t), scaled to a peak of one."""
    return np.exp(-2 * (np.pi * width * (frequencies - centre)) ** 2)


class GlitchModel:
    """Glitches of one kind on one link, at the record's times.

    A shape has the values of `SHAPE`. Its time and width must be near those given here.
    """

    def __init__(self, record: TdiRecord, kind: str, link: int, time: float, width: float) -> None:
        self._record, self._is_kick = record, kind == "test_mass"
        half = int((_WIDTHS * width + DAY) / record.step)
        self._first = int((time - record.start) / record.step) - half
        # A kick's transform has a pole at zero frequency, which TDI cancels.
        self.frequencies = f = np.maximum(fft.rfftfreq(2 * half, record.step), 1e-12)
        transfers = record.detector.link_transfers(f, time)
        self._transfer = transfers[KINDS.index(kind), LINK_NAMES.index(link)]
        self._transfer *= ndtr(64 * (0.45 - f * record.step))  # against aliasing
        self.samples = slice(*np.clip([self._first, self._first + 2 * half], 0, record.size))

    def spectra(self, shape: Array) -> Array:
        """Of A, E and T, shape (3, frequencies)."""
        (time, width, centre, cosine, sine), f, record = shape, self.frequencies, self._record
        if self._is_kick:
            doppler = cosine * kick(f, width)
        else:
            doppler = complex(cosine, -sine) * wave_packet(f, width, centre)
            doppler += complex(cosine, sine) * wave_packet(-f, width, centre)
        delay = time - record.start - self._first * record.step
        return self._transfer * (doppler * np.exp(-2j * np.pi * f * delay))

    def part(self, shape: Array) -> Array:
        """A, E and T at `samples`. It is zero elsewhere."""
        series = fft.irfft(self.spectra(shape) / self._record.step)
        return series[:, self.samples.start - self._first :][
            :, : self.samples.stop - self.samples.start
        ]

    def __call__(self, shape: Array) -> Array:
        series = np.zeros(self._record.channels.shape)
        series[:, self.samples] = self.part(shape)
        return series

    def scales(self, shape: Array) -> Array:
        """Changes that would make it another glitch. They are zero for what its kind lacks."""
        width, size, packet = shape[1], np.hypot(*shape[3:]), not self._is_kick
        return np.array([width, width, packet / (2 * np.pi * width), size, packet * size])

    def derivatives(self, shape: Array) -> Array:
        """Along each of `scales`; shape (5, 3, samples)."""
        moves = np.diag(_STEP * self.scales(shape))
        return np.array([self(shape + move) - self(shape - move) for move in moves]) / (2 * _STEP)


def fitted_row(glitch: Glitch) -> list[float]:
    """A subtracted glitch as numbers: its kind's index, its link, and its shape."""
    return [KINDS.index(glitch["kind"]), glitch["link"], *(glitch["fit"][name] for name in SHAPE)]


def model_of(record: TdiRecord, row: Sequence[float]) -> tuple[GlitchModel, Array]:
    """The model and the shape of a `fitted_row`."""
    return GlitchModel(record, KINDS[int(row[0])], int(row[1]), row[2], row[3]), np.array(row[2:])


def samples_of(record: TdiRecord, start: float, end: float) -> slice:
    """Those from `start` up to, but without, `end`."""
    places = np.ceil((np.array([start, end]) - record.start) / record.step - 1e-3)
    return slice(*np.clip(places, 0, record.size).astype(int).tolist())


def take_out(record: TdiRecord, glitch: Glitch, sign: float = 1.0) -> None:
    """In place: subtract the entry's `fit`, or if it has none, make a gap from `start` to `end`."""
    if glitch.get("fit"):
        model, shape = model_of(record, fitted_row(glitch))
        record.channels[:, model.samples] -= sign * model.part(shape)
    else:
        record.channels[:, samples_of(record, glitch["start"], glitch["end"])] = np.nan


def without_glitches(record: TdiRecord, glitches: Sequence[Glitch]) -> TdiRecord:
    """Without these entries of a catalogue, as the analysis saw it."""
    cleaned = replace(record, channels=record.channels.copy()) if glitches else record
    for glitch in glitches:
        take_out(cleaned, glitch)
    return cleaned
