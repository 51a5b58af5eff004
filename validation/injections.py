"""Random mergers across the default range, for the validations."""

from dataclasses import replace

import numpy as np

from lisamesh.data.conditioning import model_weighting
from lisamesh.data.record import TdiRecord
from lisamesh.data.simulation import draw_noise
from lisamesh.likelihood.exact import ExactLikelihood
from lisamesh.physics.constants import DAY
from lisamesh.physics.detector import Detector
from lisamesh.physics.noise import Noise
from lisamesh.physics.parameters import Source, chirp_mass
from lisamesh.physics.waveforms import IMRPhenomD, frequency_at
from lisamesh.settings import Settings

WAVEFORM = IMRPhenomD()


def empty_record(rng, days, step=10.0):
    """TDI 1 or 2, with or without confusion noise, anywhere in the orbit."""
    detector = Detector(tdi_generation=int(rng.integers(1, 3)))
    noise = Noise(confusion=bool(rng.integers(2)))
    channels = np.zeros((3, int(days * DAY / step)))
    return TdiRecord(channels, rng.uniform(0, 3e7), step, detector, noise)


def random_source(rng, record, late=False, masses=(1e5, 1e8)):
    """Log-uniform in total mass, uniform in mass ratio and spins, and isotropic.

    A late one merges from an hour to 30 days after the data end, and is above 0.2 mHz by then.
    """
    while True:
        mass, ratio = np.exp(rng.uniform(*np.log(masses))), rng.uniform(0.1, 1)
        pair = mass / (1 + ratio), mass * ratio / (1 + ratio)
        after = np.exp(rng.uniform(*np.log([3600, 30 * DAY])))
        if not late or frequency_at(after, chirp_mass(*pair)) > 2e-4:
            break
    inside = rng.uniform(-0.6, 0) * (record.end - record.start)
    return Source(
        *pair,
        *rng.uniform(-0.99, 0.99, 2),
        1e4,
        np.arccos(rng.uniform(-1, 1)),
        *rng.uniform(0, 2 * np.pi, 3),
        np.arcsin(rng.uniform(-1, 1)),
        record.end + (after if late else inside),
    )


def true_likelihood(record, source):
    """On the whole record, with the noise from which it was drawn."""
    return ExactLikelihood(record, model_weighting(record, Settings()), WAVEFORM, source)


def with_snr(record, source, snr):
    loudness = np.sqrt(true_likelihood(record, source).overlaps(source)[1])
    return source._replace(luminosity_distance=source.luminosity_distance * loudness / snr)


def in_noise(record, sources, rng):
    signals = sum(record.signal_of(source, WAVEFORM) for source in sources)
    return replace(record, channels=signals + draw_noise(record, rng))
