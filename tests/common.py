import numpy as np

from lisamesh.data.conditioning import choose_weighting
from lisamesh.data.simulation import simulate_record
from lisamesh.likelihood.exact import ExactLikelihood
from lisamesh.physics.constants import DAY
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
    weighting = choose_weighting(record, Settings.load({"noise": {"check": False}} | settings))
    return ExactLikelihood.around(record, weighting, waveform, source)


def rank_of(value, samples):
    return np.mean(samples < value)
