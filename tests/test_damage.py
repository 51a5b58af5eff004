"""Damaged files and settings give a result or one line of error, and never a traceback."""

import shutil
from contextlib import contextmanager

import h5py
import numpy as np
import pytest
from common import record_of
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import WRITERS, columns_of
from test_mldc import HEADER, write

from lisamesh import InputError
from lisamesh.analysis import Analysis
from lisamesh.inspection import inspect
from lisamesh.physics.constants import HOUR
from lisamesh.settings import Settings

MANY = settings(max_examples=120)
NUMBERS = st.sampled_from([0, -1, 1, 2.5, 1e-300, 1e-12, 1e9, 1e300, 2**62, np.nan, np.inf])
VALUES = NUMBERS | st.sampled_from(
    ["", "Keplerian", b"\xff\xfe", 1j, [], [1.0, 2.0], np.zeros((70, 4)), np.zeros((9, 3))]
)
SETTINGS = """seed = 1
samples = 2000
waveform = "IMRPhenomD"
likelihood = "sparse"
channels = "AE"

[band]  # in Hz
minimum = 2e-4
maximum = 0.02

[noise]
model = "SciRDv1"
test_mass = 3e-15
confusion = false

[detector]
orbit = "equal_armlength"
tdi_generation = 1
initial_rotation = 0.0

[search]
minimum_mass = 1e6

[priors]
chirp_mass = { distribution = "log_uniform", minimum = 1e5, maximum = 1e7 }
luminosity_distance = [3000, 60000]
spin_2z = 0.0
"""


@pytest.fixture(scope="module")
def record():
    return record_of(sources=[], before=6 * HOUR, after=0, step=20.0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, record):
    folder = tmp_path_factory.mktemp("damage")
    second = record_of(sources=[], before=6 * HOUR, after=0, detector={"tdi_generation": 2})
    for layout, writer in WRITERS.items():
        writer(folder / layout, second if layout in ("Spritz", "Mojito L1") else record)
        assert inspect(folder / layout).format == layout
    return folder


@contextmanager
def result_or_clear_error():
    try:
        yield
    except InputError as error:
        assert str(error).endswith((".", "?"))


def parts_of(file):
    names = ["/"]
    file.visit(names.append)
    return [(n, key) for n in names for key in (None, *file[n].attrs) if (n, key) != ("/", None)]


@MANY
@given(st.sampled_from(list(WRITERS)), st.integers(0, 999), st.none() | VALUES)
def test_a_part_of_a_file_is_lost_or_replaced(folder, layout, which, value):
    with h5py.File(path := shutil.copy(folder / layout, folder / "a.h5"), "r+") as file:
        name, attribute = (parts := parts_of(file))[which % len(parts)]
        home, key = (file[name].attrs, attribute) if attribute else (file, name)
        del home[key]
        if value is not None:
            home[key] = value
    with result_or_clear_error():
        str(inspect(path))


@MANY
@given(st.sampled_from(list(WRITERS)), st.integers(0, 2**32), st.sampled_from([0, 1, 8, 300]))
def test_bytes_are_overwritten_or_cut_off(folder, layout, seed, count):
    content, rng = bytearray((folder / layout).read_bytes()), np.random.default_rng(seed)
    place = rng.integers(rng.choice([3000, len(content)]))
    content[place : place + count if count else None] = rng.bytes(count)
    (folder / "a.h5").write_bytes(content)
    with result_or_clear_error():
        str(inspect(folder / "a.h5"))


@MANY
@given(st.sampled_from("tXYZ"), st.slices(1080), NUMBERS, st.sampled_from(["set", "scale", "drop"]))
def test_rows_are_spoilt(record, name, rows, value, how):
    columns = columns_of(record)
    if how == "drop":
        columns = {key: np.delete(column, rows) for key, column in columns.items()}
    else:
        with np.errstate(all="ignore"):
            columns[name][rows] = value * (columns[name][rows] if how == "scale" else 1)
    with result_or_clear_error():
        str(inspect(columns))


@given(st.integers(0, len(HEADER)), st.integers(0, 9), st.sampled_from(["", "-", "nan", "<", "0"]))
def test_a_header_is_spoilt(folder, record, place, count, text):
    path = write(folder, record)
    header = path.read_text()
    path.write_text(header[:place] + text + header[place + count :])
    with result_or_clear_error():
        str(inspect(path))


def use(text, folder, record):
    (folder / "a.toml").write_bytes(text)
    with result_or_clear_error():
        Analysis(record, Settings.load(folder / "a.toml"), print)
        inspect(folder / "Radler", config=folder / "a.toml")


@MANY
@given(
    st.sampled_from([line for line in SETTINGS.splitlines() if "=" in line]),
    NUMBERS.map(str)
    | st.sampled_from(
        ['""', '"a\\u0000"', "true", "[]", "[1, 0]", "{}", "{ a = 1 }", "2035-01-01"]
    ),
)
def test_a_setting_has_any_value(folder, record, line, value):
    use(SETTINGS.replace(line, f"{line.split()[0]} = {value}").encode(), folder, record)


@MANY
@given(st.integers(0, len(SETTINGS)), st.integers(0, 9), st.binary(max_size=3))
def test_a_settings_file_is_spoilt(folder, record, place, count, junk):
    text = SETTINGS.encode()
    use(text[:place] + junk + text[place + count :], folder, record)


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.randoms(use_true_random=False))
def test_line_ends_and_letter_case_change_nothing(folder, record, end, random):
    mixed = "".join(random.choice([c.lower(), c.upper()]) for c in SETTINGS.replace("false", "0"))
    (folder / "a.toml").write_bytes(mixed.replace("\n", end).encode())
    (folder / "b.toml").write_text(SETTINGS)
    one, two = (Settings.load(folder / name) for name in ("a.toml", "b.toml"))
    assert one.model_dump(exclude={"detector"}) == two.model_dump(exclude={"detector"})
    one, two = (inspect(folder / "Radler", config=folder / name) for name in ("a.toml", "b.toml"))
    assert one == two
