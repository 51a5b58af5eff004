import numpy as np
import pytest
from common import DAY, REF, assert_contains, simulation
from scipy.special import i0e

import lisamesh
from lisamesh.sampling import nested
from lisamesh.sampling.diagnostics import jensen_shannon
from lisamesh.settings import DynestySettings

SMALL = DynestySettings(live_points=160, walks=15, dlogz=0.1)
PERIODIC = np.array([True, False])


def log_density(cube):
    """Normalised, with its peak on the seam of the first axis."""
    round_part = 100 * (np.cos(2 * np.pi * cube[:, 0]) - 1) - np.log(i0e(100))
    return round_part - ((cube[:, 1] - 0.4) / 0.02) ** 2 / 2 - np.log(0.02 * np.sqrt(2 * np.pi))


def test_runs_are_merged_and_give_a_known_posterior():
    found = nested.nested_samples(log_density, PERIODIC, SMALL, 1200, np.random.default_rng(0))
    assert found.effective >= 1200
    assert abs(found.evidence.log_value) < 3 * found.evidence.error < 0.4
    assert np.mean(found.points[:, 0] < 0.5) == pytest.approx(0.5, abs=0.06)
    assert found.points[:, 1].std() == pytest.approx(0.02, rel=0.07)


def test_an_interrupted_run_resumes_with_the_same_samples(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(nested, "_CHECKPOINT_INTERVAL", 0.25)
    calls = []

    def run(limit, checkpoint):
        def counted(cube):
            calls.append(len(cube))
            if len(calls) > limit:
                raise KeyboardInterrupt
            return log_density(cube)

        calls.clear()
        rng = np.random.default_rng(1)
        return nested.nested_samples(counted, PERIODIC, SMALL, 1, rng, checkpoint)

    whole, needed = run(np.inf, None), len(calls)
    with pytest.raises(KeyboardInterrupt):
        run(0.9 * needed, tmp_path / "source_1")
    assert np.array_equal(run(np.inf, tmp_path / "source_1").points, whole.points)
    assert len(calls) < needed and "Traceback" not in capsys.readouterr().err

    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(lisamesh.InputError, match="cannot be resumed"):
        run(np.inf, tmp_path / "source_1")


def test_jensen_shannon_divergence_of_shifted_normals():
    one, two = np.random.default_rng(0).normal(size=(2, 200_000))
    assert jensen_shannon(one + 0.2, two) == pytest.approx(0.2**2 / 8 / np.log(2), rel=0.1)


@pytest.mark.parametrize(("likelihood", "coordinates"), [("sparse", "fitted"), ("banded", "plain")])
def test_dynesty_agrees_with_the_default_sampler(tmp_path, likelihood, coordinates):
    data_file = tmp_path / "data.h5"
    source = REF._replace(luminosity_distance=1e6)
    lisamesh.simulate(simulation(source, before=DAY, step=20.0), data_file)
    fixed = "spin_1z", "spin_2z", "ecliptic_longitude", "ecliptic_latitude", "mass_1", "mass_2"
    config = {
        "priors": {name: getattr(REF, name) for name in fixed},
        "search": {"minimum_mass": 1e6, "maximum_mass": 3e6},
        "banded": {"nodes": 100, "bands": 30, "spacing": "snr", "time_window": 200},
        "dynesty": {"live_points": 200, "walks": 15, "dlogz": 0.5, "coordinates": coordinates},
    }
    if coordinates == "fitted":  # a speck in the LISA frame, as from a counterpart
        config["priors"]["ecliptic_latitude"] = [-0.401, -0.399]
    options = {"config": config, "likelihood": likelihood, "samples": 200, "report": False}
    options["waveform"] = "IMRPhenomD"
    folder, start = tmp_path / "out", REF._asdict()
    (found,) = lisamesh.infer(data_file, folder, start=start, sampler="dynesty", **options).sources
    checks = found.checks
    assert checks["sampler"] == "dynesty" and checks["likelihood"] == likelihood
    assert abs(checks["evidence_difference"]) < 3 * found.log_evidence_error
    assert checks["sampler_divergence"] < 0.05  # so few samples give 0.01 to 0.02 by chance
    assert_contains(found.samples, source)
    assert not (folder / ".unfinished").exists()
