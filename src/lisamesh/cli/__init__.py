"""The command line: parse, call, show."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import NoReturn

import lisamesh

from ..process import tune_process
from . import analysis, results, simulation


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"lisamesh: {message}. See `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="lisamesh", description=lisamesh.__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, purpose: str, action: Callable[..., int]) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=purpose, description=purpose.capitalize() + ".")
        own.set_defaults(action=action)
        own.add_argument("--threads", type=int, metavar="N", help="cores to use (default: all)")
        return own

    for module in (analysis, results, simulation):
        module.add_commands(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    threads = options.pop("threads")
    try:
        with nullcontext() if threads is None else lisamesh.limit_threads(threads):
            return options.pop("action")(**options)
    except lisamesh.LisameshError as error:
        print("lisamesh:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("lisamesh: Interrupted.", file=sys.stderr)
        return 130


def program() -> int:
    tune_process()
    return main()
