"""Cut out the times and frequencies that hold one source."""

from dataclasses import replace

import numpy as np
from scipy import fft

from ..arrays import Array
from ..physics.constants import HOUR, SOLAR_MASS
from ..physics.parameters import Source, chirp_mass
from ..physics.signal import last_frequency_seen, ringdown_time
from ..physics.waveforms import Waveform, fastest, time_to_merger
from .covariance import Weighting
from .gaps import gap_just_before, gaps_in
from .record import TdiRecord

_STEPS_TO_A_LATE_MERGER = 4000  # at least, so that trimming the end costs under 2% of its SNR
_TRIMMED = 24  # of the decimated samples
_MOST_LOST = 0.01  # share of the samples, by the widening of gaps
_MERGER_LENGTH, _HARMLESS_GAP = 50, 2  # total masses on each side, as a time; and samples


def decimated(record: TdiRecord, factor: int) -> TdiRecord:
    """Unchanged, to 1e-7, below 0.8 of the new Nyquist frequency.

    Each end, and each side of a gap, loses 24 samples.
    """
    half = _TRIMMED * factor
    taps = np.sinc(np.arange(-half, half + 1) / factor) * np.kaiser(2 * half + 1, 15) / factor
    period = fft.next_fast_len(record.size, real=True)
    spectra = fft.rfft(np.nan_to_num(record.channels), period) * fft.rfft(taps, period)
    channels = fft.irfft(spectra, period)[:, 2 * half : record.size : factor].copy()
    firsts = factor * np.arange(channels.shape[1])
    before, through = np.searchsorted(record.missing, [firsts, firsts + 2 * half + 1])
    channels[:, through > before] = np.nan
    start, step = record.start + half * record.step, factor * record.step
    return replace(record, channels=channels, start=start, step=step, pass_band=0.4 / step)


def time_in_band(intrinsic: Array, weighting: Weighting, waveform: Waveform) -> float:
    """Seconds before its merger from which a source has any weight."""
    return float(
        time_to_merger(0.75 * weighting.low / fastest(waveform), chirp_mass(*intrinsic[:2]))
    )


def _merging(source: Source) -> float:
    return _MERGER_LENGTH * (source.mass_1 + source.mass_2) * SOLAR_MASS


def gap_covers_merger(record: TdiRecord, source: Source, time: float) -> bool:
    missing = record.start + record.step * record.missing
    return bool(np.sum(np.abs(missing - time) < _merging(source)) > _HARMLESS_GAP)


def sides_of_gaps(record: TdiRecord, source: Source, time: float, doubted: bool) -> list[TdiRecord]:
    """The data before any gaps at this merger, and if they hold its peak, those after the gaps.

    A gap hides the count of cycles between its sides, which can split the posterior into peaks.
    With a `doubted` fit, a long gap some way before the merger counts too.
    """
    gaps, slack = gaps_in(record), record.step / 2
    if gap_covers_merger(record, source, time):
        near = (gaps[:, 0] < time + _merging(source)) & (gaps[:, 1] > time - _merging(source))
        start, end = gaps[near, 0].min(), gaps[near, 1].max()
    elif doubted and (gap := gap_just_before(gaps, time)):
        start, end = gap
    else:
        return []
    sides = [record.between(record.start, start + slack), record.between(end + slack, record.end)]
    return [side for side in sides[: 1 + (end < time)] if side.size * side.step > HOUR]


def _gaps_can_widen(record: TdiRecord, factor: int, time: float, clear: float) -> bool:
    """Whether no edge of a gap is within `clear` of the merger, and few samples are lost."""
    edges = gaps_in(record).ravel()
    lost = len(edges) * _TRIMMED * factor
    return bool(np.all(np.abs(edges - time) > clear)) and lost < _MOST_LOST * record.size


def stretch_of(
    record: TdiRecord, weighting: Weighting, waveform: Waveform, source: Source
) -> tuple[TdiRecord, Weighting]:
    """The part of the record, and of the band, that holds all of this source's signal."""
    settling, ringdown = (
        weighting.filter_length(record.step) * record.step,
        ringdown_time(source.intrinsic),
    )
    in_band = time_in_band(source.intrinsic, weighting, waveform)
    time = np.clip(source.coalescence_time, record.start, record.end)
    stretch = record.between(time - in_band - settling, time + ringdown + settling)

    last = waveform.last_frequency / ((source.mass_1 + source.mass_2) * SOLAR_MASS)
    late = source.coalescence_time - record.end
    centre, width = last_frequency_seen(late, chirp_mass(source.mass_1, source.mass_2))
    high = max(min(last, fastest(waveform) * (centre + 5 * width)), 10 * weighting.low)
    # Decimation widens gaps and trims ends, which is harmless only far from the merger.
    if late > 0:
        high = max(high, 0.4 * _STEPS_TO_A_LATE_MERGER / late)
    elif min(time - stretch.start, stretch.end - time) < ringdown:
        return stretch, weighting
    factor = int(0.4 / high / record.step)
    if factor < 2 or high > weighting.high or not _gaps_can_widen(stretch, factor, time, ringdown):
        return stretch, weighting
    return decimated(stretch, factor), replace(weighting, high=high)
