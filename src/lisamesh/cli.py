"""The command line: parse, call, show."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

import lisamesh

_NO_POSTERIOR = 3


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"lisamesh: {message}. See `{self.prog} --help`.\n")


def _add_search_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("data", nargs="?", metavar="FILE", help="TDI data: Sangria's HDF5, or an MLDC header")
    add("-o", "--output", required=True, metavar="OUT", help="folder for the results")
    add("--example", metavar="NAME", help="binary1, binary2, mldc-1.2.1 or mldc-1.2.2, for FILE")
    add("--zero-noise", action="store_true", help="leave the noise out of the example")
    add("--config", metavar="TOML", help="settings and priors; the options here win over it")
    add("--seed", type=int, help="the same seed gives the same results (default 0)")
    add("--waveform", metavar="NAME", help="IMRPhenomD, IMRPhenomXAS, IMRPhenomXHM or MLDC2PN")
    add("--no-report", dest="report", action="store_false", help="draw no plots")
    add("--overwrite", action="store_true", help="replace the results that are in OUT")


def _add_analysis_options(command: argparse.ArgumentParser) -> None:
    _add_search_options(command)
    add = command.add_argument
    add("--samples", type=int, metavar="N", help="effective samples to reach (default 10000)")
    add("--no-spins", action="store_true", help="fix both spins to zero")
    add("--likelihood", metavar="NAME", help="meshfree (default), sparse, exact or banded")
    add("--sampler", metavar="NAME", help="population (default) or dynesty")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="lisamesh", description=lisamesh.__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose.capitalize() + ".")

    _add_analysis_options(command("run", "find the mergers in a file and give each a posterior"))
    _add_search_options(command("search", "find the mergers in a file, with no posteriors"))
    infer = command("infer", "give posteriors from starting parameters, with no search")
    _add_analysis_options(infer)
    infer.add_argument("--start", metavar="TOML", help="[[sources]], each with masses and a time")
    simulate = command("simulate", "write simulated data")
    simulate.add_argument("settings", metavar="SETTINGS.toml", help="the span, noise and sources")
    simulate.add_argument("-o", "--output", required=True, metavar="FILE", help="the HDF5 file")
    simulate.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    return parser


def _execute(command: str, options: dict) -> int:
    if command == "simulate":
        for number, snr in enumerate(lisamesh.simulate(**options), 1):
            print(f"Source {number}: SNR {snr:.1f}")
        print(f"Wrote {options['output']}")
        return 0
    from rich.console import Console

    from .results.summary import summary

    results = getattr(lisamesh, command)(**options, progress=True)
    for part in summary(results):
        Console().print(part)
    print(f"\nWrote {options['output']}")
    lacking = command != "search" and any(source.samples is None for source in results.sources)
    return _NO_POSTERIOR if lacking else 0


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    try:
        return _execute(options.pop("command"), options)
    except lisamesh.LisameshError as error:
        print("lisamesh:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("lisamesh: Interrupted.", file=sys.stderr)
        return 130
