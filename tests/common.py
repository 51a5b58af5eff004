import numpy as np

from lisamesh.data.conditioning import model_weighting
from lisamesh.data.simulation import simulate_record
from lisamesh.likelihood.exact import ExactLikelihood
from lisamesh.physics.constants import DAY
from lisamesh.physics.frames import all_columns
from lisamesh.physics.orbits import EqualArmOrbit
from lisamesh.physics.parameters import Source
from lisamesh.physics.waveforms import IMRPhenomD
from lisamesh.settings import Settings, SimulationSettings

REF = Source(1e6, 5e5, 0.2, 0.4, 18000.0, 0.9, 0.7, 1.3, 2.2, -0.4, 1e7)
PHENOM_D = IMRPhenomD()


def simulation(source=REF, before=4 * DAY, after=DAY, **changes):
    span = {"start": source.coalescence_time - before, "duration": before + after, "step": 10.0}
    return span | {"sources": [source._asdict()], "seed": 1} | changes


def record_of(source=REF, **changes):
    return simulate_record(SimulationSettings.load(simulation(source, **changes))).record


def exact_of(record, source=REF, waveform=PHENOM_D, **settings):
    weighting = model_weighting(record, Settings.load(settings))
    return ExactLikelihood.around(record, weighting, waveform, source)


def rank_of(value, samples):
    return np.mean(samples < value)


def assert_contains(samples, source, orbit=None):
    truth = all_columns(source, orbit or EqualArmOrbit())
    for name in (
        "chirp_mass",
        "mass_ratio",
        "spin_1z",
        "luminosity_distance",
        "lisa_time",
        "ecliptic_latitude",
    ):
        if np.ptp(samples[name]) > 1e-9:
            assert 0.001 < rank_of(truth[name], samples[name]) < 0.999, name


def with_snr(source, snr, **changes):
    record = record_of(sources=[], **changes)
    loudness = np.sqrt(exact_of(record, source).overlaps(source)[1])
    return source._replace(luminosity_distance=source.luminosity_distance * loudness / snr)
