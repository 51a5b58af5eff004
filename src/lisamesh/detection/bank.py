"""A coarse bank of (2,2) templates that hold only the last cycles of a merger."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from ..arrays import Array
from ..data.covariance import Weighting
from ..errors import InputError
from ..physics.constants import SOLAR_MASS
from ..physics.parameters import chirp_mass
from ..physics.waveforms import Waveform, chirps, time_to_merger

CYCLES = 48
_MINIMAL_MATCH = 0.8
_CANDIDATES_PER_DECADE = 300


class Bank(NamedTuple):
    templates: Array  # masses and spins, shape (n, 4)
    tops: Array  # Hz; each has 98% of its SNR² below this


def first_frequency(chirp: Any, cycles: float) -> Any:
    """The (2,2) frequency [Hz] with this many cycles left, at leading order."""
    return (1.6 * time_to_merger(1.0, chirp) / cycles) ** 0.6


def opening(frequencies: Array, intrinsic: Array) -> Array:
    """The taper that cuts a template's early inspiral."""
    first = first_frequency(chirp_mass(intrinsic[..., 0], intrinsic[..., 1]), CYCLES)
    return ndtr(12 * (frequencies / np.asarray(first)[..., None] - 1))


def place_templates(
    waveform: Waveform, weighting: Weighting, lightest: float, heaviest: float
) -> Bank:
    """Keep each random candidate, between two total masses, that no earlier template matches."""
    rng = np.random.default_rng(0)
    count = int(_CANDIDATES_PER_DECADE * max(np.log10(heaviest / lightest), 0.5))
    total = lightest * (heaviest / lightest) ** rng.random(count) ** 1.5  # light ones need more
    ratio = 0.1 ** rng.random(count)
    spins = np.clip(rng.uniform(-0.85, 0.85, count) + rng.normal(0, 0.1, (2, count)), -0.95, 0.95)
    intrinsic = np.column_stack([total / (1 + ratio), total * ratio / (1 + ratio), *spins])

    f = np.geomspace(0.5 * weighting.low, weighting.high, 140)
    amplitude, phase, _ = (part[:, 0] for part in chirps(waveform, intrinsic, f))
    sensitivity = np.abs(weighting.detector.common_factor(f)) * np.sqrt(weighting(f)[0] * f)
    sensitivity /= np.hypot(1, 0.8 * 2 * np.pi * f * weighting.detector.orbit.light_time)
    amplitude *= sensitivity * opening(f, intrinsic)
    amplitude /= np.linalg.norm(amplitude, axis=1, keepdims=True) + 1e-150
    tops = f[np.minimum(np.sum(np.cumsum(amplitude**2, axis=1) < 0.98, axis=1) + 1, len(f) - 1)]
    last = waveform.last_frequency / (total * SOLAR_MASS)
    audible = (last > 2 * weighting.low) & (amplitude.max(axis=1) > 1e-3)

    waiting, kept = np.flatnonzero(audible), []
    if not len(waiting):
        raise InputError(
            f"No merger of {lightest:g} to {heaviest:g} solar masses is in the band. "
            "Widen [band] or [search]."
        )
    while len(waiting):
        kept.append(waiting[0])
        shares = amplitude[waiting[1:]] * amplitude[kept[-1]]
        overlap = shares.sum(axis=1)
        near = np.flatnonzero(overlap > _MINIMAL_MATCH)
        shares = shares[near] / overlap[near, None]
        offset = f - (shares @ f)[:, None]
        gap = phase[waiting[1:][near]] - phase[kept[-1]]
        gap -= np.sum(shares * gap, axis=1, keepdims=True)
        # The variance of the phase difference, once the best time shift is taken out.
        tilt = np.sum(shares * gap * offset, axis=1) ** 2 / np.sum(shares * offset**2, axis=1)
        variance = np.sum(shares * gap**2, axis=1) - tilt
        matched = near[overlap[near] * np.exp(-np.abs(variance) / 2) > _MINIMAL_MATCH]
        waiting = np.delete(waiting[1:], matched)
    return Bank(intrinsic[kept], tops[kept])
