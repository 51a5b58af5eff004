"""The TDI record: evenly sampled A, E and T, and what is known of the instrument."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..physics.detector import Detector
from ..physics.noise import Noise
from ..physics.parameters import Source
from ..physics.signal import Grid, SignalModel
from ..physics.waveforms import Waveform

FRACTIONAL, HERTZ = "fractional frequency", "Hz"
LASER_FREQUENCY = 2.816e14  # Hz, nominal


@dataclass(frozen=True)
class TdiRecord:
    channels: Array  # A, E, T in fractional frequency, shape (3, samples); NaN where missing
    start: float  # s, on the clock that sets the orbital phase
    step: float  # s
    detector: Detector = field(default_factory=Detector)
    noise: Noise = field(default_factory=Noise)
    pass_band: float = np.inf  # Hz; the data were low-pass filtered above it
    assumptions: tuple[str, ...] = ()  # sentences on what the file did not say
    defaults: Mapping[str, Any] = field(default_factory=dict)  # settings that its challenge needs
    format: str = "simulation"
    units: str = FRACTIONAL  # as the file declares them; `channels` has been converted

    @property
    def size(self) -> int:
        return self.channels.shape[1]

    @property
    def end(self) -> float:
        return self.start + self.size * self.step

    @property
    def missing(self) -> Array:
        return np.flatnonzero(np.isnan(self.channels[0]))

    def signal_of(self, source: Source, waveform: Waveform) -> Array:
        """A source's A, E and T at the record's times."""
        time = source.coalescence_time
        grid = Grid.for_source(self.start, self.step, self.size, source.intrinsic, time)
        return SignalModel(waveform, self.detector).series(source, grid)

    def between(self, start: float, end: float) -> "TdiRecord":
        """The samples from `start` to `end`, as far as there are any."""
        first, last = np.clip((np.array([start, end]) - self.start) / self.step, 0, self.size)
        channels = self.channels[:, int(first) : int(last)]
        return replace(self, channels=channels, start=self.start + int(first) * self.step)
