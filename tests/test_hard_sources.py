"""Sources of the calibration priors that each need a remedy of their own."""

import tomllib
from pathlib import Path

import pytest

from lisamesh.campaigns.plan import CampaignSettings, trials_of
from lisamesh.campaigns.trial import run_trial

VALIDATION = Path(__file__).parent.parent / "validation"


def assert_is_right(row):
    assert row["status"] == "measured" and "do not trust" not in row["message"]
    assert row["exact_error"] < 0.05 and not row["false_sources"]
    for name in ("chirp_mass", "mass_ratio", "luminosity_distance", "iota"):
        assert 0.001 < row[f"{name}_rank"] < 0.999, name


def long(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("family", "seed", "number"),
    [
        pytest.param("phenomd", 1, 140, id="the best fit is nearer than the prior allows"),
        long("xhm", 2, 62, id="higher harmonics rival the first"),
        long("xhm", 4, 94, id="the mass ratio is beside the waveform's jump"),
        long("xhm", 6, 155, id="a weak harmonic is alike on both sides of its zero"),
        long("xhm", 4, 82, id="a harmonic is loud at the last frequency"),
        pytest.param(
            "xhm",
            4,
            83,
            id="a faint source's best fit is past the prior",
            marks=[pytest.mark.long, pytest.mark.xfail(reason="it ends on a false peak, marked")],
        ),
    ],
)
def test_the_posterior_is_accurate_and_holds_the_truth(family, seed, number):
    given = tomllib.loads((VALIDATION / f"calibration_{family}.toml").read_text())
    given["analysis"]["samples"] = 1000
    row = run_trial(trials_of(CampaignSettings.load(given | {"seed": seed, "count": number}))[-1])
    assert_is_right(row)


@pytest.mark.parametrize(
    ("seed", "number"),
    [
        long(7, 9, id="a loud inspiral runs into a gap"),
        long(5, 16, id="the few cycles after a gap fit the wrong masses"),
        long(5, 25, id="the chains do not converge on a gap's louder side"),
        long(7, 4, id="a gap of a quarter of an hour hides the merger"),
        long(11, 9, id="the finer bank overrates a far template at a gap"),
        long(11, 42, id="a loud glitch in a merger hides a faint one"),
        long(11, 48, id="a glitch's mask grows over a merger on its arm"),
    ],
)
def test_a_merger_at_an_artefact_holds_the_truth(seed, number, monkeypatch):
    monkeypatch.syspath_prepend(VALIDATION)
    from calibration_artefacts import campaign_settings, with_artefacts

    assert_is_right(run_trial(with_artefacts(trials_of(campaign_settings(number, seed))[-1], seed)))
