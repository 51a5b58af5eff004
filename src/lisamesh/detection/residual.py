"""A record from which fitted sources are taken out, and can be put back. So are glitches."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.gaps import gaps_in
from ..data.glitches import take_out
from ..data.noise_estimate import NoiseEstimate
from ..data.record import TdiRecord
from ..data.stretch import time_in_band
from ..physics.parameters import Source, from_smooth
from ..physics.signal import ringdown_time
from ..physics.waveforms import Waveform
from .whitened import WhitenedData, end_seen

_FADE = 0.2  # of the time in band; a subtraction starts smoothly this much earlier


class Residual:
    def __init__(self, record: TdiRecord, noise: NoiseEstimate, waveform: Waveform) -> None:
        self.noise, self.waveform = noise, waveform
        self.record = replace(record, channels=record.channels.copy())
        self.gaps = gaps_in(record)
        self.glitches: list[dict[str, Any]] = []  # catalogue entries of what has been taken out
        self._signals: dict[Hashable, tuple[slice, Array]] = {}
        self._last: tuple[float, float, WhitenedData] | None = None  # while nothing has changed

    def subtract(self, key: Hashable, source: Source) -> None:
        """This takes the place of any earlier fit under the same key."""
        if key in self._signals:
            self.restore(key)
        record, time = self.record, source.coalescence_time
        in_band = time_in_band(source.intrinsic, self.noise.weighting, self.waveform)
        in_band = max(in_band, ringdown_time(source.intrinsic))
        rising = min(time, record.end) - (1 + _FADE) * in_band
        part = record.between(rising, time + ringdown_time(source.intrinsic))
        signal = part.signal_of(source, self.waveform) if part.size else np.empty((3, 0))
        times = part.start + part.step * np.arange(part.size)
        signal *= np.sin(np.pi / 2 * np.clip((times - rising) / (_FADE * in_band), 0, 1)) ** 2
        first = round((part.start - record.start) / record.step)
        self._signals[key] = samples, kept = (
            slice(first, first + part.size),
            signal.astype(np.float32),
        )
        self.record.channels[:, samples] -= kept
        self._last = None

    def restore(self, key: Hashable) -> None:
        samples, signal = self._signals.pop(key)
        self.record.channels[:, samples] += signal
        self._last = None

    def finish(self, key: Hashable) -> None:
        """Free its signal, which then cannot be put back."""
        del self._signals[key]

    def remove(self, glitch: dict[str, Any]) -> None:
        self.glitches.append(glitch)
        take_out(self.record, glitch)
        self.gaps, self._last = gaps_in(self.record), None

    def put_back(self, glitch: dict[str, Any]) -> None:
        """One that was subtracted. A mask cannot be undone."""
        self.glitches.remove(glitch)
        take_out(self.record, glitch, -1.0)
        self._last = None

    def last_seen(self, point: Array) -> float:
        """The time of this merger, or of the end of the data or the gap that hides it."""
        return min(float(point[4]), end_seen(self.gaps, self.record.end, point))

    def with_source(self, key: Hashable) -> TdiRecord:
        """The data less all the others, as far as this source's likelihood can reach."""
        samples, signal = self._signals[key]
        record = self.record
        margin = int(self.settling / record.step) + 1
        first = max(samples.start - margin, 0)
        channels = record.channels[:, first : samples.stop + margin].copy()
        channels[:, samples.start - first : samples.stop - first] += signal
        return replace(record, channels=channels, start=record.start + first * record.step)

    @property
    def settling(self) -> float:
        """Seconds over which N⁻¹ reaches."""
        return self.noise.weighting.filter_length(self.record.step) * self.record.step

    def whitened(self, start: float, end: float, capped: bool = False) -> WhitenedData:
        """N⁻¹ of the residual, right between these times."""
        record, margin = self.record, self.settling
        start, end = np.clip([start, end], record.start, record.end)
        last, noise = self._last, self.noise.capped if capped else self.noise
        if not (last and last[0] <= start and end <= last[1] and last[2].noise is noise):
            part, limits = record.between(start - margin, end + margin), (record.start, record.end)
            last = self._last = start, end, WhitenedData(part, noise, self.waveform, limits)
        return last[2]

    def whitened_until(self, start: float, end: float) -> WhitenedData:
        """The same in the capped noise, as if the data ended at `end`."""
        if end >= self.record.end:
            return self.whitened(start, end, capped=True)
        part = self.record.between(start - self.settling, end)
        return WhitenedData(part, self.noise.capped, self.waveform, (self.record.start, end))

    def whitened_along(
        self, point: Array, first_fit: bool = False, waveform: Waveform | None = None
    ) -> WhitenedData:
        """The same, over all of a source like the one at this point of the F-statistic."""
        intrinsic, time = from_smooth(point[:4]), self.last_seen(point)
        in_band = time_in_band(intrinsic, self.noise.weighting, waveform or self.waveform)
        capped = first_fit and point[4] > time
        end = point[4] + 2 * ringdown_time(intrinsic)
        return self.whitened(time - 1.3 * in_band, end, capped)
