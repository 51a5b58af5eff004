"""Time the search on a long file: stage 1, the whole search, and the search with its posteriors.

    python benchmarks/search.py FILE
    python benchmarks/search.py --years 1 4

--years simulates that many years at 5 s, each with five random mergers, and searches them.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from whole_run import measure

import lisamesh

YEAR = 365 * 86400.0


def simulation(years):
    rng, sources = np.random.default_rng(0), []
    for start in np.arange(5 * years) * YEAR / 5:
        mass = 10 ** rng.uniform(5.8, 6.8)
        angles = ("iota", "psi", "phase", "ecliptic_longitude")
        source = {"mass_1": mass, "mass_ratio": rng.uniform(0.2, 1), "luminosity_distance": 4e4}
        source |= dict(zip(angles, rng.uniform(0, 3, 4), strict=True))
        source["ecliptic_latitude"] = rng.uniform(-1, 1)
        sources.append(source | {"coalescence_time": start + rng.uniform(0.1, 1) * YEAR / 5})
    return {"duration": years * YEAR, "noise": {"confusion": True}, "sources": sources}


def time_stage_one(path):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    make, start = lisamesh.Stages, time.perf_counter()
    stages = make(path)
    middle, count = time.perf_counter(), len(stages.tracks())
    print(f"stage 1      {time.perf_counter() - middle:6.2f} s on one core for {count} tracks,")
    print(f"             {middle - start:6.2f} s before it to read the file and measure the noise")
    os.sched_setaffinity(0, cores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?")
    parser.add_argument("--years", type=int, nargs="*", default=())
    parser.add_argument("--keep", type=Path, help="a folder for the results")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "cache")
        output = ["-o", options.keep or Path(folder, "out"), "--overwrite"]
        measure("compiling", ["run", "--example", "binary1", "--samples", 100, *output], cache)
        if options.file:
            time_stage_one(options.file)
            measure("search", ["search", options.file, *output], cache)
            measure("run", ["run", options.file, *output], cache)
        for years in options.years:
            lisamesh.simulate(simulation(years), path := Path(folder, "data.h5"), overwrite=True)
            measure(f"{years} years", ["search", path, *output], cache)
            print(f"{len(lisamesh.load_results(output[1]).sources)} of {5 * years} found")


if __name__ == "__main__":
    main()
