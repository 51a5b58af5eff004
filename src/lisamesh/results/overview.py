"""What the figures show of the data, reduced so that a report can be made again without them."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import fft
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from ..arrays import Array, structured
from ..data.conditioning import choose_noise, model_weighting
from ..data.covariance import Weighting, whitening_filter
from ..data.gaps import gaps_in
from ..data.glitches import without_glitches
from ..data.noise_estimate import NoiseEstimate
from ..data.periodograms import periodograms, piece_size
from ..data.record import TdiRecord
from ..data.stretch import stretch_of
from ..detection.residual import Residual
from ..detection.spectrogram import Spectrogram
from ..physics.constants import HOUR, SOLAR_MASS
from ..physics.parameters import Source
from ..physics.waveforms import frequency_at, waveform_named
from ..settings import Settings
from ..threads import mapped
from .records import Overview, Results, SourceResult

_COLUMNS, _ROWS = 1100, 140  # at most, of pixels that each show their loudest part
_BEFORE, _AFTER = 900, 150  # total masses, as times, that the waveform's plot spans
_SHOWN_POWER = 0.999  # the share of the SNR² in the band that it is filtered to


def _pixels(record: TdiRecord, noise: NoiseEstimate) -> dict[str, Array]:
    """The edges in time and frequency, and the power over the noise."""
    duration = min(4 * HOUR, (record.end - record.start) / 8)
    times, f, power, duration = Spectrogram.of(record, noise, duration)
    columns = np.unique(np.linspace(0, len(times), _COLUMNS, endpoint=False).astype(int))
    rows = np.unique(np.searchsorted(f, np.geomspace(f[0], f[-1], _ROWS)[:-1]))
    return {
        "times": np.append(times[columns], times[-1] + duration / 2) - duration / 4,
        "frequencies": np.append(f[rows], f[-1] + 1 / duration) - 0.5 / duration,
        "power": np.maximum.reduceat(np.maximum.reduceat(power, rows, axis=1), columns),
    }


def _spectra(residual: TdiRecord, used: Weighting) -> Array:
    """Means of A and E, in bins of equal width in ln f."""
    size = piece_size(residual.channels, residual.step, used.low)
    unit = used.spectra(np.array([used.low]))[0, 0]
    _, f, power = periodograms(residual.channels[:2], residual.step, size, unit, used.high)
    kept = (f >= used.low) & (f > 1.5 * f[1])
    f, power = f[kept], power[:, ~np.isnan(power[0, :, 0])].mean(axis=(0, 1), dtype=float)[kept]
    lines = used.correction.lines  # blurred as the window blurs them
    blurred = gaussian_filter1d(
        lines.factors[:2].mean(axis=0), 0.58 * (f[1] - f[0]) / lines.spacing
    )
    columns = {
        "frequency": f,
        "residual": unit * power,
        "used": used.spectra(f)[0] * np.interp(f, lines.frequencies, blurred),
        "instrument": replace(used.noise, confusion=False).spectra(f, used.detector)[0],
    }
    starts = np.unique(np.searchsorted(f, np.geomspace(f[0], f[-1], 300)[:-1]))
    widths = np.diff(starts, append=len(f))
    return structured({n: np.add.reduceat(v, starts) / widths for n, v in columns.items()})


def _traces(residual: Residual, source: SourceResult) -> dict[str, Array]:
    """Whitened by the likelihood's causal filter, so that sums up to a time are what was known."""
    fit, arrival = Source.of(source.best_fit), source.best_fit["lisa_time"]
    waveform, weighting = waveform_named(str(source.waveform)), residual.noise.along(fit)
    stretch, weighting = stretch_of(residual.with_source(source.id), weighting, waveform, fit)
    size, step = stretch.size, stretch.step
    template, missing = stretch.signal_of(fit, waveform), np.isnan(stretch.channels[0])
    taps = whitening_filter(weighting, step, min(weighting.filter_length(step), size))
    period = fft.next_fast_len(size + taps.shape[1], real=True)
    transfer = fft.rfft(taps * weighting.used, period)
    signal = fft.rfft(template, period) * transfer
    left = fft.rfft(np.nan_to_num(stretch.channels - template)[:2], period) * transfer[:2]

    times, mass = stretch.start + step * np.arange(size), (fit.mass_1 + fit.mass_2) * SOLAR_MASS
    end = min(arrival + _AFTER * mass + 20 * step, times[-1])
    power = np.sum(fft.irfft(signal, period)[:, :size] ** 2, axis=0) * ~missing
    waits = np.geomspace(max(arrival - times[0], 2 * step), max(arrival - end, step), 300)
    so_far = np.sqrt(np.interp(arrival - waits, times, np.cumsum(power)))

    spectrum = np.cumsum(np.sum(np.abs(signal) ** 2, axis=0))
    top = max(np.searchsorted(spectrum, _SHOWN_POWER * spectrum[-1]), 1)
    gain = np.exp(-((np.arange(len(spectrum)) / (1.3 * top)) ** 8))
    gain /= np.sqrt(np.mean(gain**2))
    cycle = 1 / frequency_at(max(arrival - end, mass), source.best_fit["chirp_mass"])
    start = max(end - max((_BEFORE + _AFTER) * mass, 10 * cycle, 100 * step), times[0])
    shown, near = np.linspace(start, end, 900), (times >= start - step) & (times <= end + step)
    series = fft.irfft(np.vstack([signal[:2] + left, signal[:2]]) * gain, period)[:, :size]
    curves = CubicSpline(times[near], series[:, near], axis=1)(shown)
    curves[:2, np.interp(shown, times, missing) > 0] = np.nan
    names = "time", "data_A", "data_E", "fit_A", "fit_E"
    return {
        "whitened": structured(dict(zip(names, (shown - arrival, *curves), strict=True))),
        "snr": structured({"time_left": waits, "snr": so_far}),
    }


def overview_of(record: TdiRecord, settings: Settings, results: Results) -> Overview:
    model = NoiseEstimate(model_weighting(record, settings))
    masked = without_glitches(record, results.glitches)
    residual = Residual(masked, model, waveform_named(results.data["waveform"]))
    for source in results.sources:
        residual.waveform = waveform_named(str(source.waveform))  # reweighting can mix them
        residual.subtract(source.id, Source.of(source.best_fit))
    unchecked = settings.noise.model_copy(update={"check": False})  # the run has checked it
    noise = choose_noise(residual.record, settings.model_copy(update={"noise": unchecked}), True)[0]
    residual.noise = noise
    traces = mapped(partial(_traces, residual), results.sources)
    return {
        "data": _pixels(record, noise) | {"gaps": gaps_in(record)},
        "residual": _pixels(residual.record, noise)
        | {"spectra": _spectra(residual.record, noise.weighting)},
        **{source.id: own for source, own in zip(results.sources, traces, strict=True)},
    }
