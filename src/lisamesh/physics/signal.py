"""A source's A, E and T on a full frequency grid, and as a time series."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline
from scipy.special import ndtr

from ..arrays import Array
from ..errors import InputError
from .constants import DAY, HOUR, SOLAR_MASS
from .detector import Detector
from .frames import lisa_time
from .parameters import Source, chirp_mass, require_physical
from .response import Response, highest_frequency
from .unwrapping import emissions
from .waveforms import Waveform, frequency_at

LATEST_MERGER = 365 * DAY  # after the data end; the buffer has to reach it
_RESPONSE_POINTS = 2048  # the response is smooth: a spline through these is good to 1e-7
_SWITCH_ON = 5.0  # standard deviations on each side of the switch


def ringdown_time(intrinsic: Array) -> float:
    """Seconds after coalescence by which the signal has gone, wherever on the sky it is."""
    return 2000 * (intrinsic[0] + intrinsic[1]) * SOLAR_MASS + HOUR


def last_frequency_seen(time_left: float, chirp: float) -> tuple[float, float]:
    """Centre and width [Hz] of a fade that removes nothing from data that end before a merger.

    It starts at the frequency that arrives `time_left` before the merger. It is wide enough that
    what it removes does not spread back in time as far as the data.
    """
    if time_left <= 1:
        return np.inf, 1.0
    frequency = frequency_at(time_left, chirp)
    width = max(np.sqrt(3 * frequency / (8 * np.pi * time_left)), 1.3 / time_left)
    return 1.1 * frequency + _SWITCH_ON * width, width


@dataclass(frozen=True)
class Grid:
    """Evenly spaced times, followed by padding, in a periodic buffer of `period` samples.

    The signal before `start` is switched on smoothly, over `lead` seconds, and wraps into the
    padding. So does any signal after the last time. Neither touches the `size` real samples.
    """

    start: float
    step: float
    size: int
    period: int
    lead: float

    @classmethod
    def for_source(
        cls, start: float, step: float, size: int, intrinsic: Array, time: float, padding: int = 0
    ) -> "Grid":
        """A grid that holds any source like this one, which merges at about `time`."""
        time_left = max(time - start, ringdown_time(intrinsic))
        frequency = frequency_at(time_left, chirp_mass(*intrinsic[:2]))
        # A switch spreads least in time when its width is 1 / sqrt(π df/dt).
        lead = 2 * _SWITCH_ON * np.sqrt(8 * time_left / (3 * np.pi * frequency))
        overhang = time + ringdown_time(intrinsic) - (start + size * step)
        padding = max(padding, int(1.2 * max(lead, overhang) / step))
        return cls(start, step, size, fft.next_fast_len(size + padding, real=True), float(lead))

    @property
    def end(self) -> float:
        return self.start + self.size * self.step

    @cached_property
    def frequencies(self) -> Array:
        return fft.rfftfreq(self.period, self.step)

    def switch(self, arrival: Array) -> Array:
        """The smooth factor, from 0 to 1, on the frequencies that arrive at these times."""
        return ndtr(_SWITCH_ON * (1 + 2 * (arrival - self.start) / self.lead))

    def to_series(self, spectra: Array, bins: slice) -> Array:
        """Time series from Fourier transforms that take `start` as their time origin."""
        full = np.zeros((*spectra.shape[:-1], self.period // 2 + 1), complex)
        full[..., bins] = spectra / self.step
        return fft.irfft(full, self.period)[..., : self.size]

    def bins(self, low: float, high: float) -> slice:
        return slice(*np.searchsorted(self.frequencies, [low, high]))


@dataclass(frozen=True)
class SignalModel:
    waveform: Waveform
    detector: Detector

    def band(self, intrinsic: Array, time: float, grid: Grid) -> tuple[float, float]:
        """The frequencies [Hz] between which a source that arrives at `time` is on the grid."""
        time_left = max(time - grid.start + grid.lead, grid.step)
        slowest = min(harmonic.m for harmonic in self.waveform.harmonics) / 2
        low = 0.7 * slowest * frequency_at(time_left, chirp_mass(*intrinsic[:2]))
        last = self.waveform.last_frequency / ((intrinsic[0] + intrinsic[1]) * SOLAR_MASS)
        return low, min(last, self.top_frequency(grid))

    def top_frequency(self, grid: Grid) -> float:
        return min(0.95 * 0.5 / grid.step, highest_frequency(self.detector))

    def gain(self, frequencies: Array, grid: Grid) -> Array:
        """The detector's common factor, rolled off above 0.8 Nyquist against aliasing."""
        roll_off = ndtr(64 * (0.92 - frequencies / self.top_frequency(grid)))
        return self.detector.common_factor(frequencies) * roll_off

    def series(self, source: Source, grid: Grid) -> Array:
        """A, E and T at the grid's times, shape (3, grid.size)."""
        require_physical(source._asdict())
        intrinsic, time = source.intrinsic, float(lisa_time(source, self.detector.orbit))
        if time > grid.end + 2 * LATEST_MERGER:
            raise InputError(
                f"coalescence_time = {time:g} s is years after the data end. Correct it."
            )
        low, high = self.band(intrinsic, time, grid)
        bins = grid.bins(low, high)
        frequencies = grid.frequencies[bins]
        if not frequencies.size or time + ringdown_time(intrinsic) < grid.start:
            return np.zeros((3, grid.size))
        if time > grid.start + grid.period * grid.step - ringdown_time(intrinsic) / 2:
            longer = Grid.for_source(grid.start, grid.step, grid.size, intrinsic, time)
            return self.series(source, longer)

        return grid.to_series(self.spectrum(source, frequencies, grid.start, grid), bins)

    def spectrum(
        self, source: Source, frequencies: Array, origin: float, grid: Grid | None = None
    ) -> Array:
        """A, E and T with this time origin, switched on and rolled off for any grid given."""
        intrinsic, time = source.intrinsic, float(lisa_time(source, self.detector.orbit))
        coarse = np.geomspace(frequencies[0], frequencies[-1] * 1.001, _RESPONSE_POINTS)
        delays = emissions(self.waveform, intrinsic[None], coarse)[1][0]
        gain = self.gain(coarse, grid) if grid else self.detector.common_factor(coarse)
        response = Response(
            self.detector, self.waveform, coarse, time, delays, gain * np.ones((3, 1))
        )
        smooth = CubicSpline(coarse, response(source.batch)[0], axis=-1)(frequencies)
        strain = self.waveform(intrinsic, frequencies)
        strain *= np.exp(-2j * np.pi * frequencies * (time - origin))
        if grid:
            strain *= grid.switch(time + CubicSpline(coarse, delays, axis=-1)(frequencies))
        return np.einsum("hcf,hf->cf", smooth, strain)
