"""The data through N⁻¹, and their spectrum along one chirp's track."""

import numpy as np
from scipy import fft

from ..arrays import Array
from ..data.covariance import InverseCovariance, Weighting
from ..data.record import TdiRecord
from ..likelihood.fstatistic import Spectrum
from ..physics.constants import HOUR, SOLAR_MASS
from ..physics.parameters import chirp_mass
from ..physics.signal import SignalModel
from ..physics.waveforms import Waveform, frequency_at


class WhitenedData:
    def __init__(self, record: TdiRecord, weighting: Weighting, waveform: Waveform) -> None:
        self.record, self.weighting = record, weighting
        self.model = SignalModel(waveform, record.detector)
        operator = InverseCovariance(weighting, record.step, record.size, record.missing)
        self._weighted = operator(np.nan_to_num(record.channels))

    def segment(self, start: float, size: int) -> tuple[Array, float]:
        """`size` samples of N⁻¹d from about `start`, zero past the data, and their first time."""
        first = int((start - self.record.start) // self.record.step)
        low, high = np.clip([first, first + size], 0, self.record.size)
        series = np.zeros((3, size))
        if high > low:
            series[:, low - first : high - first] = self._weighted[:, low:high]
        return series, self.record.start + first * self.record.step

    def along_track(self, intrinsic: Array, time: float, lowest: float = 0.0) -> Spectrum:
        """Each band from a segment just long enough to hold it, so that the bins are few."""
        chirp, mass = chirp_mass(*intrinsic[:2]), (intrinsic[0] + intrinsic[1]) * SOLAR_MASS
        step, weighting = self.record.step, self.weighting
        duration = shortest = max(4000 * mass, 4 * HOUR)
        # Frequencies that arrived before the data began would pull the fit.
        first_seen = frequency_at(max(0.8 * (time - self.record.start), 100 * mass), chirp)
        top = min(self.model.waveform.last_frequency / mass, weighting.high)
        lowest = min(max(lowest, 0.7 * weighting.low, first_seen), top / 3)
        bands = []
        while top > lowest:
            bottom = max(frequency_at(0.4 * duration, chirp), lowest)
            if duration > max(1.3 * (time - self.record.start), shortest):
                bottom, duration = lowest, max(1.3 * (time - self.record.start), shortest)
            size = fft.next_fast_len(int(1.25 * duration / step), real=True)
            series, start = self.segment(time - duration, size)
            ramp = np.sin(np.linspace(0, np.pi / 2, size // 8)) ** 2
            series[:, : len(ramp)] *= ramp
            series[:, -len(ramp) :] *= ramp[::-1]
            spacing = 1 / (size * step)
            bins = np.arange(np.ceil(bottom / spacing), np.ceil(top / spacing), dtype=int)
            f = bins * spacing
            overlap = (
                2 * spacing * fft.rfft(series)[:, bins] * np.exp(2j * np.pi * f * (time - start))
            )
            bands.append((f, overlap, 4 * spacing * weighting(f) * weighting.used))
            top, duration = min(top, bottom), 4 * duration
        f, overlap, weight = (np.concatenate(p, axis=-1) for p in zip(*bands[::-1], strict=True))
        return Spectrum(f, overlap, weight, time)
