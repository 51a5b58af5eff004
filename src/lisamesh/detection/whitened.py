"""The data through N⁻¹, and their spectrum in a band or along one chirp's track."""

import numpy as np
from scipy import fft
from scipy.special import ndtr

from ..arrays import Array
from ..data.covariance import weighted_once, whitening_filter
from ..data.gaps import end_of_data, gaps_in
from ..data.noise_estimate import NoiseEstimate
from ..data.record import TdiRecord
from ..likelihood.spectrum import Cut, Spectrum
from ..physics.constants import HOUR, SOLAR_MASS
from ..physics.parameters import from_smooth
from ..physics.signal import SignalModel, last_frequency_seen
from ..physics.waveforms import Waveform, dominant, fastest, frequency_at, time_to_merger

_HALVINGS = 6  # of the sample rate, for templates that need only low frequencies
_UNSETTLED = 0.03  # weight before the start and in gaps, where the whitened data are not quite zero
_RINGING, _PLUNGE = 200, 100  # total masses after and before a merger, as a time


def end_seen(gaps: Array, end: float, point: Array) -> float:
    """Where the data end for a merger: at a gap that hides it and all of its ringing, if any."""
    mass = from_smooth(point[:4])[:2].sum() * SOLAR_MASS
    return end_of_data(gaps, end, point[4], point[4] + _RINGING / 2 * mass)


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
        self.full_model = SignalModel(waveform, record.detector)
        self.model = SignalModel(dominant(waveform), record.detector)
        # A strain of this size keeps overlaps in single precision's range.
        self.unit = float(np.sqrt(self.weighting.spectra(np.array([self.weighting.low]))[0, 0]))
        length = min(self.weighting.filter_length(record.step), record.size)
        self._taps = whitening_filter(self.weighting, record.step, length)[0]
        self._missing, self.gaps = record.missing, gaps_in(record)
        weighted = weighted_once(self.weighting, record.step, record.channels)
        series = (weighted * self.unit).astype(np.float32)
        size = fft.next_fast_len((record.size >> _HALVINGS) + 64, real=True) << _HALVINGS
        self._thinned, spectra = [series], fft.rfft(series, size)
        for level in range(1, _HALVINGS + 1):
            part = spectra[:, : (size >> level) // 2]
            fade = np.minimum(np.linspace(8, 0, part.shape[1], dtype=np.float32), 1)
            self._thinned.append(fft.irfft(part * np.sin(np.pi / 2 * fade) ** 2, size >> level))

    def band_spectra(
        self,
        start: float,
        end: float,
        top: float,
        channels: int = 3,
        tapered: bool = False,
        until: float = np.inf,
    ) -> tuple[Array, float, float]:
        """Overlaps with a strain `unit` in each frequency bin, up to `top` or more.

        Also returns their time origin and the bins' spacing. Data after `until` are left out.
        """
        level = int(np.clip(np.log2(0.43 / top / self.step), 0, _HALVINGS))
        step = self.step * 2**level
        first, size = int((start - self.start) // step), int((end - start) / step) + 2
        size = fft.next_fast_len(size, real=True)
        series = _segment(self._thinned[level][:channels], first, size)
        series[:, int(np.clip((until - self.start) / step - first, 0, size)) :] = 0
        if tapered:
            ramp = np.sin(np.linspace(0, np.pi / 2, size // 8 + 1)) ** 2
            series[:, : len(ramp)] *= ramp
            series[:, -len(ramp) :] *= ramp[::-1]
        spacing = 1 / (size * step)
        return fft.rfft(series) * np.float32(2 * spacing), self.start + first * step, spacing

    def along_track(
        self, point: Array, lowest: float = 0.0, waveform: Waveform | None = None
    ) -> Spectrum:
        """Each band from a segment just long enough to hold it, so that the bins are few.

        The segments hold the (2,2) harmonic, or for a merger in the data all those of `waveform`.
        """
        chirp, time = np.exp(point[0]), float(point[4])
        mass = from_smooth(point[:4])[:2].sum() * SOLAR_MASS
        weighting, first_time = self.weighting, self.limits[0]
        last_time = end_seen(self.gaps, self.limits[1], point)
        late = time - last_time
        until = time if last_time < self.limits[1] else np.inf  # nothing after that gap counts
        waveform = waveform if waveform and late < 0 else self.model.waveform
        longest = max(1.3 * (time - first_time), 4000 * mass, 4 * HOUR)
        duration = max(4000 * mass, 4 * HOUR, min(10 * late, longest))
        # Frequencies that arrived before the data began would pull the fit.
        since = max(0.8 * (min(time, last_time) - first_time), 100 * mass) + max(late, 0)
        top = min(waveform.last_frequency / mass, weighting.high)
        centre, width = last_frequency_seen(late, chirp)
        top = max(min(top, centre + 3 * width), weighting.low)
        lowest = max(lowest, 0.7 * weighting.low, frequency_at(since, chirp))
        lowest = min(lowest, top / 3 if late < 0 else 0.7 * min(top, frequency_at(late + 1, chirp)))
        lowest = max(lowest, 0.6 * weighting.low)  # further down, leakage would swamp the weights
        bands, cut = list[tuple[Array, Array, Array]](), None
        while top > lowest:
            bottom = max(fastest(waveform) * frequency_at(0.4 * duration, chirp), lowest)
            if duration >= longest:
                bottom = lowest
                duration = max(longest, 1.2 * time_to_merger(lowest, chirp) * (late > 0))
            segment = time - duration, time + duration / 4
            spectra, start, spacing = self.band_spectra(*segment, top, tapered=True, until=until)
            bins = np.arange(np.ceil(bottom / spacing), np.ceil(top / spacing), dtype=int)
            f = bins * spacing
            shift = np.exp(2j * np.pi * f * (time - start))
            gain = 1 / self.noise.drift(f, time - time_to_merger(f, chirp))
            fade = ndtr((centre - f) / width) + 1e-9
            overlap = spectra[:, bins] * (shift * gain * fade / self.unit)
            weight = 4 * spacing * weighting(f) * weighting.used * gain * fade**2
            if not bands:
                cut = self._cut(bins, start, spacing, point, mass, last_time, waveform)
            elif len(waveform.harmonics) == 1:
                weight *= self._share_present(f, time - time_to_merger(f, chirp), time, last_time)
            bands.append((f, overlap, weight))
            top, duration = min(top, bottom), 4 * duration
        f, overlap, weight = (np.concatenate(p, axis=-1) for p in zip(*bands[::-1], strict=True))
        return Spectrum(f, overlap, weight, time, cut)

    def _share_present(self, f: Array, arrivals: Array, merger: float, end: float) -> Array:
        """Of an inspiral's power at each frequency, given the gaps before `end`."""
        blur = np.sqrt(8 * (merger - arrivals) / (3 * f))  # 1 / sqrt(df/dt)
        gaps = self.gaps[self.gaps[:, 0] < end]
        if not len(gaps):
            return np.ones(len(f))
        so_far = np.cumsum(np.diff(gaps) * [1, 1], axis=0) - np.diff(gaps) * [1, 0]
        before, after = np.interp([arrivals - blur, arrivals + blur], gaps.ravel(), so_far.ravel())
        return np.maximum(1 - (after - before) / (2 * blur), _UNSETTLED)

    def _cut(
        self,
        bins: Array,
        start: float,
        spacing: float,
        point: Array,
        mass: float,
        end: float,
        waveform: Waveform,
    ) -> Cut | None:
        """For the merger's segment, unless the data are whole until it has rung down."""
        size, time = round(1 / spacing / self.step), point[4]
        first = round((start - self.start) / self.step)
        times = start + self.step * np.arange(size)
        present = (times > self.limits[0] - 1e-3) & (times < end - 1e-3)
        inside = slice(*np.searchsorted(self._missing, [first, first + size]))
        present[self._missing[inside] - first] = False
        needed = times < time + _RINGING * mass + 60 * self.step
        # A cut rules out a fit of higher harmonics. Refits make up for a missing inspiral.
        if len(waveform.harmonics) > 1:
            needed &= times > time - _PLUNGE * mass
        if present[needed].all():
            return None
        shares = np.maximum(present, _UNSETTLED * (times < end - 1e-3))
        left = max(time - end, 30 * mass)
        period = 1 / frequency_at(left, np.exp(point[0]))
        fall = max(period, np.sqrt(2 / 3 * left * period))
        phases = np.angle(fft.rfft(self._taps, size)[bins]) - 2 * np.pi * bins * spacing * (
            time - start
        )
        return Cut(np.exp(1j * phases), shares, fall * spacing)
