"""Noise measured from the data or read from a table, against the noise that was drawn."""

from dataclasses import replace

import numpy as np
import pytest
from common import PHENOM_D, REF, record_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

from lisamesh import InputError
from lisamesh.data.conditioning import choose_noise, generation_from_spectrum, model_weighting
from lisamesh.data.covariance import InverseCovariance
from lisamesh.data.smoothing import smooth_log_power
from lisamesh.physics.constants import DAY, YEAR
from lisamesh.physics.detector import Detector
from lisamesh.settings import Settings

F = np.array([2.5e-4, 6e-4, 2e-3, 5e-3, 2e-2])


def noise_of(days, **changes):
    return record_of(sources=[], before=days * DAY, after=0, **changes)


def measured(record, **noise):
    return choose_noise(record, Settings.load({"noise": noise}), cleaned=True)[0]


def over_the_model(weighting, record):
    return weighting.spectra(F) / model_weighting(record, Settings()).spectra(F)


@pytest.mark.parametrize("generation", [1, 2])
def test_plain_noise_gives_the_model_and_no_lines(generation):
    record = noise_of(30, step=5.0, detector={"tdi_generation": generation})
    noise = measured(record)
    assert noise.weighting.correction.lines.count == 0
    np.testing.assert_allclose(over_the_model(noise.along(REF), record), 1, atol=0.04)
    assert generation_from_spectrum(replace(record, detector=Detector())) == generation


def test_noise_that_is_30_percent_above_its_documents_is_whitened():
    record = noise_of(30)
    f = fft.rfftfreq(record.size, record.step)
    louder = fft.irfft(fft.rfft(record.channels) * np.sqrt(1 + 0.3 / (1 + (f / 1e-3) ** 4)))
    weighting, low = measured(replace(record, channels=louder)).weighting, (f > 2e-4) & (f < 1e-3)
    power = 2 * record.step / record.size * np.abs(fft.rfft(louder * np.hanning(record.size))) ** 2
    assert np.mean(power[:2, low] * weighting(f[low])[:2]) / 0.375 == pytest.approx(1, abs=0.05)


def test_a_level_that_swings_is_followed_to_the_ends():
    record = noise_of(150, step=40.0)

    def level(times):
        return 1 + 0.6 * np.cos(4 * np.pi * times / YEAR)

    swing = np.sqrt(level(record.start + record.step * np.arange(record.size)))
    noise = measured(replace(record, channels=record.channels * swing))
    for time in np.linspace(record.start + DAY, record.end, 6):
        local = noise.along(REF._replace(coalescence_time=time))
        assert over_the_model(local, record)[:2, 2] == pytest.approx(level(time), rel=0.1)


def test_loud_mergers_and_gaps_do_not_raise_the_estimate():
    record = record_of(before=10 * DAY, after=10 * DAY)
    record.channels[:, 5000:7000] = np.nan
    noise = choose_noise(record, Settings(), cleaned=False)[0]
    np.testing.assert_allclose(over_the_model(noise.weighting, record)[0, 1:], 1, atol=0.08)


def test_lines_are_notched_and_overlaps_keep_unit_variance():
    record, rng = noise_of(60, step=30.0), np.random.default_rng(0)
    times, lines = record.step * np.arange(record.size), np.linspace(2e-3, 5e-3, 20) + 1.234e-5
    spectra = record.noise.spectra(lines, record.detector)[0]
    for frequency, size in zip(lines, 200 * np.sqrt(spectra / (60 * DAY)), strict=True):
        record.channels[:2] += size * np.cos(2 * np.pi * frequency * times + 6 * rng.random((2, 1)))
    weighting = measured(record).weighting
    assert weighting.correction.lines.count == pytest.approx(20, abs=3)
    operator = InverseCovariance(weighting, record.step, record.size, record.missing)
    middle = REF._replace(coalescence_time=record.start + 30 * DAY)
    signal = record.signal_of(middle, PHENOM_D)
    norm = np.sum(signal * operator(signal))
    slid = fft.irfft(np.sum(fft.rfft(operator(record.channels)) * fft.rfft(signal).conj(), axis=0))
    assert np.var(slid) / norm == pytest.approx(1, abs=0.05)
    plain = InverseCovariance(
        model_weighting(record, Settings()), 30.0, record.size, record.missing
    )
    assert norm / np.sum(signal * plain(signal)) > 0.85  # unresolved, the lines would leave 0.1


@given(st.floats(0.01, 100), st.integers(2, 10**6))
def test_a_level_spectrum_is_smoothed_to_its_level(level, modes):
    x = np.linspace(0, 5, 200)
    power = level * np.random.default_rng(modes).gamma(modes, 1 / modes, len(x))
    logs = smooth_log_power(x, power, np.full(len(x), modes), 0.2, x, free_level=True)
    np.testing.assert_allclose(logs, np.log(level), atol=0.01 + 0.4 / np.sqrt(modes))


@pytest.fixture
def table():
    record, f = noise_of(5), np.geomspace(5e-5, 0.05, 300)
    return record, np.column_stack([f, *(1.1 * record.noise.spectra(f, record.detector))])


def test_tables_as_people_save_them_give_the_same_noise(table, tmp_path):
    record, rows = table
    np.savetxt(tmp_path / "clean.txt", rows)
    text = "\ufeffMy noise\r\nf;A;E;T\r\n\r\n0;0;0;0\r\n"
    text += "".join(";".join(map(repr, row)) + "\r\n" for row in rows[::-1].tolist()) + ";;;\r\n"
    (tmp_path / "messy.csv").write_bytes(text.encode())
    clean, messy = (measured(record, table=tmp_path / n) for n in ("clean.txt", "messy.csv"))
    np.testing.assert_allclose(over_the_model(clean.weighting, record), 1.1, rtol=0.01)
    np.testing.assert_array_equal(clean.weighting.spectra(F), messy.weighting.spectra(F))


def test_a_line_in_a_table_is_kept(table, tmp_path):
    record, f = table[0], np.arange(5e-5, 0.05, 1e-6)
    line = 1 + 100 * np.exp(-(((f - 3e-3) / 4e-6) ** 2))
    np.savetxt(tmp_path / "a.txt", np.c_[f, record.noise.spectra(f, record.detector)[0] * line])
    weighting, at = measured(record, table=tmp_path / "a.txt").weighting, np.array([3e-3, 3.05e-3])
    total = weighting.spectra(at) * weighting.correction.lines(at)
    np.testing.assert_allclose(
        total[0] / record.noise.spectra(at, record.detector)[0], [90, 1], 0.15
    )
    assert weighting.channels == "AE"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[100:], "runs from .* and the band from"),
        (lambda rows: rows[:, :3], "Line 1 of"),
        (lambda rows: rows * [1, -1, 1, 1], "none negative"),
        (lambda rows: rows * [1, 4, 4, 4], "times the power"),
    ],
)
def test_bad_tables_name_their_cause(table, tmp_path, change, message):
    np.savetxt(tmp_path / "a.txt", change(table[1]))
    with pytest.raises(InputError, match=message):
        measured(table[0], table=tmp_path / "a.txt")


def test_scattered_gaps_do_not_hide_the_noise():
    record = noise_of(4)
    record.channels[:] *= 1.2
    record.channels[:, ::4000] = np.nan
    noise, origin = choose_noise(record, Settings(), cleaned=True)
    assert origin == "measured"
    np.testing.assert_allclose(over_the_model(noise.weighting, record), 1.44, rtol=0.08)


@pytest.mark.parametrize(("period", "length"), [(300, 1), (1440, 200)])
def test_gaps_too_dense_to_measure_between_are_filled(period, length):
    record = noise_of(4, noise={"confusion": True})
    record.channels[:] *= 1.2
    record.channels[:, np.arange(record.size) % period < length] = np.nan
    np.testing.assert_allclose(over_the_model(measured(record).weighting, record)[0], 1.44, 0.08)


def test_gaps_too_dense_and_too_long_to_fill_need_a_model():
    record = noise_of(4)
    record.channels[:, np.arange(record.size) % 1000 < 500] = np.nan
    with pytest.raises(InputError, match="cannot be measured between them"):
        measured(record)
    assert not measured(record, model="SciRDv1").weighting.noise.confusion
