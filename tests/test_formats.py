"""Each challenge's layout, arrays, spans, decimation, limits and `inspect`."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from common import REF, assert_contains, record_of
from hypothesis import given
from hypothesis import strategies as st
from layouts import LASER, WRITERS, columns_of, table_of, write_mojito, write_radler, write_training
from scipy import fft

import lisamesh
from lisamesh import InputError
from lisamesh.cli import main
from lisamesh.data import pieces
from lisamesh.data.conditioning import generation_from_spectrum
from lisamesh.data.reading import read_record
from lisamesh.data.record import TdiRecord
from lisamesh.data.stretch import decimated
from lisamesh.inspection import inspect
from lisamesh.physics.constants import DAY, HOUR, YEAR
from lisamesh.settings import DetectorSettings

TDI_1, TDI_2 = (DetectorSettings(tdi_generation=n) for n in (1, 2))
TURNED = {"tdi_generation": 2, "initial_position": 0.3, "initial_rotation": 1.0}


@pytest.fixture(scope="module")
def noise():
    return record_of(sources=[], before=DAY, after=0, detector={"tdi_generation": 2})


def assert_same_samples(read, record, tolerance=1e-14):
    assert (read.start, read.step) == pytest.approx((record.start, record.step), rel=1e-12)
    scale = np.nanmax(np.abs(record.channels))
    np.testing.assert_allclose(read.channels, record.channels, rtol=0, atol=tolerance * scale)


def with_gaps(record, *gaps):
    record = replace(record, channels=record.channels.copy())
    for first, last in gaps:
        record.channels[:, first:last] = np.nan
    return record


@pytest.mark.parametrize("layout", WRITERS)
def test_each_layout_gives_the_same_record(tmp_path, layout):
    detector = {
        "Sangria (blind)": {"tdi_generation": 2},
        "Radler": TURNED | {"tdi_generation": 1},
    }.get(layout, TURNED | {"orbit": "keplerian"})
    record = record_of(sources=[], before=DAY, after=0, detector=detector)
    record = with_gaps(record, (300, 301), (4000, 4500))
    read = read_record(WRITERS[layout](tmp_path / "a.h5", record))
    assert_same_samples(read, record)
    assert (read.format, read.detector.tdi_generation) == (layout, detector["tdi_generation"])
    times = np.linspace(record.start, record.end, 7)
    positions = (r.detector.orbit.positions(times) for r in (read, record))
    np.testing.assert_allclose(*positions, rtol=0, atol=1e-5)


def test_layouts_give_the_same_catalogue_and_posteriors(tmp_path):
    """Mojito's copy is in two files, has twice the rate, and lists its orbits."""
    span = {"before": DAY, "after": DAY / 4, "step": 2.5, "detector": {"tdi_generation": 2}}
    truth = REF._replace(luminosity_distance=1e5)
    whole, signal = record_of(truth, **span), record_of(truth, **span, zero_noise=True)
    parts = [signal, replace(whole, channels=whole.channels - signal.channels)]
    files = [write_mojito(tmp_path / f"{n}.h5", part) for n, part in enumerate(parts)]
    config = {"search": {"minimum_mass": 1e6}, "channels": "AE", "waveform": "IMRPhenomD"}
    (one,), (two,) = (
        lisamesh.run(data, config=config, samples=1000).sources
        for data in (write_training(tmp_path / "a.h5", decimated(whole, 4)), files)
    )
    assert_contains(two.samples, truth)
    assert two.snr == pytest.approx(one.snr, rel=0.02)
    for name in ("chirp_mass", "mass_ratio", "spin_1z", "luminosity_distance", "lisa_time"):
        first, second = (np.quantile(s.samples[name], [0.16, 0.5, 0.84]) for s in (one, two))
        np.testing.assert_allclose(second, first, rtol=0, atol=0.3 * one.samples[name].std())


def test_mojito_files_add_and_their_flags_combine(tmp_path, noise):
    one = write_mojito(tmp_path / "1.h5", with_gaps(noise, (10, 20)))
    two = write_mojito(tmp_path / "2.h5", with_gaps(noise, (15, 30)))
    with h5py.File(one, "r+") as file:
        del file["orbits"]
    doubled = replace(noise, channels=2 * noise.channels)
    assert_same_samples(read_record([one, two]), with_gaps(doubled, (10, 30)))
    turned = record_of(sources=[], before=DAY, after=0, detector=TURNED)
    for files, cause in (
        ([one], "holds no orbits"),
        ([two, two], "given twice"),
        ([two, write_mojito(tmp_path / "3.h5", replace(noise, start=9e6))], "same sampling"),
        ([two, write_mojito(tmp_path / "4.h5", turned)], "different orbits"),
        ([two, write_radler(tmp_path / "5.h5", noise)], "Only Mojito"),
    ):
        with pytest.raises(InputError, match=cause):
            read_record(files)


def test_orbits_that_end_before_the_merger_give_both_times(tmp_path):
    path = write_mojito(tmp_path / "a.h5", record_of(after=HOUR), orbit_end=1e7 - 4 * HOUR)
    with pytest.raises(InputError, match=r"to 9994400 s, and the data from 9654400 to 10003600 s"):
        lisamesh.run(path)


def test_arrays_in_any_usual_form(noise):
    record = with_gaps(noise, (100, 103))
    named, whole = columns_of(record), columns_of(noise)
    plain, gap = np.array(list(named.values())), np.isnan(named["X"])
    for data in (
        named,
        plain,
        plain.T,
        list(plain),
        table_of(record),
        {"Time": named["t"], "x": list(named["X"]), "y": whole["Y"], "z": whole["Z"]},
        {"t": named["t"]} | dict(zip("AET", record.channels, strict=True)),
        {"time": named["t"]} | dict(zip("aet", record.channels, strict=True)),
        whole | {"flags": gap},
        whole | {"Y": np.ma.array(whole["Y"], mask=gap)},
        {name: column[~gap] for name, column in named.items()},
    ):
        read = read_record(data)
        assert_same_samples(read, record)
        assert read.detector == record.detector
    for data, cause in (
        (noise.channels, "has shape"),
        (dict(zip("AET", noise.channels, strict=True)), "has the columns A, E, T"),
        (named | {"X": named["X"][1:]}, "all of one length"),
        (named | {"X": named["X"] + 0j}, "real numbers"),
    ):
        with pytest.raises(InputError, match=cause):
            read_record(data)


def test_spans_are_on_the_datas_clock(noise):
    data = columns_of(replace(noise, start=DAY))
    expected = replace(noise, start=DAY).between(30 * HOUR, 36 * HOUR)
    for since, until in ((108000, 129600.0), ("1.25d", "36 H"), ("1.08e5", "2160min")):
        assert_same_samples(read_record(data, TDI_2, since, until), expected)
    assert read_record(data, TDI_2, 0, "1y").size == noise.size
    for since, until, cause in (
        (1.25, 1.5, "runs from 86400 to 172800 s"),
        ("3d", None, "runs from 86400 to 172800 s"),
        ("2d", "1d", "in order"),
        ("5m", None, "--from is '5m'"),
        (None, "nan", "--until is 'nan'"),
    ):
        with pytest.raises(InputError, match=cause):
            read_record(data, TDI_2, since, until)


@given(
    st.sampled_from([0.25, 1 / 3, 2.5]),
    st.lists(st.tuples(st.integers(3000, 17000), st.sampled_from([1, 2, 50, 900])), max_size=3),
    st.sampled_from([2000, 5003, 1 << 18]),
    st.booleans(),
)
def test_reading_in_pieces_equals_decimating_the_whole(step, gaps, piece, rows_are_absent):
    channels = 1e-20 * np.random.default_rng(0).standard_normal((3, 20011))
    whole, factor = TdiRecord(channels, 97729089.327664, step), round(5 / step)
    holed = with_gaps(whole, *((first, first + size) for first, size in gaps))
    data = columns_of(holed)
    if rows_are_absent:
        data = {name: np.delete(column, holed.missing) for name, column in data.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "_PIECE", piece)
        read = read_record(data, TDI_1)
    expected = decimated(whole, factor)
    distances = factor * (24 + np.arange(expected.size))[:, None] - holed.missing
    expected.channels[:, np.any(np.abs(distances) <= 24 * factor, axis=1)] = np.nan
    assert_same_samples(read, expected)
    assert read.pass_band == pytest.approx(0.08)


def test_gaps_at_the_ends_are_cut_off(noise):
    read = read_record(columns_of(with_gaps(noise, (0, 50), (8000, None))), TDI_2)
    assert_same_samples(read, noise.between(noise.start + 500, noise.start + 80000))


@pytest.mark.parametrize(
    ("step", "length", "cause"),
    [(0.25, 12 * YEAR, "spans 12 years, and the limit is 11"), (0.01, YEAR, "limit is 16 Hz")],
)
def test_past_a_limit_nothing_is_read(tmp_path, noise, step, length, cause):
    """These files would not fit in memory. HDF5 stores nothing of datasets never written."""
    with h5py.File(path := write_mojito(tmp_path / "a.h5", noise), "r+") as file:
        file["tdis/sampling"].attrs.update(dt=step, size=(size := int(length / step)))
        for name in ("X2", "Y2", "Z2", "tdi_flags"):
            del file["tdis"][name]
            file["tdis"].create_dataset(name, (size,), float, chunks=(4096,))
    with pytest.raises(InputError, match=cause):
        read_record(path)
    if step == 0.25:
        assert read_record(path, until=noise.start + 2 * HOUR).size == 2 * 720 - 48


def test_inspect_says_what_it_found_and_assumed(tmp_path, noise, capsys):
    louder = with_gaps(replace(noise, channels=1.3 * noise.channels), (100, 101), (1000, 1360))
    path = WRITERS["Sangria (blind)"](tmp_path / "a.h5", louder)
    found = inspect(path)
    assert (found.start, found.end, found.step, found.tdi_generation) == (9913600, 1e7, 10, 2)
    assert found.gaps == [(9914600, 9914610), (9923600, 9927200)]
    assert [row["over_model"] for row in found.noise[-4:]] == pytest.approx([1.69] * 4, rel=0.2)
    assert main(["inspect", str(path), "--from", "9920000"]) == 0
    printed = capsys.readouterr().out
    for words in ("blind", "9920000 to 10000000 s", "3600 s from 9923600 s", "were assumed"):
        assert words in printed


def integrated(record):
    """The integral over time, of a record that is taken to be periodic."""
    f = np.maximum(fft.rfftfreq(record.size, record.step), 5e-5)
    return fft.irfft(fft.rfft(record.channels) / (2j * np.pi * f), record.size)


@pytest.mark.parametrize(
    ("layout", "change", "cause"),
    [
        ("Sangria", lambda r: LASER * r.channels, "in fractional frequency, but .* TDI 2 in Hz"),
        ("Sangria (blind)", lambda r: LASER * r.channels, "in fractional frequency, but .* in Hz"),
        ("Mojito L1", lambda r: r.channels / LASER, "in Hz, but .* in fractional frequency"),
        ("Spritz", lambda r: integrated(r) * 299792458, "TDI 2 in metres"),
        ("Radler", lambda r: r.channels, "declared as TDI 1, but their spectrum is that of TDI 2"),
    ],
)
def test_a_spectrum_that_contradicts_the_file_names_both(tmp_path, noise, layout, change, cause):
    path = WRITERS[layout](tmp_path / "a.h5", replace(noise, channels=change(noise)))
    for command in (inspect, lisamesh.run):
        with pytest.raises(InputError, match=cause):
            command(path)


@pytest.mark.parametrize("generation", [1, 2])
def test_strain_is_not_taken_for_fractional_frequency(tmp_path, generation):
    record = record_of(sources=[], detector={"tdi_generation": generation})
    path = write_training(tmp_path / "a.h5", replace(record, channels=integrated(record) / 8.339))
    with pytest.raises(InputError, match=f"that of TDI {generation} in strain"):
        inspect(path)


def test_coarse_tdi_2_declared_as_tdi_1_does_not_pass_for_data_without_noise(tmp_path):
    record = record_of(sources=[], before=20 * DAY, step=300.0, detector={"tdi_generation": 2})
    with pytest.raises(InputError, match="declared as TDI 1, but their spectrum is that of TDI 2"):
        inspect(write_radler(tmp_path / "a.h5", record))


@pytest.mark.parametrize("generation", [1, 2])
def test_one_day_with_a_loud_galaxy_shows_its_tdi_generation(generation):
    span = {"before": DAY, "after": 0.0, "detector": {"tdi_generation": generation}}
    quiet, loud = (record_of(sources=[], **span, noise={"confusion": c}) for c in (False, True))
    record = replace(quiet, channels=quiet.channels + 3 * (loud.channels - quiet.channels))
    assert generation_from_spectrum(record) == generation
