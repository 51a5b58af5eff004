"""The public functions for waveforms, noise spectra and SNRs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array
from .data.conditioning import model_weighting
from .data.instrument import configured_detector, configured_noise
from .data.record import TdiRecord
from .data.simulation import typed_source
from .errors import InputError
from .likelihood.exact import ExactLikelihood
from .physics.constants import HOUR, SOLAR_MASS, YEAR
from .physics.detector import Detector
from .physics.noise import Noise
from .physics.parameters import Source, chirp_mass, require_physical
from .physics.response import highest_frequency
from .physics.signal import Grid, SignalModel
from .physics.waveforms import frequency_at, waveform_named
from .settings import Settings, StartingPoints

Table = Mapping[str, Any] | None
_STEP = 2.0  # s, of data that would hold the whole band


def _checked(frequencies: ArrayLike, highest: float = np.inf) -> Array:
    f = np.atleast_1d(np.asarray(frequencies, float))
    if f.ndim > 1 or not f.size or not np.all((f > 0) & (f <= highest) & np.isfinite(f)):
        limit = f", up to {highest:.3g}" if np.isfinite(highest) else ""
        raise InputError(f"Give a list of frequencies in Hz, each above 0{limit}.")
    return f


def _instrument(noise: Table, detector: Table) -> tuple[Detector, Noise]:
    settings = Settings.load({"noise": noise or {}, "detector": detector or {}})
    if settings.noise.table:
        raise InputError("This takes a model of the noise, not noise.table. Remove it.")
    return configured_detector(Detector(), settings.detector), configured_noise(
        Noise(), settings.noise
    )


def _setting(
    parameters: Mapping[str, float], waveform: str, duration: float, noise: Table, detector: Table
) -> tuple[Source, SignalModel, TdiRecord]:
    """The source, and empty data that start `duration` before its merger and go on after it."""
    (given,) = StartingPoints.load({"sources": [parameters]}).sources
    start = given.get("coalescence_time", given.get("lisa_time", 0.0)) - duration
    nothing = np.broadcast_to(0.0, (3, int((duration + HOUR) / _STEP)))
    record = TdiRecord(nothing, start, _STEP, *_instrument(noise, detector))
    source, family = typed_source(given, record), waveform_named(waveform)
    if not family.has_spins and (source.spin_1z or source.spin_2z):
        raise InputError(f"{family.name} has no spins. Leave them out, or use IMRPhenomD.")
    return source, SignalModel(family, record.detector), record


def harmonics(
    frequencies: ArrayLike,
    mass_1: float,
    mass_2: float,
    spin_1z: float = 0.0,
    spin_2z: float = 0.0,
    waveform: str = "IMRPhenomD",
) -> Array:
    """The waveform before the detector: H [1/Hz] at 1 Mpc, shape (harmonics, frequencies)."""
    intrinsic = np.array([mass_1, mass_2, spin_1z, spin_2z], float)
    if not (min(mass_1, mass_2) > 0 and max(abs(spin_1z), abs(spin_2z)) <= 1):  # the quick test
        require_physical(dict(zip(Source._fields, intrinsic, strict=False)))
    return waveform_named(waveform)(intrinsic, _checked(frequencies))


def tdi_waveform(
    frequencies: ArrayLike,
    parameters: Mapping[str, float],
    *,
    waveform: str = "IMRPhenomD",
    detector: Table = None,
) -> Array:
    """A, E and T [1/Hz], shape (3, frequencies): ∫ h(t) exp(-2πift) dt, in fractional frequency."""
    source, model, _ = _setting(parameters, waveform, YEAR, None, detector)
    f, places = np.unique(
        _checked(frequencies, highest_frequency(model.detector)), return_inverse=True
    )
    return model.spectrum(source, f, 0.0)[:, places]


def noise_spectrum(frequencies: ArrayLike, *, noise: Table = None, detector: Table = None) -> Array:
    """One-sided spectra of A, E and T [1/Hz], shape (3, frequencies), for equal arms."""
    instrument, model = _instrument(noise, detector)
    return model.spectra(_checked(frequencies), instrument)


def snr(
    parameters: Mapping[str, float],
    *,
    duration: float = YEAR,
    waveform: str = "IMRPhenomD",
    noise: Table = None,
    detector: Table = None,
) -> float:
    """√(4 Σ ∫ |h|² / S df) over the default band, from `duration` [s] before the merger."""
    if not HOUR <= duration <= 100 * YEAR:
        raise InputError(f"duration = {duration:g} is in seconds, from 3600 to 100 years.")
    source, model, record = _setting(parameters, waveform, duration, noise, detector)
    weighting = model_weighting(record, Settings())
    low = max(0.3 * frequency_at(duration, chirp_mass(*source[:2])), 0.3 * weighting.low)
    last = model.waveform.last_frequency / ((source.mass_1 + source.mass_2) * SOLAR_MASS)
    f = np.geomspace(low, max(min(last, weighting.high), 2 * low), 20000)
    switched_on = Grid(record.start, _STEP, 0, 0, 0.01 * duration)
    power = np.abs(model.spectrum(source, f, source.coalescence_time, switched_on)) ** 2
    return float(np.sqrt(4 * np.trapezoid(np.sum(power * weighting(f) * weighting.used, 0), f)))


def optimal_snrs(record: TdiRecord, sources: list[Source], waveform: str) -> list[float]:
    """√(h|h) in the record, with the noise that it states."""
    weighting, snrs = model_weighting(record, Settings()), []
    for source in sources:
        exact = ExactLikelihood.around(record, weighting, waveform_named(waveform), source)
        snrs.append(float(np.sqrt(exact.overlaps(source)[1])))
    return snrs
