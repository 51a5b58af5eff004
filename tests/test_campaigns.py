import csv
import json
import os
import signal
import threading
import time

import numpy as np
import pytest
from common import REF, simulation
from distributed import Client, LocalCluster
from scipy import stats

from lisamesh import InputError
from lisamesh.campaigns.plan import CampaignSettings, trials_of
from lisamesh.campaigns.running import campaign
from lisamesh.campaigns.table import CampaignResults
from lisamesh.cli import main
from lisamesh.physics.constants import DAY
from lisamesh.physics.parameters import Source, chirp_mass

DATA = {k: v for k, v in simulation(before=2 * DAY).items() if k not in ("sources", "seed")}
ANALYSIS = {"samples": 1000, "waveform": "IMRPhenomD", "search": {"minimum_mass": 1e6}}
PRIORS = {
    "chirp_mass": {"distribution": "log_uniform", "minimum": 1e5, "maximum": 1e7},
    "mass_ratio": {"distribution": "uniform"},
    "luminosity_distance": {"distribution": "power_law", "exponent": 2, "maximum": 1e5},
    "coalescence_time": [9.9e6, 1e7],
    "spin_2z": 0.3,
}


def plan(**changes):
    return {"simulation": DATA, "analysis": ANALYSIS} | changes


def drawn(count, priors=PRIORS):
    settings = CampaignSettings.load(plan(count=count, analysis={"priors": priors}))
    return Source(*np.array([trial.source for trial in trials_of(settings)]).T)


def write_population(path, sources):
    rows = [",".join(map(repr, source)) for source in sources]
    path.write_text("\n".join([",".join(Source._fields), *rows]))
    return path


def test_sources_follow_the_priors():
    s = drawn(600)
    for uniform in (
        np.log10(chirp_mass(s.mass_1, s.mass_2) / 1e5) / 2,
        (s.mass_2 / s.mass_1 - 0.05) / 0.95,
        (s.luminosity_distance / 1e5) ** 3,
        (1 + np.cos(s.iota)) / 2,
        (1 + np.sin(s.ecliptic_latitude)) / 2,
        (s.coalescence_time - 9.9e6) / 1e5,
    ):
        assert stats.kstest(uniform, "uniform").pvalue > 1e-3
    assert np.all(s.spin_2z == 0.3)
    np.testing.assert_array_equal(drawn(3), np.array(s)[:, :3])


def test_masses_are_uniform_unless_a_shape_is_named():
    rest = {name: PRIORS[name] for name in ("luminosity_distance", "coalescence_time")}
    s = drawn(600, rest | {"mass_1": [2e6, 3e6], "mass_2": [5e5, 1.5e6]})
    for uniform in (s.mass_1 / 1e6 - 2, s.mass_2 / 1e6 - 0.5):
        assert stats.kstest(uniform, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("separator", [",", "; ", "\t", "  "])
def test_a_population_file_may_be_untidy(tmp_path, separator):
    header, row = (separator.join(map(str, ["name", *cells])) for cells in (Source._fields, REF))
    text = f"\ufeffMy binaries\r\n\r\n{header.upper()}\r\n# first\r\n{row}\r\n,,\r\n"
    (path := tmp_path / "sources.csv").write_text(text, newline="")
    (trial,) = trials_of(CampaignSettings.load(plan(population=path)))
    assert trial.source == REF


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (("spin_1z", "chi1"), "chi1 but no spin_1z"),
        (("18000.0", "18"), "source 1: luminosity_distance"),
        (("0.9,", ""), "10 values for 11 names"),
        (("luminosity_", ""), "needs a row of names"),
    ],
)
def test_a_bad_population_is_named(tmp_path, edit, cause):
    path = write_population(tmp_path / "sources.csv", [REF])
    path.write_text(path.read_text().replace(*edit))
    with pytest.raises(InputError, match=cause):
        campaign(plan(population=path), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_drawing_needs_bounds(tmp_path, capsys):
    (tmp_path / "a.toml").write_text("count = 3\nsimulation.duration = 1e5")
    assert main(["campaign", str(tmp_path / "a.toml"), "-o", str(tmp_path / "out")]) == 1
    assert "bound chirp_mass" in capsys.readouterr().err


def test_intervals_that_are_too_narrow_fail_the_test():
    errors, names = np.random.default_rng(0).normal(size=(200, 3)), ("iota", "psi", "sky")

    def p_value(width):
        ranks = stats.norm.cdf(errors / width)
        rows = [{f"{n}_rank": rank for n, rank in zip(names, row, strict=True)} for row in ranks]
        return CampaignResults(rows).p_values["combined"]

    assert p_value(0.6) < 0.01 < p_value(1.0)


def test_a_campaign_survives_a_killed_worker_and_resumes_with_other_workers(tmp_path):
    faint, unseen = REF._replace(luminosity_distance=3e5), REF._replace(luminosity_distance=1e9)
    settings = plan(population=write_population(tmp_path / "a.csv", [REF, faint, unseen]))
    settings["minimum_snr"], out = 300, tmp_path / "out"

    def kill_a_worker(client):
        while not any(client.processing().values()):
            time.sleep(0.05)
        busy = next(worker for worker, tasks in client.processing().items() if tasks)
        os.kill(client.run(os.getpid, workers=[busy])[busy], signal.SIGKILL)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        (killer := threading.Thread(target=kill_a_worker, args=[client])).start()
        first = campaign(settings, out, scheduler=cluster.scheduler_address)
        killer.join()
    assert [row["status"] for row in first.rows] == ["measured", "faint", "missed"]
    row = first.rows[0]
    assert row["exact_error"] < 0.05 and 0 < row["chirp_mass_rank"] < 1 and 0 < row["sky_rank"] < 1
    assert row["snr"] == pytest.approx(row["optimal_snr"], rel=0.05)

    (out / "sources" / "1.json").unlink()
    again = campaign(settings, out, workers=1)
    assert again.rows[1:] == first.rows[1:]  # with their times, so they were not run again
    assert all(value == row[key] for key, value in again.rows[0].items() if "seconds" not in key)
    assert len(list(csv.DictReader((out / "campaign.csv").read_text().splitlines()))) == 3
    assert json.loads((out / "campaign.json").read_text())["counts"] == again.counts
    with pytest.raises(InputError, match="other settings"):
        campaign(settings | {"seed": 1}, out)


def test_a_source_that_fails_is_recorded(tmp_path):
    population = write_population(tmp_path / "a.csv", [REF, REF])
    settings = plan(population=population, simulation=DATA | {"waveform": "MLDC2PN"})
    with LocalCluster(
        n_workers=1, processes=False, dashboard_address="127.0.0.1:0", protocol="tcp"
    ) as local:
        results = campaign(settings, tmp_path / "out", scheduler=local.scheduler_address)
    assert results.counts == {"failed": 2} and "has no spins" in results.rows[1]["message"]
    assert (tmp_path / "out" / "pp.png").exists()
