"""The data through N⁻¹, and their spectrum in a band or along one chirp's track."""

import numpy as np
from scipy import fft

from ..arrays import Array
from ..data.covariance import InverseCovariance
from ..data.noise_estimate import NoiseEstimate
from ..data.record import TdiRecord
from ..likelihood.spectrum import Cut, Spectrum
from ..physics.constants import HOUR, SOLAR_MASS
from ..physics.parameters import from_smooth
from ..physics.signal import SignalModel, last_frequency_seen
from ..physics.waveforms import Waveform, frequency_at, time_to_merger

_HALVINGS = 6  # of the sample rate, for templates that need only low frequencies
_RINGING = 200  # total masses, as a time


def _segment(series: Array, first: int, size: int) -> Array:
    """`size` samples from `first`, with zeros past the ends."""
    low, high = np.clip([first, first + size], 0, series.shape[1])
    segment = np.zeros((len(series), size), series.dtype)
    if high > low:
        segment[:, low - first : high - first] = series[:, low:high]
    return segment


class WhitenedData:
    """`record` may be part of a longer one, which starts and ends at `limits`."""

    def __init__(
        self,
        record: TdiRecord,
        noise: NoiseEstimate,
        waveform: Waveform,
        limits: tuple[float, float] | None = None,
    ) -> None:
        self.noise, self.weighting = noise, noise.weighting
        self.start, self.step = record.start, record.step
        self.limits = limits or (record.start, record.end)
        self.model = SignalModel(waveform, record.detector)
        operator = InverseCovariance(self.weighting, record.step, record.size, record.missing)
        self._taps, self._weighted = operator.taps[0], operator(np.nan_to_num(record.channels))
        # A strain of this size keeps overlaps in single precision's range.
        self.unit = float(np.sqrt(self.weighting.spectra(np.array([self.weighting.low]))[0, 0]))
        self._thinned: list[Array] = []

    def prepare_bands(self) -> None:
        """Make A and E at each lower sample rate, which `band_spectra` then only reads."""
        if self._thinned:
            return
        self._thinned = [(self._weighted[:2] * self.unit).astype(np.float32)]
        size = (
            fft.next_fast_len((self._weighted.shape[1] >> _HALVINGS) + 64, real=True) << _HALVINGS
        )
        spectra = fft.rfft(self._thinned[0], size)
        for level in range(1, _HALVINGS + 1):
            part = spectra[:, : (size >> level) // 2]
            fade = np.sin(np.pi / 2 * np.minimum(np.linspace(8, 0, part.shape[1]), 1)) ** 2
            self._thinned.append(fft.irfft(part * fade.astype(np.float32), size >> level))

    def band_spectra(self, start: float, end: float, top: float) -> tuple[Array, float, float]:
        """Overlaps of A and E with a strain `unit` in each frequency bin up to `top` or more.

        Also returns their time origin and the bins' spacing.
        """
        level = int(np.clip(np.log2(0.43 / top / self.step), 0, _HALVINGS))
        step = self.step * 2**level
        first, size = int((start - self.start) // step), int((end - start) / step) + 2
        size = fft.next_fast_len(size, real=True)
        spectra = fft.rfft(_segment(self._thinned[level], first, size)) * np.float32(
            2 / size / step
        )
        return spectra, self.start + first * step, 1 / (size * step)

    def along_track(self, point: Array, lowest: float = 0.0) -> Spectrum:
        """Each band from a segment just long enough to hold it, so that the bins are few."""
        chirp, time = np.exp(point[0]), float(point[4])
        mass = from_smooth(point[:4])[:2].sum() * SOLAR_MASS
        step, weighting, (first_time, last_time) = self.step, self.weighting, self.limits
        late = time - last_time
        longest = max(1.3 * (time - first_time), 4000 * mass, 4 * HOUR)
        duration = max(4000 * mass, 4 * HOUR, min(10 * late, longest))
        # Frequencies that arrived before the data began would pull the fit.
        since = max(0.8 * (min(time, last_time) - first_time), 100 * mass) + max(late, 0)
        top = min(self.model.waveform.last_frequency / mass, weighting.high)
        centre, width = last_frequency_seen(late, chirp)
        top = max(min(top, centre - width), weighting.low)
        lowest = max(lowest, 0.7 * weighting.low, frequency_at(since, chirp))
        lowest = min(lowest, top / 3 if late < 0 else 0.7 * min(top, frequency_at(late + 1, chirp)))
        bands, cut = [], None
        while top > lowest:
            bottom = max(frequency_at(0.4 * duration, chirp), lowest)
            if duration >= longest:
                bottom, duration = (
                    lowest,
                    max(longest, 1.2 * time_to_merger(lowest, chirp) * (late > 0)),
                )
            size = fft.next_fast_len(int(1.25 * duration / step), real=True)
            first = int((time - duration - self.start) // step)
            series, start = _segment(self._weighted, first, size), self.start + first * step
            ramp = np.sin(np.linspace(0, np.pi / 2, size // 8)) ** 2
            series[:, : len(ramp)] *= ramp
            series[:, -len(ramp) :] *= ramp[::-1]
            spacing = 1 / (size * step)
            bins = np.arange(np.ceil(bottom / spacing), np.ceil(top / spacing), dtype=int)
            f = bins * spacing
            shift = np.exp(2j * np.pi * f * (time - start))
            gain = 1 / self.noise.drift(f, time - time_to_merger(f, chirp))
            overlap = 2 * spacing * fft.rfft(series)[:, bins] * shift * gain
            if not bands and late > -_RINGING * mass - 60 * step:
                causal = np.exp(1j * np.angle(fft.rfft(self._taps, size)[bins]))
                cut = Cut(causal * shift.conj(), (last_time - start) * spacing)
            bands.append((f, overlap, 4 * spacing * weighting(f) * weighting.used * gain))
            top, duration = min(top, bottom), 4 * duration
        f, overlap, weight = (np.concatenate(p, axis=-1) for p in zip(*bands[::-1], strict=True))
        return Spectrum(f, overlap, weight, time, cut)
