"""The share of a signal's SNR that the default bank recovers, without noise.

    python validation/fitting_factor.py [--count 400] [--seed 0] [--late] [--masses 1e5 1e8]

The signals have the full response, so this counts every loss: the templates' spacing, their band,
the steps in time and the detector's motion. Exits with 1 if over 1% are below the minimal match.
"""

import argparse
from dataclasses import replace
from functools import cache

import numpy as np
from injections import WAVEFORM, empty_record, random_source, true_likelihood, with_snr
from joblib import Parallel, delayed

from lisamesh.data.noise_estimate import NoiseEstimate
from lisamesh.detection.bank import LATE_MINIMAL_MATCH, MINIMAL_MATCH, place_templates
from lisamesh.detection.matched_filter import MatchedFilter
from lisamesh.detection.whitened import WhitenedData
from lisamesh.physics.constants import DAY
from lisamesh.physics.parameters import chirp_mass
from lisamesh.threads import managed_threads


def fitting_factors(seed, indices, late, masses):
    @cache
    def bank_for(weighting):
        return MatchedFilter(place_templates(WAVEFORM, weighting, masses, 30 * DAY))

    rows = []
    for index in indices:
        rng = np.random.default_rng([seed, index, late])
        with managed_threads(1):
            record = empty_record(rng, 60 if late else 30)
            source = with_snr(record, random_source(rng, record, late, masses), 100)
            weighting, time = true_likelihood(record, source).weighting, source.coalescence_time
            record = replace(record, channels=record.signal_of(source, WAVEFORM))
            data, bank = (
                WhitenedData(record, NoiseEstimate(weighting), WAVEFORM),
                bank_for(weighting),
            )
            ratios = [group.chirp_mass / chirp_mass(*source[:2]) for group in bank.bank]
            near, time = np.flatnonzero(np.abs(np.log(ratios)) < 1).tolist(), min(time, record.end)
            best = bank(data, near, time - 2 * DAY, time + DAY).triggers["snr"].max(initial=0)
        rows.append((source.mass_1 + source.mass_2, best / 100))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--late", action="store_true")
    parser.add_argument("--masses", type=float, nargs=2, default=(1e5, 1e8))
    options = parser.parse_args()
    parts = Parallel(2)(
        delayed(fitting_factors)(options.seed, part, options.late, tuple(options.masses))
        for part in np.array_split(np.arange(options.count), 2)
    )
    masses, factors = np.concatenate(parts).T
    print("| total mass | signals | least | median |\n|---|---|---|---|")
    for low, high in ((2e4, 1e5), (1e5, 3e5), (3e5, 1e6), (1e6, 1e7), (1e7, 1e8)):
        if len(own := factors[(masses >= low) & (masses < high)]):
            print(
                f"| {low:.0e} to {high:.0e} | {len(own)} | {own.min():.2f} | {np.median(own):.2f} |"
            )
    stated = LATE_MINIMAL_MATCH if options.late else MINIMAL_MATCH
    share = np.mean(factors >= stated)
    print(f"{share:.1%} reach {stated}, and 99% reach {np.quantile(factors, 0.01):.2f}")
    return int(share < 0.99)


if __name__ == "__main__":
    raise SystemExit(main())
