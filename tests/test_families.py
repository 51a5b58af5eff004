import h5py
import lisaorbits
import numpy as np
import pytest
from common import REF, assert_contains, simulation

import lisamesh
from lisamesh.data.orbit_file import read_orbits
from lisamesh.physics.constants import DAY
from lisamesh.physics.orbits import KeplerianOrbit
from lisamesh.physics.parameters import Source

SOURCE = REF._replace(mass_1=1.4e6, mass_2=4e5, luminosity_distance=6e4)
TIMES = np.linspace(8e6, 1.2e7, 7)


@pytest.fixture(scope="module")
def orbit_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("orbits") / "orbits.h5"
    lisaorbits.KeplerianOrbits(lambda1=0.5, m_init1=-0.3).write(path, dt=1e5, size=60, t0=7e6)
    return path


def test_keplerian_orbits_are_those_of_lisaorbits():
    theirs = lisaorbits.KeplerianOrbits(lambda1=0.5, m_init1=-0.3).compute_position(TIMES)
    ours = KeplerianOrbit(initial_position=0.2, initial_rotation=0.5).positions(TIMES)
    np.testing.assert_allclose(ours, theirs.transpose(1, 2, 0) / 299792458, rtol=0, atol=1e-5)


def test_orbit_files_of_either_version_give_the_same_orbit(orbit_file, tmp_path):
    tilt = np.radians(23.4392794)
    turn = [[1, 0, 0], [0, np.cos(tilt), -np.sin(tilt)], [0, np.sin(tilt), np.cos(tilt)]]
    with h5py.File(orbit_file) as old, h5py.File(tmp_path / "new.h5", "w") as new:
        new.attrs.update(version="3.0", t0=7e6, dt=1e5)
        new["tcb/x"] = old["tcb/x"][()] @ np.transpose(turn)
    expected = KeplerianOrbit(initial_position=0.2, initial_rotation=0.5)
    for orbit in (read_orbits(orbit_file), read_orbits(tmp_path / "new.h5")):
        np.testing.assert_allclose(orbit.positions(TIMES), expected.positions(TIMES), atol=1e-4)
        assert (orbit.initial_position, orbit.initial_rotation) == pytest.approx(
            (0.2, 0.5), abs=0.01
        )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"detector": {"orbit": "elliptic"}}, "not a file of lisaorbits"),
        ({"detector": {"orbit": "keplerian"}, "channels": "AET"}, "T shares the noise"),
    ],
)
def test_bad_orbit_settings_are_named(data_file, changes, cause):
    with pytest.raises(lisamesh.InputError, match=cause):
        lisamesh.search(data_file, config=changes)


def test_orbits_must_cover_the_data(orbit_file, tmp_path):
    with pytest.raises(lisamesh.InputError, match="on the data's clock"):
        lisamesh.simulate({"duration": DAY, "detector": {"orbit": orbit_file}}, tmp_path / "a.h5")


def test_higher_harmonics_are_noticed_fitted_and_sampled(orbit_file, tmp_path):
    detector = {"orbit": orbit_file, "tdi_generation": 2}
    settings = simulation(
        SOURCE, before=2 * DAY, step=15.0, waveform="imrphenomxhm", detector=detector
    )
    lisamesh.simulate(settings, tmp_path / "data.h5")
    with pytest.raises(lisamesh.InputError, match="lisaorbits file"):
        lisamesh.run(tmp_path / "data.h5")

    config = {"detector": detector, "search": {"minimum_mass": 1e6}}
    lisamesh.run(tmp_path / "data.h5", tmp_path / "out", config=config, samples=1000, report=False)
    results = lisamesh.load_results(tmp_path / "out")
    (found,), gains = results.sources, results.data["waveform_comparison"]
    assert found.waveform == "IMRPhenomXHM" and gains["IMRPhenomXHM"] > gains["IMRPhenomXAS"] + 100
    assert results.data["channels"] == "AE" and found.checks["residual_snr"] < 9
    assert_contains(found.samples, SOURCE, read_orbits(orbit_file))
    rows = found.samples[:3]
    np.testing.assert_allclose(
        found.likelihood("exact")(rows), rows["log_likelihood"], rtol=0, atol=0.05
    )
    with pytest.raises(lisamesh.CheckError, match="one harmonic"):
        found.likelihood("banded")


@pytest.mark.long
def test_strong_harmonics_do_not_lead_the_fit_to_a_false_peak(tmp_path):
    """The (2,2) harmonic alone fits this binary best at 2.6 times its chirp mass."""
    source = Source(1.43e6, 8.1e4, -0.27, 0.49, 19500.0, 1.94, 0.04, 3.97, 4.15, 0.03, 9331123.0)
    settings = simulation(source, waveform="IMRPhenomXHM", noise={"confusion": True})
    (snr,) = lisamesh.simulate(settings, tmp_path / "data.h5")
    config = {"search": {"minimum_mass": 1e6}}
    (found,) = lisamesh.search(tmp_path / "data.h5", config=config).sources
    assert found.waveform == "IMRPhenomXHM" and not found.warnings
    assert found.snr == pytest.approx(snr, rel=0.05)
    assert found.best_fit["mass_2"] == pytest.approx(source.mass_2, rel=0.05)


@pytest.mark.long
def test_harmonics_are_seen_before_the_merger(tmp_path):
    source = SOURCE._replace(luminosity_distance=4e4)
    settings = simulation(source, after=-DAY / 4, step=20.0, waveform="IMRPhenomXHM")
    lisamesh.simulate(settings, tmp_path / "data.h5")
    results = lisamesh.search(tmp_path / "data.h5", config={"search": {"minimum_mass": 1e6}})
    gains = results.data["waveform_comparison"]
    assert len(results.sources) == 1 and gains["IMRPhenomXHM"] > gains["IMRPhenomXAS"] + 20
