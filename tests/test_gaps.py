"""Gaps of every length: the scatter that they leave, and the mergers that they hide."""

import numpy as np
import pytest
from common import PHENOM_D, REF, exact_of, record_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, linalg

from lisamesh.analysis import Analysis, _Scene
from lisamesh.data.conditioning import choose_noise, model_weighting
from lisamesh.data.covariance import InverseCovariance
from lisamesh.data.gaps import MOST_INPAINTED, pieces
from lisamesh.data.stretch import sides_of_gaps, stretch_of
from lisamesh.detection.bridging import other_sides
from lisamesh.detection.candidates import Candidate
from lisamesh.physics.constants import DAY, HOUR
from lisamesh.physics.frames import lisa_time
from lisamesh.physics.orbits import EqualArmOrbit
from lisamesh.physics.parameters import Source, to_smooth
from lisamesh.settings import Settings

ARRIVAL = float(lisa_time(REF, EqualArmOrbit()))


def gaps(*spans):
    return (ARRIVAL + np.array(spans, float)).tolist()


@given(st.lists(st.tuples(st.integers(0, 20000), st.integers(1, 1500)), max_size=30))
def test_pieces_hold_every_sample_that_is_there_and_few_that_are_not(spans):
    absent, held = np.zeros(20000, bool), np.zeros(20000, int)
    for first, length in spans:
        absent[first : first + length] = True
    for first, stop in pieces(len(absent), np.flatnonzero(absent)):
        held[first:stop] += 1
        assert absent[first:stop].sum() <= MOST_INPAINTED
        assert not absent[[first, stop - 1]].any()
    assert np.all(held[~absent] == 1)


def variances_over_stated(record, source):
    """For every combination of parameters: its fit's true variance over the likelihood's."""
    exact = exact_of(record, source)
    steps = np.array([1e-5 * source.mass_1, 1e-5 * source.mass_2, 1e-4, 1e-4, 10, *[1e-3] * 5, 0.1])
    slopes = [exact.template(Source(*source + move)) for move in np.diag(steps)]
    slopes = np.array(slopes) - exact.template(source)
    weighted = np.array([exact.inverse_covariance(slope) for slope in slopes])
    period, step = 2 * fft.next_fast_len(exact.stretch.size), exact.stretch.step
    noise = record.noise.spectra(np.maximum(fft.rfftfreq(period, step), 1e-5), record.detector)
    coloured = fft.irfft(fft.rfft(weighted, period) * noise / (2 * step))[..., : slopes.shape[2]]
    true, stated = (np.einsum("ict,jct->ij", weighted, other) for other in (coloured, slopes))
    return linalg.eigvalsh(true, (stated + stated.T) / 2)


@pytest.mark.parametrize(
    ("mass", "spans"),
    [
        (1e6, [(-9 * HOUR, -2 * HOUR)]),
        (1e6, [(-2 * DAY, -DAY), (-HOUR, -HOUR + 10), (300, DAY / 2)]),
        (2e7, [(-DAY, -2 * HOUR), (2 * HOUR, DAY / 2)]),
        (1e6, [(start, start + 600) for start in np.arange(-DAY, DAY / 2, HOUR) - 1000]),
    ],
)
def test_intervals_are_calibrated(mass, spans):
    source = REF._replace(mass_1=mass, mass_2=mass / 2)
    ratios = variances_over_stated(record_of(before=2.5 * DAY, gaps=gaps(*spans)), source)
    assert 0.7 < ratios.min() <= ratios.max() < 1.02
    assert np.median(ratios) == pytest.approx(1, abs=0.03)


def test_lines_stay_notched_in_pieces_shorter_than_their_filter():
    starts = 1e7 - DAY * np.array([55, 44, 41, 40, 28, 15, 14.5])
    spans = np.column_stack([starts, starts + [7, 7, 7, 7, 60, 9, 9] * np.array(HOUR)]).tolist()
    record = record_of(sources=[], before=60 * DAY, after=0, step=20.0, gaps=spans)
    times, lines = record.step * np.arange(record.size), np.linspace(2e-3, 5e-3, 20) + 1.234e-5
    sizes = 200 * np.sqrt(record.noise.spectra(lines, record.detector)[0] / (60 * DAY))
    for frequency, size, phase in zip(lines, sizes, range(20), strict=True):
        record.channels[:2] += size * np.cos(2 * np.pi * frequency * times + [[phase], [2 * phase]])
    weighting = choose_noise(record, Settings(), cleaned=True)[0].weighting
    assert weighting.correction.lines.count >= 20  # gaps give them sidelobes
    operator = InverseCovariance(weighting, record.step, record.size, record.missing)
    weighted = operator(np.nan_to_num(record.channels))
    wave = record.signal_of(REF._replace(coalescence_time=record.start + 30 * DAY), PHENOM_D)
    slid = fft.irfft(np.sum(fft.rfft(weighted) * fft.rfft(wave).conj(), axis=0))
    for first, last in ((6, 15), (19.35, 19.95), (20.5, 31)):  # days, within three pieces
        delays = np.arange(*(np.array([first, last]) - 30) * DAY / record.step, dtype=int)
        middle = np.roll(wave, delays[len(delays) // 2], axis=1)
        assert 0.75 < np.var(slid[delays]) / np.sum(middle * operator(middle)) < 1.1


def test_a_stretch_with_a_far_gap_is_decimated_and_keeps_its_likelihood():
    heavy = REF._replace(mass_1=4e6, mass_2=2e6, luminosity_distance=1e5)
    record = record_of(heavy, after=2 * DAY, zero_noise=True, gaps=gaps((-2 * DAY, -1.8 * DAY)))
    weighting = model_weighting(record, Settings())
    stretch = stretch_of(record, weighting, PHENOM_D, heavy)[0]
    assert stretch.step > 2 * record.step
    assert len(stretch.missing) * stretch.step == pytest.approx(0.2 * DAY, rel=0.2)
    exact = exact_of(record, heavy)
    left = np.nan_to_num(stretch.channels - exact.template(heavy))
    assert np.sum(left * exact.inverse_covariance(left)) < 0.01


def test_a_merger_in_a_long_gap_is_found_once_and_inferred_from_before_it():
    record = record_of(gaps=gaps((-3 * HOUR, 4 * HOUR)))
    analysis = Analysis(record, Settings.load({"search": {"minimum_mass": 1e6}}), lambda *_: None)
    findings = analysis.search()
    (source,) = findings.results.sources
    true, fitted = exact_of(record).evaluate(np.array([REF, Source.of(source.best_fit)]))
    assert fitted > true - 3
    assert findings.results.glitches == source.warnings == []
    job = _Scene(analysis, findings, None).measurement(0)
    assert job.found.checks["side_of_gap"] == "before"
    assert job.stretch.end <= ARRIVAL - 3 * HOUR + record.step


@pytest.mark.parametrize(
    ("span", "doubted", "expected"),
    [
        ((-300, 300), False, [(-DAY, -300)]),
        ((-DAY / 2, -200), False, [(-DAY, -DAY / 2), (-200, DAY)]),
        ((-DAY / 2, -HOUR), True, [(-DAY, -DAY / 2), (-HOUR, DAY)]),
        ((-DAY / 2, -HOUR), False, []),
        ((-5, 5), False, []),
    ],
)
def test_which_sides_of_a_gap_can_give_a_posterior(span, doubted, expected):
    source = REF._replace(coalescence_time=ARRIVAL)
    record = record_of(source, before=DAY, sources=[], gaps=gaps(span))
    sides = sides_of_gaps(record, REF, ARRIVAL, doubted)
    assert not any(len(side.missing) for side in sides)
    np.testing.assert_allclose([(s.start, s.end) for s in sides], gaps(*expected), atol=10, rtol=0)


@pytest.mark.parametrize(
    ("mass", "time", "snr", "joined"),
    [
        pytest.param(8e7, -8e3, 12, True, id="a heavy merger just before the gap"),
        pytest.param(8e7, -8e3, 60, False, id="too loud to be left over"),
        pytest.param(2e6, -8e3, 12, False, id="light, so clear of the gap"),
    ],
)
def test_a_faint_source_across_a_gap_is_the_loud_one_again(mass, time, snr, joined):
    def candidate(mass, time, snr):
        fit = REF._replace(mass_1=mass / 2, mass_2=mass / 2)
        return Candidate(fit, np.array([[*to_smooth(fit.intrinsic), time, 0, 0]]), snr, 0, True, {})

    faint, loud = candidate(mass, time, snr), candidate(1e7, 7e3, 80)
    assert other_sides([loud, faint], np.array([[0, 6e3]])) == ({faint: loud} if joined else {})
