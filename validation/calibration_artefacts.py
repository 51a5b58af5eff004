"""A P-P test with two gaps and two glitches near each merger.

    python validation/calibration_artefacts.py OUT [--count 100] [--seed 12]

The sources follow calibration_phenomd.toml, with another seed. Each artefact is centred from
10 minutes to a day before or after the merger. Gaps last from one sample to 6 hours, so some cover
the merger. Glitches have SNRs of 10 to 1,000. All of these are uniform in the logarithm.
"""

import argparse
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from lisamesh.campaigns.plan import CampaignSettings, trials_of
from lisamesh.campaigns.table import write_campaign
from lisamesh.campaigns.trial import run_trial
from lisamesh.data.glitches import KINDS, LINK_NAMES
from lisamesh.physics.constants import DAY, HOUR
from lisamesh.settings import GlitchSettings
from lisamesh.threads import thread_count


def campaign_settings(count, seed):
    given = tomllib.loads(Path(__file__).with_name("calibration_phenomd.toml").read_text())
    return CampaignSettings.load(given | {"count": count, "seed": seed})


def with_artefacts(trial, seed):
    rng, simulation = np.random.default_rng([seed, trial.number, 1]), trial.simulation

    def between(low, high):
        return low * (high / low) ** rng.random()

    def near_the_merger():
        time = trial.source.coalescence_time + rng.choice([-1, 1]) * between(600, DAY)
        return float(min(time, simulation.start + simulation.duration - 4 * HOUR))

    gaps, glitches = [], []
    for kind in KINDS:
        centre, half = near_the_merger(), between(simulation.step, 6 * HOUR) / 2
        gaps.append((centre - half, centre + half))
        place = {"kind": kind, "link": int(rng.choice(LINK_NAMES)), "time": near_the_merger()}
        frequency = between(1e-3, 1e-2) * (kind == "readout")
        glitches.append(
            GlitchSettings(
                **place, width=between(10, 500), frequency=frequency, snr=between(10, 1e3)
            )
        )
    changed = simulation.model_copy(update={"gaps": gaps, "glitches": glitches})
    return replace(trial, simulation=changed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=12)
    options = parser.parse_args()
    settings, rows = campaign_settings(options.count, options.seed), []
    jobs = (delayed(run_trial)(with_artefacts(t, options.seed)) for t in trials_of(settings))
    for row in Parallel(thread_count(), return_as="generator")(jobs):
        rows.append(row)
        print(row["number"], row["status"], row.get("message", ""), flush=True)
    results = write_campaign(rows, settings, options.output)
    print(results.counts, results.p_values)


if __name__ == "__main__":
    main()
