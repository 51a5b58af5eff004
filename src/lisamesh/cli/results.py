"""The commands that read a run's results, and the forecast, which needs no data."""

import argparse
from collections.abc import Callable
from typing import Any

import lisamesh

from .analysis import NO_POSTERIOR


def _report(**options: Any) -> int:
    print(f"Wrote {lisamesh.report(**options)}")
    return 0


def _export(**options: Any) -> int:
    for path in lisamesh.export(**options):
        print(f"Wrote {path}")
    return 0


def _reweight(**options: Any) -> int:
    from rich.console import Console

    from ..results.summary import summary

    results = lisamesh.reweight(**options)
    for part in summary(results):
        Console().print(part)
    for source in results.sources:
        if source.samples is not None:
            words = "{reweighting_efficiency:.1%}, and ln Z changes by {log_bayes_factor:+.2f}"
            print(f"\n{source.id}: the efficiency is {words.format(**source.checks)}")
    print(f"\nWrote {options['output']}")
    return NO_POSTERIOR if any(source.samples is None for source in results.sources) else 0


def _forecast(**options: Any) -> int:
    for number, forecast in enumerate(lisamesh.forecast(**options), 1):
        print(f"Source {number}: {forecast}\n")
    return 0


def add_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    folder = {"metavar": "OUT", "help": "the folder of a finished run"}
    data = {
        "metavar": "FILE",
        "nargs": "+",
        "help": "where the run's data are, if they are needed and have moved",
    }

    add: Any = command("report", "make a run's report and sky maps again", _report).add_argument
    add("folder", **folder)
    add(
        "--truth", metavar="FILE", help="a training file, a simulation's TOML or the example's name"
    )
    add("--data", **data)

    add = command("export", "write a run's results for other tools", _export).add_argument
    add("results", **folder)
    add("--to", required=True, metavar="KIND", help="bilby, arviz, csv, ldc or residual")
    add("-o", "--output", metavar="FOLDER", help="where the files go (default OUT)")
    add("--cosmology", default="Planck18", metavar="NAME", help="astropy's (default %(default)s)")
    add("--data", **data)
    add("--overwrite", action="store_true", help="replace files that are there")

    add = command(
        "reweight", "move posteriors to another prior or waveform", _reweight
    ).add_argument
    add("results", **folder)
    add("-o", "--output", required=True, metavar="NEW", help="folder for the new results")
    add("--config", metavar="TOML", help="[priors], which replace those of the same parameters")
    add("--waveform", metavar="NAME", help="such as IMRPhenomXAS")
    add("--no-report", dest="report", action="store_false", help="write no report or sky maps")
    add("--overwrite", action="store_true", help="replace the results that are in NEW")

    add = command(
        "forecast", "predict SNR, errors and sky area, with no data", _forecast
    ).add_argument
    add("settings", metavar="SETTINGS.toml", help="the span, noise and sources, as for simulate")
    add("--no-spins", action="store_true", help="take both spins as known")
