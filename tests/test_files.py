"""Data files, settings files and output folders, good and bad."""

import shutil

import h5py
import numpy as np
import pytest
from common import REF, record_of, simulation

import lisamesh
from lisamesh import InputError
from lisamesh.data.conditioning import choose_noise
from lisamesh.data.reading import read_record
from lisamesh.files import staging
from lisamesh.settings import Settings


@pytest.fixture
def copy(data_file, tmp_path):
    return shutil.copy(data_file, tmp_path / "copy.h5")


def edit(path, name, change):
    with h5py.File(path, "r+") as file:
        value = change(file.pop(name)[()])
        if value is not None:
            file[name] = value


def test_a_simulation_reads_back(tmp_path):
    detector = {"tdi_generation": 2, "initial_rotation": 1.0}
    changes = {"detector": detector, "noise": {"model": "Sangria", "confusion": True}}
    lisamesh.simulate(simulation(**changes), tmp_path / "a.h5")
    read, made = read_record(tmp_path / "a.h5"), record_of(**changes)
    assert (read.start, read.step, read.detector, read.noise) == (
        made.start,
        10,
        made.detector,
        made.noise,
    )
    assert (read.noise.optical, read.detector.tdi_generation) == (7.9e-12, 2)
    np.testing.assert_allclose(
        read.channels, made.channels, rtol=0, atol=1e-14 * abs(made.channels).max()
    )


def test_the_catalogue_has_the_challenges_angles(tmp_path):
    """Source 4 of the Sangria training set."""
    source = REF._replace(
        ecliptic_latitude=-0.30300442294174235,
        ecliptic_longitude=1.2925183861048521,
        iota=2.2517895222056112,
        psi=-1.8503700516659007,
    )
    lisamesh.simulate(simulation(source), tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        row = file["sky/mbhb/cat"][0, 0]
    assert (row["InitialPolarAngleL"], row["InitialAzimuthalAngleL"]) == pytest.approx(
        (2.69198245, 1.8083985)
    )


def test_single_precision_flat_and_lower_case_tables_read_the_same(data_file, copy):
    edit(
        copy,
        "obs/tdi",
        lambda t: t[:, 0].astype([("t", "f8"), ("x", "f4"), ("y", "f4"), ("z", "f4")]),
    )
    expected = read_record(data_file).channels
    np.testing.assert_allclose(
        read_record(copy).channels, expected, rtol=0, atol=2e-7 * abs(expected).max()
    )


def test_sangrias_own_noise_settings_are_recognised(copy):
    for key, value in {
        "accnoise": 2.4e-15,
        "readoutnoise": 6.35e-12,
        "backlinknoise": 3e-12,
    }.items():
        edit(copy, f"obs/config/{key}", lambda _, value=value: value)
    record = read_record(copy)
    assert (record.noise.optical, record.pass_band) == (7.9e-12, 0.05)


def with_value(field, row, value):
    def change(table):
        table[field][row] = value
        return table

    return change


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("obs/tdi", lambda table: None, "no table obs/tdi"),
        ("obs/tdi", lambda table: np.zeros((100, 4)), "no table obs/tdi"),
        ("obs/tdi", lambda table: table[:10], "too short"),
        ("obs/tdi", lambda table: table[::-1], "uneven time axis"),
        ("obs/tdi", lambda table: np.insert(table, 50, table[50], 0), "axis: a step of 0 s"),
        ("obs/tdi", with_value("t", 5000, 9704403), "step of 13 s at t = 9704390 s"),
        ("obs/tdi", with_value("t", -1, 9700000), "uneven time axis"),
        ("obs/tdi", with_value("t", -1, 4e8), "spans 12.4 years, and the limit is 11"),
        ("obs/tdi", with_value("X", slice(9, None), np.nan), "only 9 samples"),
        ("obs/tdi", with_value("Z", 7, -999), "value of -999 at t = 9654470 s"),
        ("obs/config/initial_position", lambda _: np.nan, "detector.initial_position"),
        ("obs/config/accnoise", lambda _: 3.0, "bad entry"),
        ("obs/tdi", with_value("Y", 7, np.inf), "value of inf at t = 9654470 s"),
        ("obs/tdi", with_value("t", 7, np.nan), "time that is not finite"),
        ("obs/config/orbit_type", lambda _: "numerical", "path of their lisaorbits file"),
        ("obs/config/nominal_arm_length", lambda _: "long", "bad entry"),
        ("instru/config/TDI_GENERATION", lambda _: 3, "detector.tdi_generation"),
    ],
)
def test_bad_data_name_their_cause(copy, name, change, message):
    edit(copy, name, change)
    with pytest.raises(InputError, match=message):
        read_record(copy)


def test_truncated_foreign_and_missing_files(data_file, tmp_path):
    (tmp_path / "cut.h5").write_bytes(data_file.read_bytes()[:500_000])
    (tmp_path / "text.h5").write_text("t,X,Y,Z\n")
    for name, message in {
        "cut.h5": "truncated",
        "text.h5": "not HDF5",
        "none.h5": "no file",
    }.items():
        with pytest.raises(InputError, match=message):
            lisamesh.search(tmp_path / name)


@pytest.mark.parametrize("confusion", [False, True])
def test_confusion_noise_is_recognised(confusion):
    settings = Settings.load({"noise": {"model": "SciRDv1"}})
    noise, origin = choose_noise(record_of(noise={"confusion": confusion}), settings, cleaned=False)
    assert (noise.weighting.noise.confusion, origin) == (confusion, "model")


def test_the_wrong_tdi_generation_is_an_error_that_names_both(data_file):
    with pytest.raises(InputError, match="declared as TDI 2, but their spectrum is that of TDI 1"):
        lisamesh.run(data_file, config={"detector": {"tdi_generation": 2}})


def test_a_noise_model_that_is_too_quiet_is_an_error(data_file):
    with pytest.raises(InputError, match="times the power of the noise that was given"):
        lisamesh.run(data_file, config={"noise": {"optical": 12e-12}})


def test_settings_as_people_save_them(tmp_path):
    text = '\ufeffWaveform = "imrphenomd"\r\n\r\n[Noise]\r\nModel = "SciRDv1"\r\n'
    text += "[priors]\r\nSpin_1z = [0, 0.5]\r\n"
    (tmp_path / "a.toml").write_bytes(text.encode())
    clean = {
        "waveform": "IMRPhenomD",
        "noise": {"model": "scirdv1"},
        "priors": {"spin_1z": {"minimum": 0, "maximum": 0.5}},
    }
    assert Settings.load(tmp_path / "a.toml") == Settings.load(clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sampels = 5", "Did you mean 'samples'"),
        ("[noise]\nconfusoin = true", "In noise: .* Did you mean 'confusion'"),
        ("samples = -5", "In samples: .*not -5"),
        ("[band]\nminimum = nan", "band.minimum"),
        ("waveform = 'IMRPhenomQ'", "Choose from: IMRPhenomD"),
        ("seed = ", "not TOML.*line 1"),
    ],
)
def test_bad_settings_name_their_cause(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text + "\n")
    with pytest.raises(InputError, match=message):
        Settings.load(tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"coalescence_time": 0.5}, "in seconds"),
        ({"luminosity_distance": 36.68}, "in Mpc"),
        ({"iota": 60.0}, "rad"),
    ],
)
def test_a_wrong_unit_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        record_of(sources=[REF._asdict() | changes])


def test_columns_that_contradict_each_other_are_refused():
    with pytest.raises(InputError, match="chirp_mass = 5000000, but"):
        record_of(sources=[REF._asdict() | {"chirp_mass": 5e6}])


@pytest.mark.parametrize(("scale", "message"), [(0.1, "times the power"), (0.0, "zeros")])
def test_wrongly_scaled_data_are_refused(copy, scale, message):
    def scaled(table):
        for name in "XYZ":
            table[name] *= scale
        return table

    edit(copy, "obs/tdi", scaled)
    with pytest.raises(InputError, match=message):
        lisamesh.run(copy)


def test_staging_replaces_only_its_own_files_and_only_on_success(tmp_path):
    def contents():
        return {
            p.relative_to(tmp_path).as_posix(): p.read_text()
            for p in tmp_path.rglob("*")
            if p.is_file()
        }

    before = {"index": "old", "notes": "mine", "a/part": "old"}
    for name, text in before.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with pytest.raises(KeyboardInterrupt), staging(tmp_path, "index", ["a/part"]) as new:
        (new / "index").write_text("new")
        raise KeyboardInterrupt
    assert contents() == before
    with staging(tmp_path, "index", ["a/part"]) as new:
        (new / "index").write_text("new")
    assert contents() == {"index": "new", "notes": "mine"}
    assert not (tmp_path / "a").exists()
