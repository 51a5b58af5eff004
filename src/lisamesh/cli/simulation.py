"""The commands that make their own data."""

import argparse
from collections.abc import Callable
from typing import Any

import lisamesh

from .analysis import NO_POSTERIOR


def _simulate(**options: Any) -> int:
    for number, snr in enumerate(lisamesh.simulate(**options), 1):
        print(f"Source {number}: SNR {snr:.1f}")
    print(f"Wrote {options['output']}")
    return 0


def _campaign(**options: Any) -> int:
    results = lisamesh.campaign(**options, progress=True)
    counts, p_values = results.counts, results.p_values
    print(", ".join(f"{count} {status}" for status, count in counts.items()))
    for name, value in p_values.items():
        print(f"p = {value:<8.2g} {name}")
    print(f"Wrote {options['output']}")
    return NO_POSTERIOR if counts.keys() & {"failed", "no posterior"} else 0


def add_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    add = command("simulate", "write simulated data", _simulate).add_argument
    add("settings", metavar="SETTINGS.toml", help="the span, noise and sources")
    add("-o", "--output", required=True, metavar="FILE", help="the HDF5 file")
    add("--overwrite", action="store_true", help="replace FILE if it exists")
    add = command("campaign", "simulate and analyse a population", _campaign).add_argument
    add("settings", metavar="SETTINGS.toml", help="the population, its data and their analysis")
    add("-o", "--output", required=True, metavar="OUT", help="folder for the results")
    add("--workers", type=int, metavar="N", help="processes to start (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="use this dask scheduler's workers instead")
    add("--overwrite", action="store_true", help="start afresh, in place of resuming")
