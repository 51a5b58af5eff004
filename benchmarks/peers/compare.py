"""Time lisamesh, BBHx and lisabeta back to back, and write the table in docs/performance.md.

    python benchmarks/peers/compare.py [--environments FOLDER]

Each peer is installed from PyPI into an environment of its own, which later runs use again. The
source is Binary 1 without spins. All codes are judged on the same samples of its posterior.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
import venv
from pathlib import Path

import numpy as np
from problem import largest_error, microseconds

from lisamesh.analysis import Analysis
from lisamesh.examples import simulate_example
from lisamesh.physics.parameters import Source
from lisamesh.sampling.diagnostics import NormalScores, effective_samples
from lisamesh.settings import NO_SPINS, Settings
from lisamesh.threads import managed_threads

HERE = Path(__file__).parent
MANUAL = HERE.parent.parent / "docs" / "performance.md"
# With later lisaanalysistools BBHx does not run, and with later NumPy Eryn does not.
PACKAGES = {
    "bbhx": ("bbhx==1.2.3", "lisaanalysistools==1.1.20", "eryn==1.2.6", "numpy<2.4"),
    "lisabeta": ("lisabeta==1.2.0",),
}
TESTS = {"IMRPhenomD": 100, "IMRPhenomHM": 24}  # sources on which the error is measured
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def posterior(waveform, zero_noise):
    """The source, its truth, and the CPU seconds from the end of the search."""
    settings = Settings.load({"waveform": waveform, "priors": NO_SPINS})
    record, _, (truth,) = simulate_example("binary1", zero_noise, settings)
    analysis = Analysis(record, settings, lambda *_: None)
    findings, began = analysis.search(), time.process_time()
    (source,) = analysis.measure(findings).sources
    return source, truth, time.process_time() - began


def our_figures(source):
    likelihood, tests = source.likelihood(), source.samples[: TESTS[source.waveform]]
    one, batch = source.samples[:1], np.resize(source.samples, 10_000)
    return {
        "nodes": source.checks["frequencies"],
        "error": largest_error(likelihood(tests) - source.likelihood("exact")(tests)),
        "single": microseconds(lambda: likelihood(one)),
        "batch": microseconds(lambda: likelihood(batch), len(batch)),
    }


def installed(name, folder):
    python = folder / name / "bin" / "python"
    if not python.exists():
        venv.create(folder / name, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "-q", *PACKAGES[name]], check=True)
    return python


def peer_figures(python, name, source, truth, steps):
    with tempfile.TemporaryDirectory() as folder:
        given, stem = Path(folder, "problem.npz"), Path(folder, name)
        np.savez(
            given, truth=truth, samples=Source.of(source.samples).batch, steps=steps,
            waveform=source.waveform, tests=TESTS[source.waveform],
        )  # fmt: skip
        command = [python, HERE / f"time_{name}.py", given, stem]
        subprocess.run(command, check=True, env=os.environ | ONE_THREAD, stdout=subprocess.DEVNULL)
        figures = json.loads(stem.with_suffix(".json").read_text())
        if "sampling_seconds" in figures:
            chains = np.load(stem.with_suffix(".npy"))
            flat = chains.reshape(-1, chains.shape[-1])
            figures["effective"] = effective_samples(NormalScores(flat)(flat).reshape(chains.shape))
    return figures


def row(work, ours, name, theirs, key):
    def cell(figures):
        cost = f"{figures[key]:,.{1 + (figures[key] < 2)}f} µs"
        return f"{cost} ({figures['nodes']}, {figures['error']:.3f})"

    return f"| {work} | {cell(ours)} | {name} | {cell(theirs)} | {theirs[key] / ours[key]:.0f} |"


def table(pythons, steps):
    source, truth, _ = posterior("IMRPhenomD", zero_noise=False)
    quiet, _, seconds = posterior("IMRPhenomD", zero_noise=True)
    ours = our_figures(source)
    bbhx, lisabeta = (peer_figures(pythons[name], name, quiet, truth, steps) for name in PACKAGES)
    source, truth, _ = posterior("IMRPhenomHM", zero_noise=False)
    harmonics = our_figures(source)
    theirs = peer_figures(pythons["lisabeta"], "lisabeta", source, truth, steps)
    mine = 1e4 * seconds / quiet.checks["effective_samples"]
    eryn = 1e4 * bbhx["sampling_seconds"] / bbhx["effective"]
    return [
        "| work | lisamesh | peer | its time | ratio |",
        "|---|---|---|---|---|",
        row("(2,2), in a batch", ours, "BBHx", bbhx, "batch"),
        row("(2,2), alone", ours, "BBHx", bbhx, "single"),
        row("(2,2), alone", ours, "lisabeta", lisabeta, "single"),
        row("IMRPhenomHM's six harmonics, in a batch", harmonics, "lisabeta", theirs, "batch"),
        f"| 10,000 effective samples | {mine:.1f} s | BBHx with Eryn | {eryn:,.0f} s, from "
        f"{bbhx['effective']:,.0f} samples | {eryn / mine:.0f} |",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--environments", type=Path, default=Path(".venv-peers"))
    parser.add_argument("--steps", type=int, default=14_000, help="of each of Eryn's walkers")
    options = parser.parse_args()
    pythons = {name: installed(name, options.environments) for name in PACKAGES}
    with managed_threads(1):
        lines = "\n".join(table(pythons, options.steps)) + "\n"
    print(lines)
    old = r"\| work \| lisamesh \|.*\n(\|.*\n)*"
    MANUAL.write_text(re.sub(old, lines, MANUAL.read_text("utf-8"), count=1), "utf-8")


if __name__ == "__main__":
    main()
