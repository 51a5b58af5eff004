"""Each output, opened with the tool that it is for."""

import re
import runpy
from dataclasses import replace
from pathlib import Path

import arviz
import bilby
import numpy as np
import pandas
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from ligo.skymap import distance, moc
from ligo.skymap.io import read_sky_map
from ligo.skymap.postprocess import crossmatch
from pesummary.io import read

import lisamesh
from lisamesh.results.sky_map import write_sky_map
from lisamesh.transfer import prior_of

ROOT = Path(__file__).parent.parent


def test_pesummary_opens_the_posterior_as_it_is(folder, source):
    file = read(str(folder / "source_1" / "posterior.h5"))
    table = source.table()
    for name in ("chirp_mass", "ra", "dec", "redshift", "chi_eff", "log_likelihood"):
        np.testing.assert_array_equal(file.samples_dict[name], table[name])


def test_pesummary_derives_what_we_derive(source):
    from pesummary.gw.conversions import convert

    ours = source.table()[:30]
    names = ("mass_1", "mass_2", "spin_1z", "spin_2z", "luminosity_distance")
    theirs = convert(
        {name: ours[name] for name in names}, cosmology="Planck18", redshift_method="exact"
    )
    for name in ("redshift", "chi_eff", "mass_1_source", "chirp_mass_source"):
        np.testing.assert_allclose(theirs[name], ours[name], rtol=1e-5)


@pytest.mark.parametrize(
    "priors",
    [
        {"luminosity_distance": {"distribution": "power_law", "exponent": 2}},
        {"chirp_mass": {"distribution": "log_uniform"}},
        {
            "mass_ratio": {"distribution": "uniform"},
            "spin_1z": {"distribution": "normal", "mean": 0.1, "sigma": 0.3},
        },
    ],
)
def test_bilby_reads_the_samples_and_the_prior(folder, tmp_path, priors):
    results = lisamesh.reweight(folder, priors=priors)
    (source,), (path,) = results.sources, lisamesh.export(results, "bilby", tmp_path)
    result = bilby.result.read_in_result(str(path))
    np.testing.assert_array_equal(result.posterior["chi_1"], source.samples["spin_1z"])
    assert result.log_bayes_factor == source.log_evidence
    assert len(result.search_parameter_keys) == 11
    rows = source.samples[:200]
    theirs = result.priors.ln_prob(
        {n: rows[n] for n in result.search_parameter_keys}, axis=0, normalized=False
    )
    if "chirp_mass" in result.search_parameter_keys:  # per unit of mass_1 and mass_2
        theirs += np.log(rows["chirp_mass"] / rows["mass_1"] ** 2)
    assert np.ptp(theirs - prior_of(results, source).log_density(rows)) < 1e-6


def test_bilby_plots_and_saves_the_result_and_pesummary_reads_that(folder, source, tmp_path):
    (path,) = lisamesh.export(folder, "bilby", tmp_path)
    result = bilby.result.read_in_result(str(path))
    result.plot_corner(["chirp_mass", "mass_ratio"], filename=str(tmp_path / "corner.png"))
    result.save_to_file(outdir=str(tmp_path), extension="hdf5")
    assert (tmp_path / "corner.png").exists()
    drawn = result.priors.sample(200)
    assert np.all(
        (drawn["mass_2"] <= drawn["mass_1"]) & (drawn["mass_2"] >= 0.05 * drawn["mass_1"])
    )
    for file in (path, tmp_path / "source_1_result.hdf5"):
        np.testing.assert_array_equal(
            read(str(file)).samples_dict["chirp_mass"], source.samples["chirp_mass"]
        )


def test_arviz_reads_the_samples(folder, source, tmp_path):
    data = arviz.from_netcdf(*lisamesh.export(folder, "arviz", tmp_path))
    assert dict(data.posterior.sizes) == {"chain": 1, "draw": len(source.samples)}
    mean = arviz.summary(data, ["redshift"], kind="stats", round_to="none")["mean"].item()
    assert mean == pytest.approx(source.table()["redshift"].mean())
    assert data.posterior.attrs["effective_samples"] == source.checks["effective_samples"]


def test_pandas_gets_the_same_from_the_csv_and_from_python(folder, source, tmp_path):
    catalogue, samples = lisamesh.export(folder, "csv", tmp_path)
    frame = pandas.read_csv(samples, float_precision="round_trip").drop(columns="format_version")
    pandas.testing.assert_frame_equal(frame, source.to_pandas(), check_exact=True)
    assert pandas.read_csv(catalogue)["redshift"].item() == pytest.approx(
        frame["redshift"].median()
    )
    values = source.likelihood()(frame[:100])
    np.testing.assert_allclose(values, frame["log_likelihood"][:100], rtol=0, atol=1e-3)


def reshaped(source, kind):
    """The source with another posterior on the sky."""
    rng, samples = np.random.default_rng(1), source.samples.copy()
    (x, y), mode = rng.normal(size=(2, len(samples))), rng.integers(8, size=len(samples))
    if kind != "run":
        samples["ecliptic_longitude"], samples["ecliptic_latitude"] = {
            "arcminute": (1 + 3e-4 * x, 0.2 + 1e-4 * (x + y)),
            "eight modes": (mode * np.pi / 2 + 0.01 * x, np.where(mode < 4, 0.6, -0.6) + 0.003 * y),
            "arc": (0.5 * x, 1 + 0.001 * y),
            "whole sky": (rng.uniform(0, 2 * np.pi, len(x)), np.arcsin(rng.uniform(-1, 1, len(x)))),
        }[kind]
        samples["luminosity_distance"] = 3e4 + 2e3 * x + 1e3 * rng.normal(size=len(x))
    return replace(source, samples=samples)


@pytest.mark.parametrize("kind", ["run", "arcminute", "eight modes", "arc", "whole sky"])
def test_ligo_skymap_finds_our_areas_and_the_samples_distances(source, tmp_path, kind):
    source = reshaped(source, kind)
    write_sky_map(tmp_path / "skymap.fits", source)
    pixels, rows = read_sky_map(str(tmp_path / "skymap.fits"), moc=True), source.table()[:2000]
    places = SkyCoord(
        rows["ra"] * units.rad, rows["dec"] * units.rad, rows["luminosity_distance"] * units.Mpc
    )
    found = crossmatch(pixels, places, contours=(0.5, 0.9))
    assert found.contour_areas == pytest.approx([source.sky.area(p) for p in (0.5, 0.9)], rel=0.1)
    assert np.mean(found.searched_prob < 0.9) == pytest.approx(0.9, abs=0.03)
    assert np.mean(found.searched_prob_vol < 0.9) == pytest.approx(0.9, abs=0.04)
    weights = pixels["PROBDENSITY"].data * moc.uniq2pixarea(pixels["UNIQ"])
    moments = distance.parameters_to_marginal_moments(
        weights, pixels["DISTMU"].data, pixels["DISTSIGMA"].data
    )
    distances = source.samples["luminosity_distance"]
    assert moments == pytest.approx((distances.mean(), distances.std()), rel=0.04)


def test_the_manuals_code_runs(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder.parent)
    for block in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "exports.md").read_text(), re.S
    ):
        exec(block, {})
    assert re.search(r"\[.*\d", capsys.readouterr().out)


def test_bilby_with_our_likelihood_matches_quadrature(source, tmp_path):
    result = runpy.run_path(f"{ROOT}/examples/with_bilby.py")["sample"](
        source, outdir=str(tmp_path)
    )
    names = result.search_parameter_keys
    axes = [np.linspace(result.priors[n].minimum, result.priors[n].maximum, 500) for n in names]
    grid = dict(zip(names, np.meshgrid(*axes), strict=True))
    fixed = {name: source.best_fit[name] for name in result.fixed_parameter_keys}
    values = source.likelihood()(fixed | grid)
    weights = np.exp(values - values.max())
    expected = values.max() + np.log(weights.mean())
    assert result.log_evidence == pytest.approx(expected, abs=4 * result.log_evidence_err)
    for name in names:
        width = np.sqrt(np.cov(grid[name].ravel(), aweights=weights.ravel()))
        assert result.posterior[name].std() == pytest.approx(width, rel=0.12)


def test_emcee_with_our_likelihood_matches_our_posterior(source):
    np.random.seed(1)  # noqa: NPY002 (emcee's own generator starts from it)
    theirs = runpy.run_path(f"{ROOT}/examples/with_emcee.py")["sample"](source)
    for name in ("chirp_mass", "mass_ratio", "spin_1z", "lisa_time"):
        ours = source.samples[name]
        assert theirs[name].std() == pytest.approx(ours.std(), rel=0.12)
        assert theirs[name].mean() == pytest.approx(ours.mean(), abs=0.2 * ours.std())
