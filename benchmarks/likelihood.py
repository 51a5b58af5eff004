"""Time the public likelihood call on a run's posterior samples.

    python benchmarks/likelihood.py OUT [--gpu]

On the CPU the figures are process time on one core. With --gpu they are wall time, and the GPU's
values are also compared with the CPU's. Each is the median of five blocks.
To compile for AVX2 alone, set NUMBA_CPU_NAME=haswell and NUMBA_CPU_FEATURES to nothing.
"""

import argparse
import time

import numba
import numpy as np
from peers.problem import microseconds

import lisamesh
from lisamesh.physics.parameters import Source
from lisamesh.threads import managed_threads

SIZES = 1, 100, 10_000, 1_000_000


def report(label, likelihood, samples, sizes, clock=time.process_time):
    for size in sizes:
        table = np.resize(samples, size)
        cost = microseconds(lambda table=table: likelihood(table), size, clock)
        print(f"{label:10} batch {size:>9,}: {cost:12.4f} µs each")
    return cost


@numba.njit(fastmath={"contract"})
def multiply_and_add(values, repeats):
    """96 operations for each value and repeat, in chains that are independent."""
    for _ in range(repeats):
        for i in range(len(values)):
            x = a = values[i]
            b, c = -x, x * x
            for _ in range(16):
                a, b, c = a * x + x, b * x + x, c * x + x
            values[i] = a + b + c


def peak_rate():
    """Single-precision operations in a microsecond."""
    values = np.zeros(4096, np.float32)
    return 1 / microseconds(lambda: multiply_and_add(values, 100), 96 * 100 * len(values))


def operations(likelihood):
    """Additions and multiplications for one source, as counted in the kernel's source."""
    compression, (rank, terms) = likelihood.compression, likelihood.interpolant.coefficients.shape
    harmonics, frequencies = compression.power.shape
    each = 524 + 6 * rank + 12 * compression.correction_rank + 15 * (harmonics - 1)
    return harmonics * frequencies * each + 2 * rank * terms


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
            cost = report("meshfree", source.likelihood(), source.samples, SIZES)
            rate, peak = operations(source.likelihood()) / cost, peak_rate()
            print(f"{rate / 1e3:.0f} GFLOP/s, which is {rate / peak:.0%} of the core's peak")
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
