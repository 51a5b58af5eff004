"""Simulated TDI data: our own templates plus stationary Gaussian noise."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..arrays import Array
from ..errors import InputError
from ..physics.constants import DAY, HOUR
from ..physics.detector import Detector
from ..physics.frames import source_from_columns
from ..physics.noise import Noise
from ..physics.parameters import NEAREST_DISTANCE, Source, require_physical
from ..physics.waveforms import waveform_named
from ..settings import SimulationSettings
from .instrument import configured_detector, configured_noise
from .record import TdiRecord

_LATEST_MERGER = 365 * DAY  # after the data end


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
    if not record.start + HOUR / 6 < source.coalescence_time < record.end + _LATEST_MERGER:
        raise InputError(
            f"coalescence_time = {source.coalescence_time:g} is in seconds, on the data's clock. "
            f"It must be from 600 s after their start, {record.start:.10g} s, to a year after "
            "their end."
        )
    return source


def draw_noise(record: TdiRecord, rng: np.random.Generator) -> Array:
    """A, E and T, cut from a longer draw so that they are not periodic."""
    period = fft.next_fast_len(int(1.25 * record.size + DAY / record.step), real=True)
    frequencies = fft.rfftfreq(period, record.step)[1:]
    size = np.sqrt(record.noise.spectra(frequencies, record.detector) * period / (4 * record.step))
    spectra = size * rng.standard_normal((3, 2 * len(frequencies))).view(complex)
    return fft.irfft(np.pad(spectra, ((0, 0), (1, 0))), period)[:, : record.size]


def simulate_record(settings: SimulationSettings) -> Simulation:
    signal = np.zeros((3, round(settings.duration / settings.step)))
    detector = configured_detector(Detector(), settings.detector)
    noise = configured_noise(Noise(), settings.noise)
    record = TdiRecord(signal, settings.start, settings.step, detector, noise)
    sources = [typed_source(given, record) for given in settings.sources]
    for source in sources:
        signal += record.signal_of(source, waveform_named(settings.waveform))
    if not settings.zero_noise:
        channels = signal + draw_noise(record, np.random.default_rng([settings.seed, 1]))
        record = replace(record, channels=channels)
    return Simulation(record, signal, sources)
