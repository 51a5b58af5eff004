"""How often the default search finds a merger, against its SNR.

    python validation/efficiency.py [--count 200] [--faint 0] [--seed 0] [--late] [--plot PNG]

Each injection has its own 20 days of noise, or 60 if it merges after the data end. Of `count`, 40%
have SNRs from 10 to 15 and the rest from 15 to 300; `faint` more are from 5 to 10. One is found if
a source's best fit overlaps it by 0.8 or more.
Exits with 1 if fewer than 99% are found above SNR 15, or 90% from 10 to 15.
"""

import argparse

import numpy as np
from injections import empty_record, in_noise, random_source, true_likelihood, with_snr
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from scipy.stats import binomtest

from lisamesh.analysis import Analysis
from lisamesh.physics.parameters import Source
from lisamesh.settings import Settings
from lisamesh.threads import managed_threads

EDGES = np.array([5, 7, 8, 9, 10, 12, 15, 20, 40, 300])


def trial(seed, index, snr, late):
    """The best overlap, the ln L that that fit has over the truth, and the sources to spare."""
    rng = np.random.default_rng([seed, index, late])
    with managed_threads(1):
        record = empty_record(rng, 60 if late else 20)
        source = with_snr(record, random_source(rng, record, late), snr)
        record = in_noise(record, [source], rng)
        found = Analysis(record, Settings(), lambda *_: None).search().results.sources
        exact, fits = true_likelihood(record, source), [Source.of(s.best_fit) for s in found]
        weighted = exact.inverse_covariance(exact.template(source))
        overlap, gain = 0.0, np.nan
        for fit in fits:
            own = np.sum(weighted * exact.template(fit)) / snr / np.sqrt(exact.overlaps(fit)[1])
            if own > overlap:
                overlap, gain = own, np.diff(exact.evaluate(np.array([source, fit])))[0]
    mass, days = source.mass_1 + source.mass_2, (source.coalescence_time - record.end) / 86400
    spare = len(fits) - (overlap >= 0.8)
    if overlap < 0.8 or spare or gain < 0:
        print(
            f"{index}: SNR {snr:.1f}, mass {mass:.2g}, {days:.2f} days after the end: overlap "
            f"{overlap:.2f}, ln L {gain:+.1f} against the truth, {len(fits)} found",
            flush=True,
        )
    return overlap, gain, spare


def injected_snrs(count, faint):
    ladder = np.interp((np.arange(count) + 0.5) / count, [0, 0.4, 1], np.log([10, 15, 300]))
    return np.append(np.exp(ladder), 5 + 5 * (np.arange(faint) + 0.5) / max(faint, 1))


def report(snrs, found, plot):
    rows = []
    print("| SNR | injections | found |\n|---|---|---|")
    for low, high in zip(EDGES, EDGES[1:], strict=False):
        if (inside := (snrs >= low) & (snrs < high)).any():
            print(f"| {low} to {high} | {inside.sum()} | {found[inside].sum()} |")
            bounds = binomtest(found[inside].sum(), inside.sum()).proportion_ci(0.68)
            rows.append((np.median(snrs[inside]), found[inside].mean(), *bounds))
    if plot:
        centres, shares, low, high = np.transpose(rows)
        axes = Figure(figsize=(6, 3.2), layout="constrained").subplots()
        axes.errorbar(centres, shares, (shares - low, high - shares), marker="o")
        axes.set(xscale="log", xlabel="injected SNR", ylabel="share found", ylim=(0, 1.03))
        axes.set_xticks([6, 8, 10, 15, 30, 100], [6, 8, 10, 15, 30, 100])
        axes.set_xticks([], minor=True)
        axes.grid(alpha=0.3)
        axes.figure.savefig(plot)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--faint", type=int, default=0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--late", action="store_true")
    parser.add_argument("--plot")
    options = parser.parse_args()
    snrs = injected_snrs(options.count, options.faint)
    jobs = (delayed(trial)(options.seed, *pair, options.late) for pair in enumerate(snrs))
    overlaps, gains, spare = np.transpose(Parallel(-1)(jobs))
    report(snrs, found := overlaps >= 0.8, options.plot)
    print(f"{spare.sum():.0f} other sources; {np.sum(gains < -3)} fits 3 below the truth's ln L")
    faint, loud = found[(snrs >= 10) & (snrs < 15)], found[snrs >= 15]
    return int(faint.sum() < 0.9 * len(faint) or loud.sum() < 0.99 * len(loud))


if __name__ == "__main__":
    raise SystemExit(main())
