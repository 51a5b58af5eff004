"""Time whole `lisamesh` processes: --help, a first run that compiles, and later runs.

    python benchmarks/whole_run.py [FILE]

Without FILE it simulates Binary 1. Memory is the peak resident size, as Linux reports it.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(label, arguments, cache):
    command = [sys.executable, "-m", "lisamesh", *map(str, arguments)]
    start = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{label:12} {wall:6.2f} s wall {cpu:6.2f} s CPU {usage.ru_maxrss / 1024:6.0f} MiB")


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
