"""Simulated TDI data: signals plus stationary Gaussian noise, with any glitches and gaps."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..arrays import Array
from ..errors import InputError
from ..physics.constants import DAY, HOUR
from ..physics.detector import Detector
from ..physics.frames import LISA_ANGLES, all_columns, source_from_columns
from ..physics.noise import Noise
from ..physics.parameters import NEAREST_DISTANCE, Source, require_physical
from ..physics.signal import LATEST_MERGER
from ..physics.time_domain import tdi_in_time
from ..physics.waveforms import MLDC2PN, Waveform, waveform_named
from ..settings import BandSettings, GlitchSettings, SimulationSettings
from .columns import require_orbit_over
from .covariance import Weighting
from .glitches import GlitchModel, samples_of
from .instrument import configured_detector, configured_noise
from .record import TdiRecord

_FREQUENCIES_AT_ONCE = 1 << 13


class Simulation(NamedTuple):
    record: TdiRecord
    signal: Array  # the noise-free part of the record's channels
    sources: list[Source]


def typed_source(given: Mapping[str, float], record: TdiRecord) -> Source:
    """A source as a user gave it, checked for the usual slips of unit. Spins default to zero."""
    require_physical(given)
    source = source_from_columns({"spin_1z": 0.0, "spin_2z": 0.0, **given}, record.detector.orbit)
    source = Source(*map(float, source))
    require_physical(source._asdict())
    if source.mass_2 > source.mass_1:
        raise InputError("mass_2 is above mass_1. Swap the masses and the spins.")
    if source.luminosity_distance < NEAREST_DISTANCE:
        raise InputError(
            f"luminosity_distance = {source.luminosity_distance:g} is in Mpc, not Gpc, and must be "
            f"{NEAREST_DISTANCE:g} or more."
        )
    if not record.start + HOUR / 6 < source.coalescence_time < record.end + LATEST_MERGER:
        raise InputError(
            f"coalescence_time = {source.coalescence_time:g} is in seconds, on the data's clock. "
            f"It must be from 600 s after their start, {record.start:.10g} s, to a year after "
            "their end."
        )
    return source


def _require_consistent(given: Mapping[str, float], source: Source, record: TdiRecord) -> None:
    """A column that was given beside its counterparts must agree with them."""
    for name, value in all_columns(source, record.detector.orbit).items():
        gap = given.get(name, value) - value
        if name in LISA_ANGLES:
            gap = np.sin(gap / 2 if name == "lisa_longitude" else gap)
        if abs(gap) > (1.0 if name == "lisa_time" else 1e-3 * max(abs(value), 1)):
            raise InputError(
                f"{name} = {given[name]:.10g}, but the source's other parameters give "
                f"{value:.10g}. Leave it out."
            )


def draw_noise(
    record: TdiRecord, rng: np.random.Generator, spectra: Callable[[Array], Array] | None = None
) -> Array:
    """A, E and T with these spectra, or else the record's. A longer draw keeps them aperiodic."""
    period = fft.next_fast_len(int(1.25 * record.size + DAY / record.step), real=True)
    frequencies = fft.rfftfreq(period, record.step)[1:]
    if spectra or record.detector.has_equal_arms:
        power = (
            spectra(frequencies) if spectra else record.noise.spectra(frequencies, record.detector)
        )
        draws = np.sqrt(power) * rng.standard_normal((3, 2 * len(frequencies))).view(complex)
    else:  # the channels share noise
        pieces = []
        for f in np.array_split(frequencies, len(frequencies) // _FREQUENCIES_AT_ONCE + 1):
            parts = record.noise.parts(f, record.detector, (record.start + record.end) / 2)
            pieces.append(
                np.sum(parts * rng.standard_normal((len(parts), 1, 2 * len(f))).view(complex), 0)
            )
        draws = np.hstack(pieces)
    draws *= np.sqrt(period / (4 * record.step))
    return fft.irfft(np.pad(draws, ((0, 0), (1, 0))), period)[:, : record.size]


def signal_in(record: TdiRecord, source: Source, waveform: Waveform) -> Array:
    """In the time domain for a waveform that is defined there, and otherwise our own template."""
    if not waveform.has_spins and (source.spin_1z or source.spin_2z):
        raise InputError(f"{waveform.name} has no spins. Leave them out, or use IMRPhenomD.")
    if not (isinstance(waveform, MLDC2PN) and record.detector.has_equal_arms):
        return record.signal_of(source, waveform)
    times = record.start + record.step * np.arange(record.size)
    return tdi_in_time(
        partial(waveform.in_time, source.intrinsic, record.step), source, record.detector, times
    )


def add_glitch(record: TdiRecord, glitch: GlitchSettings) -> None:
    """Its SNR is against the record's noise model, over the default band, as if it met no gap."""
    high = min(0.4 / record.step, BandSettings().maximum)
    if glitch.frequency > high:
        raise InputError(
            f"A glitch's frequency = {glitch.frequency:g} Hz is above the band, which ends at "
            f"{high:g} Hz. Lower it, or step."
        )
    weighting = Weighting(record.noise, record.detector, BandSettings().minimum, high)
    model = GlitchModel(record, glitch.kind, glitch.link, glitch.time, glitch.width)
    shape, f = np.array([glitch.time, glitch.width, glitch.frequency, 1, 0]), model.frequencies
    snr = np.sqrt(4 * f[1] * np.sum(weighting(f) * np.abs(model.spectra(shape)) ** 2))
    record.channels[:, model.samples] += glitch.snr / snr * model.part(shape)


def simulate_record(settings: SimulationSettings) -> Simulation:
    signal = np.zeros((3, round(settings.duration / settings.step)))
    detector = configured_detector(Detector(), settings.detector)
    noise = configured_noise(Noise(), settings.noise)
    record = require_orbit_over(TdiRecord(signal, settings.start, settings.step, detector, noise))
    sources = [typed_source(given, record) for given in settings.sources]
    for given, source in zip(settings.sources, sources, strict=True):
        _require_consistent(given, source, record)
        signal += signal_in(record, source, waveform_named(settings.waveform))
    rng = np.random.default_rng([settings.seed, 1])
    channels = signal + (0 if settings.zero_noise else draw_noise(record, rng))
    record = replace(record, channels=channels)
    for glitch in settings.glitches:
        add_glitch(record, glitch)
    for gap in settings.gaps:
        channels[:, samples_of(record, *gap)] = np.nan
    return Simulation(record, signal, sources)
