"""Time every command and public function, on small and large inputs.

    python benchmarks/width.py [--inputs 0 1 2]

A command's figures are those of its whole process. A function's memory is what Python allocates.
"""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from whole_run import measure

import lisamesh

DAY = 86400
INPUTS = (7, 2e7, 12), (146, 3e5, 100), (1460, 2e6, 3000)  # days at 10 s, total mass, SNR
ANGLES = {"iota": 1.1, "psi": 0.4, "phase": 2.0, "ecliptic_longitude": 4, "ecliptic_latitude": 0.3}
PRIOR = 'priors.luminosity_distance = { distribution = "power_law", exponent = 1 }'


def binary(days, mass, snr):
    source = ANGLES | {"mass_1": 0.7 * mass, "mass_2": 0.3 * mass, "spin_1z": 0.5}
    source |= {"coalescence_time": (days - 1.5) * DAY, "luminosity_distance": 1e4}
    found = lisamesh.snr(source, duration=(min(days, 365) - 1.5) * DAY, noise={"confusion": True})
    return source | {"luminosity_distance": 1e4 * found / snr}


def time_commands(folder, cache, days, mass, snr):
    print(f"\n{days} days, total mass {mass:g}, SNR {snr}")
    settings, prior, data = folder / "a.toml", folder / "prior.toml", folder / "a.h5"
    lines = [f"duration = {days * DAY}", "step = 10", "noise.confusion = true", "[[sources]]"]
    lines += [f"{name} = {value}" for name, value in binary(days, mass, snr).items()]
    settings.write_text("\n".join(lines))
    prior.write_text(PRIOR)
    out, other = folder / "out", ["-o", folder / "other", "--overwrite"]
    for command in (
        ["simulate", settings, "-o", data],
        ["forecast", settings],
        ["inspect", data],
        ["search", data, *other, "--no-report"],
        ["infer", data, "--start", settings, *other, "--no-report"],
        ["run", data, "-o", out],
        ["report", out],
        ["export", out, "--to", "csv"],
        ["reweight", out, "--config", prior, *other],
        ["alerts", data, "--first", f"{days - 2}d", "-o", folder / "alerts"],
    ):
        measure(command[0], command, cache)
    return out


def time_call(label, call):
    figures = []
    for _ in range(2):
        wall, cpu = time.perf_counter(), time.process_time()
        call()
        figures += [1e3 * (time.perf_counter() - wall), 1e3 * (time.process_time() - cpu)]
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    first, _, wall, cpu = figures
    print(f"{label:26} {first:8.1f} ms first {wall:9.2f} wall {cpu:9.2f} CPU {peak:7.1f} MiB")


def time_functions(out):
    (source,) = lisamesh.load_results(out).sources
    parameters, likelihood = binary(*INPUTS[1]), source.likelihood()
    time_call("load_results", lambda: lisamesh.load_results(out))
    time_call("snr", lambda: lisamesh.snr(parameters))
    time_call("table", source.table)
    time_call("plots.corner", lambda: lisamesh.plots.corner(source))
    for size in (1, 100_000, 1_000_000):
        f, rows = np.geomspace(1e-3, 0.05, size), np.resize(source.samples, size)
        time_call(f"likelihood {size:,}", lambda rows=rows: likelihood(rows))
        time_call(f"tdi_waveform {size:,}", lambda f=f: lisamesh.tdi_waveform(f, parameters))
        time_call(f"harmonics {size:,}", lambda f=f: lisamesh.harmonics(f, 2e5, 1e5, 0.5, 0))
        time_call(f"noise_spectrum {size:,}", lambda f=f: lisamesh.noise_spectrum(f))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--inputs", type=int, nargs="+", default=range(len(INPUTS)))
    chosen = parser.parse_args().inputs
    with tempfile.TemporaryDirectory() as name:
        cache = Path(name, "cache")
        measure("compiling", ["run", "--example", "binary1", "-o", Path(name, "first")], cache)
        for number in chosen:
            (folder := Path(name, str(number))).mkdir()
            out = time_commands(folder, cache, *INPUTS[number])
        print("\nFunctions, with the last run's source")
        time_functions(out)


if __name__ == "__main__":
    main()
