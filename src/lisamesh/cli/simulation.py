"""The commands that make their own data."""

import argparse
from collections.abc import Callable
from typing import Any

import lisamesh


def _simulate(**options: Any) -> int:
    for number, snr in enumerate(lisamesh.simulate(**options), 1):
        print(f"Source {number}: SNR {snr:.1f}")
    print(f"Wrote {options['output']}")
    return 0


def add_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    add = command("simulate", "write simulated data", _simulate).add_argument
    add("settings", metavar="SETTINGS.toml", help="the span, noise and sources")
    add("-o", "--output", required=True, metavar="FILE", help="the HDF5 file")
    add("--overwrite", action="store_true", help="replace FILE if it exists")
