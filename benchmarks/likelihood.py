"""Time the public likelihood call on a run's posterior samples.

    python benchmarks/likelihood.py OUT [--gpu]

On the CPU the figures are process time on one core. With --gpu they are wall time, and the GPU's
values are also compared with the CPU's. Each is the median of five blocks.
"""

import argparse
import time

import numpy as np
from peers.problem import microseconds

import lisamesh
from lisamesh.physics.parameters import Source
from lisamesh.threads import managed_threads


def report(label, likelihood, samples, sizes, clock=time.process_time):
    for size in sizes:
        table = np.resize(samples, size)
        cost = microseconds(lambda table=table: likelihood(table), size, clock)
        print(f"{label:10} batch {size:>9,}: {cost:12.4f} µs each")


def report_gpu(source):
    from numba import cuda

    on_gpu, samples = source.likelihood(device="gpu"), source.samples
    difference = np.abs(on_gpu(samples) - source.likelihood()(samples)).max()
    print(f"GPU against CPU on {len(samples)} samples: {difference:.2g} in ln L at most")
    report("GPU", on_gpu, samples, (1, 1_000, 100_000, 4_000_000), time.perf_counter)
    batch = Source.of(samples).batch
    resident = cuda.to_device(np.resize(batch, (4_000_000, batch.shape[1])))
    cost = microseconds(
        lambda: (on_gpu.launch(resident), cuda.synchronize()), len(resident), time.perf_counter
    )
    print(f"GPU kernel batch {len(resident):>9,}: {cost:12.4f} µs each")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", help="a folder that `lisamesh run` wrote")
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    for source in lisamesh.load_results(options.output).sources:
        sizes = ", ".join(f"{key} {source.checks[key]}" for key in ("frequencies", "nodes", "rank"))
        print(f"{source.id}, SNR {source.snr:.0f}: {sizes}")
        with managed_threads(1):
            report("meshfree", source.likelihood(), source.samples, (1, 100, 10_000, 1_000_000))
            report("sparse", source.likelihood("sparse"), source.samples, (500,))
            report("exact", source.likelihood("exact"), source.samples, (2,))
        with managed_threads():
            report(
                "all cores", source.likelihood(), source.samples, (1_000_000,), time.perf_counter
            )
            if options.gpu:
                report_gpu(source)


if __name__ == "__main__":
    main()
