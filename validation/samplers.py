"""dynesty against the default sampler, on the meshfree paper's Binary 1 with its priors.

    python validation/samplers.py OUT [--runs 8] [--coordinates fitted] [--likelihood banded]

Runs that are already in OUT are kept, so several processes can share the work with --seeds.
"""

import argparse
import tomllib
from pathlib import Path

import numpy as np

import lisamesh
from lisamesh.examples import example_settings
from lisamesh.results.summary import UNITS
from lisamesh.sampling.diagnostics import jensen_shannon

PAPER = Path(__file__).parent.parent / "examples" / "meshfree_binary1.toml"


def result(options: argparse.Namespace, sampler: str, seed: int) -> lisamesh.SourceResult:
    name = options.coordinates if sampler == "dynesty" else sampler
    folder, data = (
        options.output / f"{options.likelihood}_{name}_{seed}",
        options.output / "data.h5",
    )
    if not data.exists():
        lisamesh.simulate(example_settings("binary1"), data)
    if not (folder / "catalogue.json").exists():
        config = tomllib.loads(PAPER.read_text())
        config["dynesty"]["coordinates"] = options.coordinates
        config |= {"sampler": sampler, "likelihood": options.likelihood, "seed": seed}
        config |= {"samples": 50_000} if sampler == "population" else {}
        lisamesh.infer(data, folder, start=example_settings("binary1"), config=config, report=False)
    return lisamesh.load_results(folder).sources[0]


def compare(name: str, ours: float, theirs: list[float]) -> None:
    mean, error = np.mean(theirs), np.std(theirs, ddof=1) / np.sqrt(len(theirs))
    print(
        f"{name}: ours {ours:.3f}, dynesty {mean:.3f} ± {error:.3f} "
        f"({abs(ours - mean) / error:.1f} standard errors); runs {np.round(theirs, 2).tolist()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--runs", type=int, default=8)
    parser.add_argument("--seeds", type=int, nargs="+", help="make only these runs of dynesty")
    parser.add_argument("--coordinates", default="fitted")
    parser.add_argument("--likelihood", default="banded")
    options = parser.parse_args()
    runs = [result(options, "dynesty", seed) for seed in options.seeds or range(options.runs)]
    if options.seeds:
        return
    ours = result(options, "population", 0)
    compare("ln Z", ours.log_evidence, [run.log_evidence for run in runs])
    north = [np.mean(run.samples["lisa_latitude"] > 0) for run in (ours, *runs)]
    compare("Weight of the true sky mode", north[0], north[1:])
    pooled = np.concatenate([run.samples for run in runs])
    for mode, sign in (("true", 1), ("mirror", -1)):
        theirs, own = (s[sign * s["lisa_latitude"] > 0] for s in (pooled, ours.samples))
        divergences = {n: jensen_shannon(theirs[n], own[n]) for n in UNITS if np.ptp(own[n]) > 0}
        worst = max(divergences, key=divergences.__getitem__)
        print(f"Largest divergence in the {mode} mode: {divergences[worst]:.4f} bit, in {worst}")
    print("Each run's own check:", [round(run.checks["sampler_divergence"], 3) for run in runs])
    print(f"Likelihood calls a run: {np.mean([run.checks['dynesty_calls'] for run in runs]):.3g}")


if __name__ == "__main__":
    main()
