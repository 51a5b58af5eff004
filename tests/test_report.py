"""The report, derived quantities, sky maps and exports. interop/ opens them with other tools."""

import csv
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.cosmology import FlatLambdaCDM, Planck18
from astropy.table import Table
from astropy_healpix import healpix_to_lonlat, uniq_to_level_ipix
from common import REF, exact_of, record_of
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import lisamesh
from lisamesh.cli import main
from lisamesh.data.reading import read_record
from lisamesh.data.sangria import challenge_fields
from lisamesh.physics.constants import DAY
from lisamesh.physics.frames import all_columns
from lisamesh.physics.parameters import Source
from lisamesh.results import report
from lisamesh.results.derived import redshift, to_icrs, with_derived
from lisamesh.results.intervals import Interval, interval_of
from lisamesh.results.overview import overview_of
from lisamesh.results.sky_map import distance_ansatz, write_sky_map
from lisamesh.results.truth import from_challenge, matched, read_truths
from lisamesh.results.verdicts import verdicts
from lisamesh.settings import DetectorSettings, Settings


@pytest.fixture
def results(finished_run):
    return lisamesh.load_results(finished_run[0])


@given(st.floats(-2, 4.5), st.floats(0, 6.28), st.floats(-1.57, 1.57))
def test_redshift_and_coordinates_are_astropys(log_z, longitude, latitude):
    assert redshift(Planck18.luminosity_distance(10**log_z).value) == pytest.approx(
        10**log_z, rel=1e-6
    )
    theirs = SkyCoord(longitude, latitude, unit="rad", frame="barycentricmeanecliptic").icrs
    assert (
        SkyCoord(*to_icrs(longitude, latitude), unit="rad").separation(theirs) < 1e-6 * units.arcsec
    )


def test_derived_quantities_of_a_challenge_source(results):
    sangria = FlatLambdaCDM(67.1, 0.3175)  # Radler's catalogue has z = 5.7309 at this distance
    source = all_columns(REF._replace(luminosity_distance=56005.78366), results.orbit)
    derived = with_derived(source, sangria)
    assert derived["redshift"] == pytest.approx(5.7309, abs=2e-4)
    assert derived["mass_1_source"] == pytest.approx(1e6 / 6.7309, rel=1e-4)
    assert derived["chi_eff"] == pytest.approx((1e6 * 0.2 + 5e5 * 0.4) / 1.5e6)
    with pytest.raises(lisamesh.InputError, match="Planck18"):
        results.sources[0].table("Plank")


def test_intervals_cross_a_seam_with_their_truth_and_round_to_their_width():
    angles = np.random.default_rng(0).normal(0, 0.01, 5000) % (2 * np.pi)
    interval = interval_of(angles, "ra", 2 * np.pi - 0.01)
    assert interval[:4] == pytest.approx((0, -0.0164, 0.0164, -0.01), abs=1e-3)
    assert interval.rank == pytest.approx(0.159, abs=0.02)
    assert Interval(732531.2, 732340, 732730).text(732531.2) == "732,530"
    assert Interval(0, -0.003, 0.003).text(-1e-9) == "0.0000"


def test_the_challenges_angles_match_a_published_source():
    fields = challenge_fields(REF) | {
        "EclipticLatitude": -0.30300442294174235,
        "EclipticLongitude": 1.2925183861048521,
    }
    fields |= {
        "InitialPolarAngleL": 2.6919824500032945,
        "InitialAzimuthalAngleL": 1.808398497592109,
    }
    source = from_challenge(fields)
    assert (source.iota, source.psi) == pytest.approx((2.2517895222056112, -1.8503700516659007))


def test_every_form_of_truth_gives_the_same(results, data_file, tmp_path):
    with h5py.File(tmp_path / "radler.h5", "w") as file:
        group = file.create_group("H5LISA/GWSources/MBHB-0")
        group.update(challenge_fields(REF) | {"Distance": 18.0, "hphcData": np.zeros((4, 3))})
    with h5py.File(data_file) as ours, h5py.File(tmp_path / "spritz.h5", "w") as file:
        file["sky/cat"] = ours["sky/mbhb/cat"][0, 0]
    swapped = REF._replace(mass_1=5e5, mass_2=1e6, spin_1z=0.4, spin_2z=0.2, phase=1.3 - np.pi)
    (expected,) = read_truths(REF._asdict(), results)
    for form in (data_file, tmp_path / "radler.h5", tmp_path / "spritz.h5", [swapped._asdict()]):
        assert read_truths(form, results) == [pytest.approx(expected)]
    h5py.File(tmp_path / "blind.h5", "w").close()
    with pytest.raises(lisamesh.InputError, match="no catalogue"):
        read_truths(tmp_path / "blind.h5", results)


def test_a_truth_belongs_to_the_nearest_source_only(results):
    near, far = (REF._replace(coalescence_time=1e7 + late) for late in (600, DAY / 2))
    truths = read_truths([source._asdict() for source in (near, REF, far)], results)
    assert matched(truths, results) == ({"source_1": truths[1]}, [truths[0], truths[2]])


def test_the_overview_is_white_and_gathers_the_snr(results):
    (source,), spectra = results.sources, results.overview["residual"]["spectra"]
    assert np.median(spectra["residual"] / spectra["used"]) == pytest.approx(1, abs=0.05)
    assert (
        results.overview["residual"]["power"].max() < 30 < results.overview["data"]["power"].max()
    )
    traces = source.traces["whitened"]
    assert np.std([traces[f"data_{c}"] - traces[f"fit_{c}"] for c in "AE"]) == pytest.approx(
        1, abs=0.15
    )
    a_day_before = record_of(after=source.best_fit["lisa_time"] - 1e7 - DAY)
    early = np.sqrt(exact_of(a_day_before).overlaps(REF)[1])
    growth = source.traces["snr"][::-1]
    assert np.interp(DAY, growth["time_left"], growth["snr"]) == pytest.approx(early, rel=0.08)


@pytest.mark.parametrize(
    "changes", [{"zero_noise": True}, {"before": 3000, "after": 700}, {"after": -DAY / 2}]
)
def test_figures_are_drawn_for_odd_data_without_a_posterior(results, changes):
    record, (source,) = record_of(**{"before": DAY} | changes), results.sources
    record.channels[:, 100:110] = np.nan
    source.samples = None
    results.attach(overview_of(record, Settings(), results))
    assert results.bad_spans["gap"] == [(record.start + 1000, record.start + 1100)]
    assert np.isfinite(source.traces["whitened"]["fit_A"]).all()
    assert np.all(np.diff(source.traces["snr"]["snr"]) >= 0)
    for figure in (
        lisamesh.plots.noise(results),
        lisamesh.plots.snr_growth(source),
        lisamesh.plots.whitened(source),
    ):
        assert all(np.isfinite(axes.get_ylim()).all() for axes in figure.axes)
    with pytest.raises(lisamesh.InputError, match="no posterior"):
        lisamesh.plots.sky_map(source)


def test_a_report_needs_no_data_escapes_names_and_lists_glitches(results, tmp_path):
    results.data["file"] = '<script>alert("x")</script>.h5'
    results.settings["noise"]["table"] = "</pre><b>"
    merger = results.sources[0].best_fit["lisa_time"]
    results.glitches = [{"start": merger - 900, "end": merger - 720, "snr": 123.4}]
    lost = REF._replace(coalescence_time=9.8e6)
    report.write_report(results, tmp_path, read_truths([REF._asdict(), lost._asdict()], results))
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;" in page
    assert "123.4" in page and "True sources that were not found" in page
    assert page.count('src="data:image/png') == page.count("src=") == 11
    assert (False, "A glitch is 0.2 hours from the merger.") in verdicts(
        results.sources[0], results
    )


def test_a_run_without_a_report_gets_one_from_its_data(
    finished_run, data_file, tmp_path, monkeypatch, capsys
):
    folder = shutil.copytree(finished_run[0], tmp_path / "out")
    (folder / "overview.h5").unlink()
    catalogue = folder / "catalogue.json"
    catalogue.write_text(catalogue.read_text().replace("ref.h5", "moved.h5"))
    monkeypatch.setattr(report, "write_report", lambda *_: None)
    assert main(["report", str(folder)]) == 1
    assert "--data" in capsys.readouterr().err
    assert main(["report", str(folder), "--data", str(data_file)]) == 0
    again, first = (
        r.overview["residual"]["power"] for r in (lisamesh.load_results(folder), finished_run[1])
    )
    np.testing.assert_allclose(again, first, rtol=1e-3)


@given(st.floats(2, 7), st.floats(-4, np.log10(0.5)))
def test_the_distance_layers_have_the_moments_asked_for(log_mean, log_share):
    mean, deviation = 10**log_mean, 10 ** (log_mean + log_share)
    mu, sigma, scale = distance_ansatz(np.array([mean]), np.array([deviation]))
    r = np.linspace(max(mean - 12 * deviation, 0), mean + 12 * deviation, 4000)
    density = scale * r**2 * norm.pdf(r, mu, sigma)
    moments = [np.trapezoid(density * f, r) for f in (1, r, (r - mean) ** 2)]
    assert moments == pytest.approx([1, mean, deviation**2], rel=1e-3)


@pytest.mark.parametrize(
    "fixed", [(), ("ecliptic_latitude",), ("ecliptic_latitude", "ecliptic_longitude")]
)
def test_the_sky_map_covers_the_sphere_and_holds_the_posterior(results, tmp_path, fixed):
    samples = results.sources[0].samples.copy()
    for name in fixed:
        samples[name] = getattr(REF, name)
    write_sky_map(tmp_path / "a.fits", source := replace(results.sources[0], samples=samples))
    pixels, table = Table.read(tmp_path / "a.fits"), source.table()
    order, index = uniq_to_level_ipix(pixels["UNIQ"])
    areas = np.pi / 3 / 4.0**order
    weights = pixels["PROBDENSITY"] * areas
    assert (areas.sum(), weights.sum()) == pytest.approx((4 * np.pi, 1))
    assert order.max() == pixels.meta["MOCORDER"] and len(pixels) < 500_000
    dec = healpix_to_lonlat(index, 2**order, order="nested")[1].rad
    assert weights @ dec == pytest.approx(table["dec"].mean(), abs=0.02)
    assert np.isfinite([pixels[name] for name in pixels.colnames]).all()
    if fixed:
        assert lisamesh.plots.sky_zoom(source).axes and lisamesh.plots.sky_map(source).axes


def test_the_challenge_catalogue_reads_back_as_the_best_fit(results, tmp_path):
    (path,), (source,) = lisamesh.export(results, "LDC", tmp_path), results.sources
    (back,) = read_truths(path, results)
    assert Source.of(back) == pytest.approx(Source.of(source.best_fit))
    with h5py.File(path) as file:
        assert file["sky/mbhb/cat"].attrs["Distance"] == "Mpc"
        np.testing.assert_allclose(
            from_challenge(file["posteriors/source_1"][:, 0]).iota, source.samples["iota"]
        )


def test_the_residual_is_the_noise(results, tmp_path):
    residual = read_record(*lisamesh.export(results, "residual", tmp_path), DetectorSettings())
    noise = record_of(sources=[]).channels
    assert np.sum((residual.channels - noise) ** 2) < 1e-4 * np.sum(
        (record_of().channels - noise) ** 2
    )


@pytest.mark.parametrize("name", ["=cmd|'/c calc'!A1", " +1", "@SUM(1)", '-2,"a"\n.h5'])
def test_text_in_a_table_stays_text(results, tmp_path, name):
    results.data["file"], results.sources[0].samples = name, None
    with lisamesh.export(results, "csv", tmp_path)[0].open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["data"] == "'" + name
    assert float(row["ecliptic_latitude"]) == results.sources[0].best_fit["ecliptic_latitude"]


def test_an_export_replaces_nothing_unasked_and_bad_ones_write_nothing(
    finished_run, tmp_path, capsys
):
    command = ["export", str(finished_run[0]), "-o", str(tmp_path), "--to"]
    for bad in (["excel"], ["arviz", "--cosmology", "none"], ["residual", "--data", "none.h5"]):
        assert main(command + bad) == 1
    assert not list(tmp_path.iterdir()) and capsys.readouterr().err.count("\n") == 3
    (tmp_path / "ldc_catalogue.h5").write_text("mine")
    assert main([*command, "ldc"]) == 1
    assert (tmp_path / "ldc_catalogue.h5").read_text() == "mine"
    assert main([*command, "ldc", "--overwrite"]) == 0 and h5py.is_hdf5(
        tmp_path / "ldc_catalogue.h5"
    )
