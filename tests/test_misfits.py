"""Binaries that no family describes are found once, and marked."""

from dataclasses import replace

import lal
import lalsimulation
import numpy as np
import pytest
from common import REF, record_of
from scipy.interpolate import CubicSpline

from lisamesh.analysis import Analysis
from lisamesh.physics.constants import DAY, SOLAR_MASS
from lisamesh.physics.time_domain import tdi_in_time
from lisamesh.settings import Settings

MASSES, STEP = (3e6, 1e6), 5.0


def lal_strain(approximant, spin, iota):
    plus, cross = lalsimulation.SimInspiralChooseTDWaveform(
        *np.multiply(MASSES, lal.MSUN_SI), *spin, 0, 0, 0, 1e6 * lal.PC_SI, iota, 0, 0, 0, 0, STEP,
        1.2e-4, 1e-3, None, approximant,
    )  # fmt: skip
    times = float(plus.epoch) + STEP * np.arange(plus.data.length)
    return times, plus.data.data + 1j * cross.data.data


def precessing():
    return lal_strain(lalsimulation.IMRPhenomTPHM, (0.6, 0, 0.2), 1.0)


def eccentric():
    """To first order in an eccentricity of 0.2 at 0.3 mHz, with the periastron's advance."""
    times, strain = lal_strain(lalsimulation.IMRPhenomT, (0, 0, 0.2), 0.0)
    rate = np.maximum(np.gradient(np.unwrap(np.angle(strain)), STEP) / 2, 1e-4)
    advance = np.minimum(3 * (rate * sum(MASSES) * SOLAR_MASS) ** (2 / 3), 0.7)
    anomaly = np.exp(1j * np.cumsum(rate * (1 - advance)) * STEP)
    eccentricity = 0.2 * (rate / (np.pi * 3e-4)) ** (-19 / 18) * (times < 0)
    return times, strain * (1 + eccentricity * (2.25 * anomaly - 0.75 / anomaly))


@pytest.mark.parametrize("binary", [precessing, pytest.param(eccentric, marks=pytest.mark.long)])
def test_found_once_and_marked(binary):
    times, strain = binary()
    spline, record = CubicSpline(-times[::-1], strain[::-1]), record_of(before=DAY, sources=[])
    signal = tdi_in_time(
        lambda left: np.where(left > -times[-1], spline(left), 0),
        REF._replace(iota=0.0, luminosity_distance=5e4),
        record.detector,
        record.start + record.step * np.arange(record.size),
    )
    record = replace(record, channels=record.channels + signal)
    settings = Settings.load({"search": {"minimum_mass": 1e6}, "waveform": "IMRPhenomXHM"})
    results = Analysis(record, settings, lambda *_: None).search().results
    (source,) = results.sources
    assert source.snr > 500 and abs(source.best_fit["coalescence_time"] - 1e7) < 1500
    assert "does not describe the data" in source.warnings[0]
