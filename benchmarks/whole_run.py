"""Time whole `lisamesh` processes: --help, a first run that compiles, and later runs.

    python benchmarks/whole_run.py [FILE]

Without FILE it simulates Binary 1. Memory is the greatest resident size seen, summed over
all processes. It needs the `benchmark` extra.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil


def resident_memory(process):
    """Bytes in a process and its children, or 0 if one has just ended."""
    try:
        return sum(p.memory_info().rss for p in (process, *process.children(recursive=True)))
    except psutil.NoSuchProcess:
        return 0


def measure(label, arguments, cache):
    command = [sys.executable, "-m", "lisamesh", *map(str, arguments)]
    start, before, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, resident_memory(process))
        time.sleep(0.02 + 0.001 * (time.perf_counter() - start))
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    wall, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - before
    print(f"{label:12} {wall:6.2f} s wall {cpu:6.2f} s CPU {peak / 2**20:6.0f} MiB", flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        cache, data = Path(folder, "cache"), sys.argv[1:] or ["--example", "binary1"]
        run = ["run", *data, "-o", Path(folder, "out"), "--overwrite"]
        measure("--help", ["--help"], cache)
        measure("first run", run, cache)
        for seed in range(3):
            measure(f"seed {seed}", [*run, "--seed", seed], cache)
        measure("--no-report", [*run, "--no-report"], cache)


if __name__ == "__main__":
    main()
