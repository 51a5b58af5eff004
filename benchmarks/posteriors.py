"""Time 10,000 effective samples, on all cores, for some sources of a campaign.

    python benchmarks/posteriors.py validation/calibration_xhm.toml [--sources 5 13]

The wall time runs from the end of the search, and counts building, sampling and checking.
"""

import argparse
import time

import numpy as np

from lisamesh.analysis import Analysis
from lisamesh.campaigns.plan import CampaignSettings, trials_of
from lisamesh.data.simulation import simulate_record
from lisamesh.threads import managed_threads


def seconds(trial):
    settings = trial.analysis.model_copy(update={"samples": 10_000})
    analysis = Analysis(simulate_record(trial.simulation).record, settings, lambda *_: None)
    findings, began = analysis.search(), time.perf_counter()
    for source in analysis.measure(findings).sources:
        spent = np.inf if source.samples is None else time.perf_counter() - began
        sizes = {key: source.checks.get(key) for key in ("likelihood", "frequencies", "patches")}
        print(f"{trial.number}: SNR {source.snr:.0f}, {spent:.1f} s, {sizes}", flush=True)
        yield spent


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("settings")
    parser.add_argument("--sources", type=int, nargs="+", default=range(1, 21), help="by number")
    options = parser.parse_args()
    with managed_threads():
        trials = trials_of(CampaignSettings.load(options.settings))
        trials = [trials[number - 1] for number in options.sources]
        times = np.array([spent for trial in trials for spent in seconds(trial)])
    print(f"Median {np.median(times):.1f} s; {np.sum(times <= 30)} of {len(times)} within 30 s")


if __name__ == "__main__":
    main()
