"""Whole runs, through the public functions and the command line."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pytest
from common import REF, assert_contains, exact_of, record_of, simulation

import lisamesh
from lisamesh.cli import main
from lisamesh.inference import exploration, posterior
from lisamesh.physics.constants import DAY
from lisamesh.physics.frames import COLUMNS, all_columns
from lisamesh.physics.orbits import EqualArmOrbit
from lisamesh.results.derived import DERIVED_UNITS
from lisamesh.sampling.target import Population
from lisamesh.settings import Settings, SimulationSettings, StartingPoints

NAMED = {"waveform": "IMRPhenomD"}  # spares the comparison of families
QUICK = {"samples": 500, "start": REF._asdict()} | NAMED


def test_a_blind_run_finds_and_measures_the_source(finished_run):
    (source,) = finished_run[1].sources
    assert_contains(source.samples, REF)
    assert source.snr == pytest.approx(np.sqrt(exact_of(record_of()).overlaps(REF)[1]), abs=4)
    assert source.samples["log_likelihood"].std() == pytest.approx(np.sqrt(11 / 2), rel=0.15)
    assert source.checks["effective_samples"] >= 5000
    assert source.checks["log_likelihood_error"] < 0.05
    assert sum(mode["weight"] for mode in source.sky_modes) == pytest.approx(1)
    assert not [warning for warning in source.warnings if "edge" not in warning]


def test_the_files_hold_what_the_run_returned(finished_run):
    folder, results = finished_run
    catalogue = json.loads((folder / "catalogue.json").read_text())
    assert catalogue["format_version"] == 1
    assert Settings.load(catalogue["settings"]) == Settings(samples=5000, seed=3)
    with h5py.File(folder / catalogue["sources"][0]["posterior"]) as file:
        assert set(file["posterior_samples"].dtype.names) == {
            *COLUMNS,
            *DERIVED_UNITS,
            "log_prior",
            "log_likelihood",
        }
        assert file["log_evidence"][()] == results.sources[0].log_evidence
    assert (folder / "source_1" / "corner.png").read_bytes().startswith(b"\x89PNG")
    (loaded,) = lisamesh.load_results(folder).sources
    np.testing.assert_array_equal(loaded.samples, results.sources[0].samples)
    np.testing.assert_allclose(
        loaded.likelihood()(loaded.samples), loaded.samples["log_likelihood"], rtol=0, atol=1e-3
    )


def test_results_from_a_later_version_are_refused(tmp_path):
    (tmp_path / "catalogue.json").write_text('{"format_version": 99}')
    with pytest.raises(lisamesh.InputError, match="Upgrade"):
        lisamesh.load_results(tmp_path)


def test_the_seed_decides_the_samples(data_file):
    first, same, other = (
        lisamesh.infer(data_file, seed=s, **QUICK).sources[0].samples for s in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, same)
    assert not np.intersect1d(first["chirp_mass"], other["chirp_mass"]).size


def test_a_rough_start_gives_the_same_posterior(data_file, finished_run):
    start = {"chirp_mass": 2e6, "mass_1": 4e6, "coalescence_time": 1e7 + 2000}
    (source,), (blind,) = (
        lisamesh.infer(data_file, start=start, samples=5000, **NAMED).sources,
        finished_run[1].sources,
    )
    assert source.log_evidence == pytest.approx(blind.log_evidence, abs=0.06)
    assert np.mean(source.samples["lisa_latitude"] > 0) == pytest.approx(
        np.mean(blind.samples["lisa_latitude"] > 0), abs=0.04
    )
    for name in ("chirp_mass", "spin_2z", "luminosity_distance"):
        assert source.samples[name].std() == pytest.approx(blind.samples[name].std(), rel=0.06)


def test_posterior_and_evidence_equal_quadrature(data_file):
    """With only the distance free, ln L is a parabola in its inverse."""
    priors = {name: value for name, value in REF._asdict().items() if name != "luminosity_distance"}
    (source,) = lisamesh.infer(
        data_file,
        config={"priors": priors, "noise": {"model": "SciRDv1"}},
        start=REF._asdict(),
        samples=5000,
        **NAMED,
    ).sources
    overlap, norm = exact_of(record_of()).overlaps(REF)
    distance = np.linspace(0.99, 1.01, 2001) * REF.luminosity_distance
    scale = REF.luminosity_distance / distance
    log_likelihood = overlap * scale - norm * scale**2 / 2
    expected = np.logaddexp.reduce(log_likelihood) + np.log((distance[1] - distance[0]) / 5e7)
    assert source.log_evidence == pytest.approx(expected, abs=0.03)
    width = REF.luminosity_distance / np.sqrt(norm)
    assert source.samples["luminosity_distance"].std() == pytest.approx(width, rel=0.04)


def test_a_prior_that_cuts_the_posterior_is_flagged_and_costs_its_share(data_file, finished_run):
    blind = finished_run[1].sources[0]
    median = float(np.median(blind.samples["luminosity_distance"]))
    (cut,) = lisamesh.infer(
        data_file, config={"priors": {"luminosity_distance": [100, median]}}, **QUICK
    ).sources
    assert "luminosity_distance" in cut.checks["prior_edges"]
    assert "luminosity_distance" not in blind.checks["prior_edges"]
    assert cut.log_evidence - blind.log_evidence == pytest.approx(
        np.log(0.5 * 5e7 / (median - 100)), abs=0.12
    )


def test_a_short_heavy_signal_has_eight_equal_sky_modes(tmp_path):
    heavy = REF._replace(
        mass_1=1.5e7, mass_2=1e7, spin_1z=0.0, spin_2z=0.0, luminosity_distance=3e5
    )
    lisamesh.simulate(simulation(heavy, zero_noise=True), tmp_path / "a.h5")
    (source,) = lisamesh.run(tmp_path / "a.h5", no_spins=True, samples=5000, **NAMED).sources
    assert [mode["weight"] for mode in source.sky_modes] == pytest.approx([1 / 8] * 8, abs=0.025)
    assert not source.samples["spin_1z"].any()


@pytest.mark.parametrize("name", ["sparse", "exact"])
def test_samples_follow_the_likelihood_that_was_asked_for(data_file, name):
    (source,) = lisamesh.infer(
        data_file, likelihood=name, start=REF._asdict(), samples=100, **NAMED
    ).sources
    assert source.checks["likelihood"] == name
    rows = source.samples[:20]
    np.testing.assert_allclose(
        source.likelihood(name)(rows), rows["log_likelihood"], rtol=0, atol=1e-3
    )


def test_a_prior_far_narrower_than_the_likelihood_is_filled_evenly(tmp_path):
    source = REF._replace(luminosity_distance=1e6)
    lisamesh.simulate(simulation(source, before=DAY, step=20.0), tmp_path / "data.h5")
    priors = {"ecliptic_longitude": [2.199, 2.201], "ecliptic_latitude": [-0.401, -0.399]}
    priors |= {"spin_1z": [0.199, 0.201], "spin_2z": 0.4}
    config = {"priors": priors, "search": {"minimum_mass": 1e6, "maximum_mass": 3e6}}
    options = {"start": REF._asdict(), "config": config, "samples": 2000} | NAMED
    (found,) = lisamesh.infer(tmp_path / "data.h5", **options).sources
    for name in ("ecliptic_longitude", "ecliptic_latitude", "spin_1z"):
        shares = np.histogram(found.samples[name], 5, priors[name])[0] / len(found.samples)
        np.testing.assert_allclose(shares, 0.2, atol=0.03)


def huddled(*arguments):
    """Walkers, and so a first region, several times narrower than the posterior in spin."""
    walkers = exploration.locate(*arguments)[0]
    pool = Population.join(walkers.history)
    spin = pool.points[:, 3]
    walkers.history = [pool.take(abs(spin - np.median(spin)) < 0.2 * spin.std())]
    return walkers, walkers.sources()


@pytest.mark.parametrize(("name", "value"), [("TOLERANCE", 5.0), ("locate", huddled)])
def test_a_bad_first_build_is_caught_and_mended(data_file, finished_run, monkeypatch, name, value):
    monkeypatch.setattr(posterior, name, value)
    (source,) = lisamesh.infer(data_file, start=REF._asdict(), samples=3000, **NAMED).sources
    assert source.checks["rebuilds"] > 0
    rows = source.samples[:40]
    assert np.abs(source.likelihood("exact")(rows) - rows["log_likelihood"]).max() < 0.05
    assert source.log_evidence == pytest.approx(finished_run[1].sources[0].log_evidence, abs=0.08)
    assert source.samples["spin_2z"].std() == pytest.approx(
        finished_run[1].sources[0].samples["spin_2z"].std(), rel=0.07
    )


def test_a_check_that_cannot_pass_gives_no_posterior(data_file, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(posterior, "ERROR_LIMIT", 1e-9)
    monkeypatch.setattr(posterior, "LARGEST_ERROR", 1e-9)
    monkeypatch.setattr(posterior, "_BUILDS", 2)
    assert (
        main(
            [
                "run",
                str(data_file),
                "-o",
                str(tmp_path),
                "--samples",
                "100",
                "--waveform",
                "IMRPhenomD",
            ]
        )
        == 3
    )
    assert "No posterior" in capsys.readouterr().out
    assert lisamesh.load_results(tmp_path).sources[0].samples is None


def test_a_model_that_does_not_fit_is_marked(tmp_path):
    twin = REF._replace(mass_1=2e6, luminosity_distance=3e6, coalescence_time=1e7 + 900)
    lisamesh.simulate(simulation(sources=[REF._asdict(), twin._asdict()]), tmp_path / "a.h5")
    (source,) = lisamesh.run(tmp_path / "a.h5", samples=100, **NAMED).sources
    assert source.checks["residual_snr"] > 9
    assert any("do not trust" in warning for warning in source.warnings)


@pytest.mark.long
def test_a_prior_that_excludes_the_source_never_passes_in_silence(data_file):
    (source,) = lisamesh.run(data_file, no_spins=True, samples=100, **NAMED).sources
    assert any("do not trust" in text or "priors exclude" in text for text in source.warnings)


def test_a_loud_merger_in_short_data_is_not_taken_for_noise(tmp_path):
    (snr,) = lisamesh.simulate(simulation(before=8000, after=2800), tmp_path / "a.h5")
    results = lisamesh.run(tmp_path / "a.h5", samples=100, **NAMED)
    assert results.sources[0].snr == pytest.approx(snr, rel=0.05)


@pytest.mark.parametrize("late", [pytest.param(170, marks=pytest.mark.long), DAY / 2])
def test_a_merger_after_the_data_end_is_measured_and_leaves_no_ghost(tmp_path, late):
    arrival = all_columns(REF, EqualArmOrbit())["lisa_time"] - REF.coalescence_time
    lisamesh.simulate(
        simulation(before=5 * DAY, after=arrival - late, step=20.0), tmp_path / "a.h5"
    )
    (source,) = lisamesh.run(tmp_path / "a.h5", samples=300, **NAMED).sources
    assert_contains(source.samples, REF)


def test_a_merger_just_before_the_data_end_is_measured(tmp_path):
    arrival = all_columns(REF, EqualArmOrbit())["lisa_time"] - REF.coalescence_time
    lisamesh.simulate(simulation(before=3 * DAY, after=arrival + 300), tmp_path / "a.h5")
    assert_contains(lisamesh.run(tmp_path / "a.h5", samples=500, **NAMED).sources[0].samples, REF)


def test_fixing_everything_is_an_error(data_file):
    with pytest.raises(lisamesh.InputError, match="Every parameter is fixed"):
        lisamesh.run(data_file, config={"priors": REF._asdict()})


def test_noise_alone_gives_an_empty_catalogue(tmp_path, capsys):
    (tmp_path / "a.toml").write_text("duration = 864000\nstep = 10\n")
    assert main(["simulate", str(tmp_path / "a.toml"), "-o", str(tmp_path / "a.h5")]) == 0
    assert main(["run", str(tmp_path / "a.h5"), "-o", str(tmp_path / "out")]) == 0
    assert "No mergers" in capsys.readouterr().out
    assert lisamesh.load_results(tmp_path / "out").sources == []
    assert "No mergers" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_results_are_overwritten_only_on_request(data_file, finished_run, tmp_path, capsys):
    folder = shutil.copytree(finished_run[0], tmp_path / "out")
    (folder / "source_1" / "notes.txt").write_text("mine")
    shutil.copytree(folder / "source_1", folder / "source_1_backup")
    lisamesh.export(folder, "ldc")
    lisamesh.export(folder, "bilby")
    command = ["run", str(data_file), "-o", str(folder), "--samples", "100", "--no-report"]
    command += ["--waveform", "IMRPhenomD"]
    assert main(command) == 1
    assert lisamesh.load_results(folder).settings["samples"] == 5000
    assert main([*command, "--overwrite"]) == 0
    assert lisamesh.load_results(folder).settings["samples"] == 100
    assert {p.name for p in (folder / "source_1").iterdir()} == {
        "notes.txt",
        "posterior.h5",
        "likelihood.h5",
    }
    assert {p.name for p in folder.iterdir() if p.is_file()} == {"catalogue.json"}
    assert (folder / "source_1_backup" / "posterior.h5").exists()
    assert re.search(r"chirp_mass +60\d{4}", capsys.readouterr().out)


@pytest.mark.parametrize(
    "arguments",
    ["run none.h5", "run", "run --example binary9", "run --example binary1 --samples 0",
     "run --example binary1 --likelihood fast", "infer none.h5", "simulate none.toml"],
)  # fmt: skip
def test_bad_commands_get_one_line_and_write_nothing(tmp_path, capsys, arguments):
    assert main([*arguments.split(), "-o", str(tmp_path / "out")]) == 1
    assert re.fullmatch(r"lisamesh: [^\n]+\n", capsys.readouterr().err)
    assert not list(tmp_path.iterdir())


def test_help_loads_nothing_heavy():
    listing = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lisamesh", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "simulate" in listing.stdout
    assert "numpy" not in listing.stderr


def test_the_manuals_settings_files_load():
    manual = (Path(__file__).parent.parent / "docs" / "settings.md").read_text()
    blocks = dict(re.findall(r"```toml\n# (\w+)\.toml\n(.*?)```", manual, re.DOTALL))
    for name, kind in {
        "settings": Settings,
        "simulation": SimulationSettings,
        "start": StartingPoints,
    }.items():
        assert kind.load(tomllib.loads(blocks[name])) != kind.model_construct()


def test_chains_call_the_waveform_where_reweighting_fails(data_file, finished_run, monkeypatch):
    monkeypatch.setattr(posterior, "LEAST_EFFICIENCY", 1.1)
    (source,) = lisamesh.infer(data_file, likelihood="sparse", **QUICK).sources
    assert source.checks["effective_samples"] >= 500
    rows, usual = source.samples[:20], finished_run[1].sources[0].samples["chirp_mass"]
    np.testing.assert_allclose(source.likelihood("exact")(rows), rows["log_likelihood"], 0, 0.05)
    assert source.samples["chirp_mass"].std() == pytest.approx(usual.std(), rel=0.15)
    assert source.samples["chirp_mass"].mean() == pytest.approx(usual.mean(), abs=0.2 * usual.std())
