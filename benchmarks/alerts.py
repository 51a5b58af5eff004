"""Time daily updates of the alerts while Binary 1 is live: python benchmarks/alerts.py"""

import time

import numpy as np

import lisamesh
from lisamesh.examples import simulate_example
from lisamesh.settings import Settings


def main():
    record = simulate_example("binary1", False, Settings()).record
    arrays = {"t": record.start + record.step * np.arange(record.size)}
    arrays |= zip("AET", record.channels, strict=True)
    clocks = [(time.perf_counter(), time.process_time())]

    def on_step(now, latest):
        clocks.append((time.perf_counter(), time.process_time()))
        wall, cpu = np.subtract(clocks[-1], clocks[-2])
        kind = "first step" if len(clocks) == 2 else "update"
        states = [(round(a["snr"]), a["posterior_until"] == a["data_until"]) for a in latest]
        print(f"{kind}: {wall:.1f} s wall, {cpu:.1f} s CPU; (SNR, new posterior) {states}")

    lisamesh.alerts(arrays, first="206d", until="209d", on_step=on_step)


if __name__ == "__main__":
    main()
