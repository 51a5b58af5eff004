"""Early warning: what each step may see, and what it says."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
from common import REF, record_of
from layouts import columns_of, table_of, write_blind, write_mojito

from lisamesh import InputError
from lisamesh.cli import main
from lisamesh.data.reading import read_record
from lisamesh.early_warning import events, feed
from lisamesh.early_warning.watching import alerts
from lisamesh.physics.constants import DAY, HOUR
from lisamesh.physics.frames import all_columns
from lisamesh.physics.orbits import EqualArmOrbit
from lisamesh.settings import DetectorSettings, Settings

SOURCE = REF._replace(mass_1=2e6, mass_2=1e6, luminosity_distance=1.2e5)
TRUTH = all_columns(SOURCE, EqualArmOrbit())
FIRST = 1e7 - 6 * HOUR
CONFIG = """samples = 300
search = { minimum_mass = 2.5e6, maximum_mass = 1e7 }
priors = { spin_1z = 0.2, spin_2z = 0.4 }"""


def with_garbage(record, time):
    channels = record.channels.copy()
    channels[:, round((time - record.start) / record.step) :] = 1e40
    return replace(record, channels=channels)


@pytest.fixture(scope="module")
def record():
    return record_of(SOURCE, before=3 * DAY, step=20.0)


@pytest.fixture(scope="module")
def watched(record, tmp_path_factory):
    """The folder of a command with steps before the merger, just after that, and at the end."""
    folder = tmp_path_factory.mktemp("alerts")
    (folder / "a.toml").write_text(CONFIG)
    options = "--every", "16h", "--first", FIRST, "--config", folder / "a.toml"
    command = "alerts", write_blind(folder / "a.h5", record), "-o", folder / "out", *options
    assert main(list(map(str, command))) == 0
    return folder


def alerts_in(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("event_*/*.json"))]


def test_a_source_keeps_its_id_and_narrows_until_it_has_merged(watched):
    early, late = alerts_in(watched / "out")
    assert [(a["id"], a["status"], a["time"]) for a in (early, late)] == [
        ("event_1", "inspiral", FIRST),
        ("event_1", "merged", FIRST + 16 * HOUR),
    ]
    for name in ("lisa_time", "chirp_mass", "luminosity_distance"):
        widths = [alert[name]["upper"] - alert[name]["lower"] for alert in (early, late)]
        assert widths[1] < widths[0]
        for alert, width in zip((early, late), widths, strict=True):
            assert alert[name]["median"] == pytest.approx(TRUTH[name], abs=width)
    assert late["sky_area_90"] < early["sky_area_90"] / 3
    index = json.loads((watched / "out" / "alerts.json").read_text())
    assert index == {"format_version": 1, "time": 1e7 + DAY, "alerts": [late]}
    assert (watched / "out" / "sky_area.png").read_bytes().startswith(b"\x89PNG")


def test_garbage_after_a_step_leaves_its_alert_unchanged(watched, record, tmp_path):
    path = write_blind(tmp_path / "a.h5", with_garbage(record, FIRST))
    with pytest.raises(InputError, match="has a value of"):
        alerts(path, tmp_path / "out", every="16h", first=FIRST, config=watched / "a.toml")
    assert alerts_in(tmp_path / "out") == alerts_in(watched / "out")[:1]


def test_a_source_that_is_lost_is_retracted_and_returns_under_its_id(watched, record, monkeypatch):
    """No posteriors are made, which also shows an alert without one."""

    def unmeasured(analysis, findings):
        return findings.results

    def second_is_blind(update, *times):
        calls.append(None)
        return ([], []) if len(calls) == 2 else advance(update, *times)

    advance, calls = events.Update.advance, []
    monkeypatch.setattr(events.Analysis, "measure", unmeasured)
    monkeypatch.setattr(events.Update, "advance", second_is_blind)
    span = {"first": FIRST, "until": FIRST + 2 * HOUR, "every": "1h"}
    made = alerts(columns_of(record), **span, config=watched / "a.toml")
    assert [alert["status"] for alert in made] == ["inspiral", "retracted", "inspiral"]
    assert {alert["id"] for alert in made} == {"event_1"}
    assert made[0]["lisa_time"] is None and made[0]["sky_area_90"] is None


def test_decimation_looks_neither_ahead_nor_at_old_rows_again(tmp_path):
    span = {"before": 10 * HOUR, "after": 0, "step": 2.5, "detector": {"tdi_generation": 2}}
    record = record_of(sources=[], **span)
    path, now = write_mojito(tmp_path / "a.h5", record), record.start + 8 * HOUR
    expected = read_record(path, until=now)
    steps = feed.Feed(path, DetectorSettings(), follow=False).steps(-np.inf, np.inf, None, 2 * HOUR)
    next(steps)
    with h5py.File(path, "r+") as file:
        file["tdis/X2"][: 5 * 1440] = file["tdis/X2"][8 * 1440 :] = 1e60
    time, seen = next(steps)
    assert (time, seen.start, seen.end) == (now, expected.start, expected.end)
    np.testing.assert_allclose(seen.channels, expected.channels, rtol=0, atol=1e-32)


def test_a_growing_file_is_followed_through_a_gap_and_a_half_written_state(tmp_path, monkeypatch):
    record = record_of(sources=[], before=DAY, after=0, step=20.0)
    record.channels[:, 12 * 180 : 19 * 180] = np.nan
    table, times = table_of(record), []
    path = write_blind(tmp_path / "a.h5", record.between(0, record.start + 600))

    def write_more(_):
        """Room is made at one poll, and filled at the next."""
        with h5py.File(path, "r+") as file:
            rows = file["obs/tdi"]
            if rows[-1, 0]["t"]:
                rows.resize(len(rows) + 715, axis=0)
            else:
                rows[:] = table[: len(rows)]

    monkeypatch.setattr(feed.time, "sleep", write_more)
    options = {"every": "6h", "until": record.start + 23 * HOUR, "follow": True}
    config = {"search": {"minimum_mass": 5e6, "maximum_mass": 6e6}}
    assert alerts(path, **options, config=config, on_step=lambda now, _: times.append(now)) == []
    assert times == [record.start + hours * HOUR for hours in (6, 12, 18, 23)]


def test_earlier_alerts_are_replaced_only_on_request(record, tmp_path):
    (old := tmp_path / "event_3" / "step_000009.json").parent.mkdir()
    (notes := old.with_name("notes.txt")).write_text("mine")
    old.write_text("{}")
    options = {
        "until": record.start + 6 * HOUR,
        "config": {"search": {"minimum_mass": 5e6, "maximum_mass": 6e6}},
    }
    with pytest.raises(InputError, match="already exists"):
        alerts(columns_of(record), tmp_path, **options)
    alerts(columns_of(record), tmp_path, **options, overwrite=True)
    assert notes.exists() and not old.exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"every": 1}, "--every is 1 s, and must be from 10min"),
        ({"every": "daily"}, "--every is 'daily'"),
        ({"first": 200}, "--first is 200 s, and must be from 9762400"),
        ({"since": "200d"}, "runs from 9740800 to"),
        ({"follow": True}, "Only a file"),
    ],
)
def test_bad_options_name_their_cause(record, options, cause):
    with pytest.raises(InputError, match=cause):
        alerts(columns_of(record), **options)


def test_a_glitch_gives_no_alert_and_stays_masked(watched):
    glitch = {"time": 1e7 - 1.5 * DAY, "width": 200.0, "snr": 300.0}
    record = record_of(sources=[], glitches=[glitch], before=3 * DAY, step=20.0)
    watcher = events.Events(Settings.load(watched / "a.toml"), DAY)
    for now in (glitch["time"] + 400, 1e7, 1e7 + DAY):
        assert watcher.step(now, record.between(0, now)) == []
    assert [g["start"] < glitch["time"] + 200 < g["end"] for g in watcher._glitches] == [True]
