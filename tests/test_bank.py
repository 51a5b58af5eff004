"""Stage 2: the bank, its filter, its background, and the F-statistic at the data's end."""

from dataclasses import replace

import numpy as np
import pytest
from common import PHENOM_D, REF, exact_of, record_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft
from scipy.interpolate import CubicSpline

from lisamesh.data.conditioning import model_weighting
from lisamesh.data.covariance import InverseCovariance
from lisamesh.data.noise_estimate import NoiseEstimate
from lisamesh.detection.bank import MINIMAL_MATCH, mean_response, place_templates
from lisamesh.detection.matched_filter import MatchedFilter
from lisamesh.detection.peaks import Landscape, search_box
from lisamesh.detection.shapes import Draws, shapes_of
from lisamesh.detection.significance import Background
from lisamesh.detection.whitened import WhitenedData
from lisamesh.detection.zoom import zoom
from lisamesh.likelihood.fstatistic import FStatistic
from lisamesh.physics.constants import DAY, YEAR
from lisamesh.physics.frames import all_columns
from lisamesh.physics.parameters import to_smooth
from lisamesh.settings import Settings

CONFUSED = {"noise": {"confusion": True}}
NOISE = record_of(sources=[], before=10 * DAY, after=0, **CONFUSED)
WEIGHTING = model_weighting(NOISE, Settings())


@pytest.fixture(scope="module")
def bank():
    return MatchedFilter(place_templates(PHENOM_D, WEIGHTING, (1e5, 1e8), 30 * DAY))


def whitened(record):
    return WhitenedData(record, NoiseEstimate(WEIGHTING), PHENOM_D)


def point_of(source):
    columns = all_columns(source, NOISE.detector.orbit)
    sky = (columns[name] for name in ("lisa_time", "lisa_longitude", "lisa_latitude"))
    return np.array([*to_smooth(source.intrinsic), *sky])


def alone(source):
    """Its noise-free data, and its SNR."""
    signal = NOISE.signal_of(source, PHENOM_D)
    operator = InverseCovariance(WEIGHTING, NOISE.step, NOISE.size, NOISE.missing)
    return whitened(replace(NOISE, channels=signal)), np.sqrt(np.sum(signal * operator(signal)))


@given(st.integers(0, 399), st.floats(5, 8))
def test_stretched_shapes_are_lals_waveforms(shape, log_mass):
    shapes, draws = shapes_of(PHENOM_D, 1e5), Draws(np.array([shape]), np.array([10**log_mass]))
    f = np.geomspace(2e2, 1.2e4, 50) / 10**log_mass
    (amplitude,), (phase,) = shapes(draws, f)
    ratio = amplitude * np.exp(1j * phase) / PHENOM_D(shapes.intrinsic(draws)[0], f)[0]
    np.testing.assert_allclose(ratio / abs(ratio[0]), 1, atol=0.02)


@pytest.mark.parametrize("chirp", [5e4, 2e6])
def test_the_filter_equals_one_plain_fft_for_each_template(bank, chirp):
    whole = [i for i, group in enumerate(bank.bank) if not group.late]
    index = min(whole, key=lambda i: abs(np.log(bank.bank[i].chirp_mass / chirp)))
    group, span = bank.bank[index], (NOISE.start + 5 * DAY, NOISE.end - DAY)
    triggers = bank(whitened(replace(NOISE, channels=3 * NOISE.channels)), [index], *span).triggers
    f = fft.rfftfreq(NOISE.size, NOISE.step)
    inside = (f > group.frequencies[0]) & (f < group.frequencies[-1])
    f, operator = f[inside], InverseCovariance(WEIGHTING, NOISE.step, NOISE.size, NOISE.missing)
    spacing = f[1] - f[0]
    data = 2 * spacing * fft.rfft(operator(3 * NOISE.channels))[:2, inside]
    for trigger in triggers[:10]:
        row = np.argmin(np.abs(group.points - trigger["point"][:4]).sum(axis=1))
        size, phase = (
            CubicSpline(group.frequencies, p[row])(f) for p in (group.amplitudes, group.phases)
        )
        template = size * np.exp(1j * phase - 2j * np.pi * f * (trigger["seen"] - NOISE.start))
        template *= mean_response(WEIGHTING, f)
        norm = 4 * spacing * WEIGHTING(f)[0] @ np.abs(template) ** 2
        expected = np.linalg.norm(data @ template.conj()) / np.sqrt(norm)
        assert trigger["snr"] == pytest.approx(expected, rel=0.01)
    assert len(triggers) > 10


@pytest.mark.parametrize("log_mass", np.linspace(5.1, 7.7, 8))
def test_the_bank_meets_its_minimal_match(bank, log_mass):
    rng = np.random.default_rng(int(100 * log_mass))
    ratio, spin_1, spin_2, iota = rng.uniform([0.1, -0.99, -0.99, 0], [1, 0.99, 0.99, np.pi])
    primary = 10**log_mass / (1 + ratio)
    source = REF._replace(mass_1=primary, mass_2=primary * ratio, spin_1z=spin_1, spin_2z=spin_2)
    source = source._replace(iota=iota, luminosity_distance=100.0, coalescence_time=1e7 - DAY)
    (data, snr), chirp = alone(source), point_of(source)[0]
    near = [i for i, g in enumerate(bank.bank) if abs(np.log(g.chirp_mass) - chirp) < 0.8]
    best = bank(data, near, 1e7 - 2 * DAY, 1e7 - 1000).triggers["snr"].max()
    assert MINIMAL_MATCH < best / snr < 1.01


def test_the_finer_banks_reach_their_match():
    source = REF._replace(coalescence_time=1e7 - DAY)
    data, snr = alone(source)
    start = point_of(source)[:5] + [0.02, 0.3, -0.2, 0.3, 20]
    assert 0.995 < zoom(data, start[None], 1e-3)[0].snr / snr / 0.99 < 1.02  # 1% is below 1 mHz


def test_noise_triggers_come_at_no_more_than_their_stated_rate(bank):
    groups = [i for i, g in enumerate(bank.bank) if g.chirp_mass > 1e5 and not g.late]
    record = record_of(sources=[], before=100 * DAY, after=0, **CONFUSED)
    scan = bank(whitened(record), groups, record.start, record.end)
    background = Background([bank.bank[i] for i in groups], scan.counts, 100 * DAY)
    levels = np.zeros(len(bank.bank))
    levels[groups] = background.thresholds(100 * YEAR / (100 * DAY))
    assert 30 < np.sum(scan.triggers["snr"] > levels[scan.triggers["group"]]) < 110
    assert background.rate(background.thresholds(0.01)[0], 0) == pytest.approx(0.01)


def test_noise_that_is_louder_than_stated_raises_the_threshold(bank):
    groups = [i for i, g in enumerate(bank.bank) if 1e5 < g.chirp_mass < 1e6 and not g.late]
    plain, louder = (
        Background(
            [bank.bank[i] for i in groups],
            bank(whitened(replace(NOISE, channels=size * NOISE.channels)), groups, 0, 1e7).counts,
            10 * DAY,
        ).thresholds(0.01)[0]
        for size in (1, 1.08)
    )
    assert louder / plain == pytest.approx(1.08, abs=0.02)


@pytest.mark.parametrize("late", [-DAY, -100, 300, 5000, 2 * DAY])
def test_the_f_statistic_knows_where_the_data_end(late):
    source = REF._replace(coalescence_time=1e7 + late)
    (data, snr), point = alone(source), point_of(source)
    landscape = Landscape(
        FStatistic(data.model, data.along_track(point), point), search_box(PHENOM_D)
    )
    fit = landscape.source_at(point)
    exact = exact_of(replace(NOISE, channels=NOISE.signal_of(source, PHENOM_D)), source)
    assert np.sqrt(2 * landscape.heights(point[None])[0]) == pytest.approx(snr, rel=0.05)
    assert exact.evaluate(fit.batch)[0] == pytest.approx(snr**2 / 2, rel=0.03)
