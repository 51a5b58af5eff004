"""Time and memory of `lisamesh inspect` on a Mojito file of two years at 0.25 s.

    python benchmarks/reading.py [--days 731] [--folder DIR]

The file takes 6 GB while it runs. It repeats one day of noise, and has a 7-hour gap every 12 days.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

from lisamesh.data.record import LASER_FREQUENCY, TdiRecord
from lisamesh.data.simulation import draw_noise
from lisamesh.physics.detector import XYZ_TO_AET, Detector

STEP, DAY = 0.25, 345_600  # s, and samples


def write(path, days):
    record = TdiRecord(np.empty((3, DAY)), 0.0, STEP, Detector(tdi_generation=2))
    xyz = LASER_FREQUENCY * XYZ_TO_AET.T @ draw_noise(record, np.random.default_rng(0))
    both_ways = xyz, xyz[:, ::-1].copy()  # so that the days join without a jump
    with h5py.File(path, "w") as file:
        file.attrs["laser_frequency"] = LASER_FREQUENCY
        file.create_group("tdis/sampling").attrs.update(t0=0.0, dt=STEP, size=days * DAY)
        shape = {"shape": (days * DAY,), "chunks": (DAY // 4,)}
        columns = [file.create_dataset(f"tdis/{name}2", dtype="f8", **shape) for name in "XYZ"]
        flags = file.create_dataset("tdis/tdi_flags", dtype="i8", **shape)
        for day in range(days):
            for column, values in zip(columns, both_ways[day % 2], strict=True):
                column[day * DAY : (day + 1) * DAY] = values
            if day % 12 == 6:
                flags[day * DAY : day * DAY + 7 * DAY // 24] = 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=int, default=731)
    parser.add_argument("--folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        write(path := Path(folder, "data.h5"), options.days)
        (config := Path(folder, "a.toml")).write_text('detector.orbit = "equal_armlength"')
        command = [sys.executable, "-m", "lisamesh", "inspect", path, "--config", config]
        _, status, used = os.wait4(subprocess.Popen(command).pid, 0)
        print(
            f"{path.stat().st_size / 1e9:.1f} GB, exit status {status}: "
            f"{used.ru_utime + used.ru_stime:.0f} s CPU, {used.ru_maxrss / 2**10:.0f} MiB at most"
        )


if __name__ == "__main__":
    main()
