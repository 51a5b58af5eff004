"""Meshfree against exact ln L, on the posteriors of random mergers that were found blind.

    python validation/accuracy.py [--count 16] [--seed 0] [--shard I N]

SNRs run from 20 to 3000, evenly in their logarithm. Exits with 1 if any difference over 100
posterior samples, less their median, reaches 0.05.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import lisamesh

DAY, LIMIT = 86400.0, 0.05


def random_simulation(rng):
    mass, ratio, start = 10 ** rng.uniform(5.3, 7.5), rng.uniform(0.1, 1), rng.uniform(0, 3e7)
    source = {
        "mass_1": mass / (1 + ratio),
        "mass_2": mass * ratio / (1 + ratio),
        "spin_1z": rng.uniform(-0.9, 0.9),
        "spin_2z": rng.uniform(-0.9, 0.9),
        "luminosity_distance": 1e4,
        "iota": np.arccos(rng.uniform(-1, 1)),
        "psi": rng.uniform(0, np.pi),
        "phase": rng.uniform(0, 2 * np.pi),
        "ecliptic_longitude": rng.uniform(0, 2 * np.pi),
        "ecliptic_latitude": np.arcsin(rng.uniform(-1, 1)),
        "coalescence_time": start + DAY * rng.uniform(10, 29),
    }
    return {
        "start": start,
        "duration": 30 * DAY,
        "seed": int(rng.integers(1 << 31)),
        "noise": {"confusion": bool(rng.integers(2))},
        "detector": {"tdi_generation": int(rng.integers(1, 3))},
        "sources": [source],
    }


def largest_error(snr, rng, path):
    settings = random_simulation(rng)
    (truth,) = settings["sources"]
    truth["luminosity_distance"] *= lisamesh.simulate(settings, path, overwrite=True)[0] / snr
    lisamesh.simulate(settings, path, overwrite=True)
    start = time.perf_counter()
    (source,) = lisamesh.run(path).sources
    if source.samples is None:
        print(f"| {snr:.0f} | {source.warnings[0]} |")
        return np.inf
    seconds, rows, checks = time.perf_counter() - start, source.samples[:100], source.checks
    # The recipe gives the interpolant itself, even where the run had to fall back on sparse.
    difference = source.recipe.likelihood("meshfree")(rows) - source.likelihood("exact")(rows)
    error = np.abs(difference - np.median(difference)).max()
    print(
        f"| {snr:.0f} | {truth['mass_1'] + truth['mass_2']:.1e} | {checks['frequencies']} "
        f"| {checks['nodes']} | {checks['rank']} | {checks['rebuilds']} | {checks['likelihood']} "
        f"| {error:.3f} | {seconds:.0f} |",
        flush=True,
    )
    return error


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shard", type=int, nargs=2, default=(0, 1), help="run every Nth, from I")
    options = parser.parse_args()
    cases = list(enumerate(np.geomspace(20, 3000, options.count)))
    print(
        "| SNR | total mass | frequencies | nodes | rank | rebuilds | delivered | error | seconds |"
    )
    with tempfile.TemporaryDirectory() as folder:
        errors = [
            largest_error(snr, np.random.default_rng([options.seed, i]), Path(folder, "data.h5"))
            for i, snr in cases[options.shard[0] :: options.shard[1]]
        ]
    return int(max(errors) >= LIMIT)


if __name__ == "__main__":
    raise SystemExit(main())
