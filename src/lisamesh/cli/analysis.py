"""The commands that read a data file."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import lisamesh

NO_POSTERIOR = 3


def _add_data_options(command: argparse.ArgumentParser, files: str) -> None:
    add = command.add_argument
    add("data", nargs=files, metavar="FILE", help="TDI data; several Mojito files are summed")
    add("--from", dest="since", metavar="TIME", help="on the data's clock: seconds, 36h or 100d")
    add("--until", metavar="TIME", help="the same, for the end of the span to use")
    add("--config", metavar="TOML", help="settings and priors; the options here win over it")


def _add_shared_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("-o", "--output", required=True, metavar="OUT", help="folder for the results")
    add("--seed", type=int, help="the same seed gives the same results (default 0)")
    add("--overwrite", action="store_true", help="replace the results that are in OUT")


def _add_search_options(command: argparse.ArgumentParser) -> None:
    _add_data_options(command, "*")
    _add_shared_options(command)
    add = command.add_argument
    add("--example", metavar="NAME", help="binary1, binary2, mldc-1.2.1 or mldc-1.2.2, for FILE")
    add("--zero-noise", action="store_true", help="leave the noise out of the example")
    add("--waveform", metavar="NAME", help="such as IMRPhenomXHM (default: from the data)")
    add("--no-report", dest="report", action="store_false", help="write no report or sky maps")


def _add_alert_options(command: argparse.ArgumentParser) -> None:
    _add_data_options(command, "+")
    _add_shared_options(command)
    add = command.add_argument
    add("--every", default="1d", metavar="TIME", help="between steps, such as 6h (default 1d)")
    add("--first", metavar="TIME", help="of the first step, which uses all earlier data")
    add("--follow", action="store_true", help="wait for FILE to grow, until --until or Ctrl-C")
    add("--waveform", metavar="NAME", help="such as IMRPhenomXHM (default IMRPhenomD)")
    add("--samples", type=int, metavar="N", help="effective samples to reach (default 1000)")


def _add_analysis_options(command: argparse.ArgumentParser) -> None:
    _add_search_options(command)
    add = command.add_argument
    add("--samples", type=int, metavar="N", help="effective samples to reach (default 10000)")
    add("--no-spins", action="store_true", help="fix both spins to zero")
    add("--likelihood", metavar="NAME", help="meshfree (default), sparse, exact or banded")
    add("--sampler", metavar="NAME", help="population (default) or dynesty")


def _analyse(name: str, data: list[str], **options: Any) -> int:
    from rich.console import Console

    from ..results.summary import summary

    results = getattr(lisamesh, name)(data or None, **options, progress=True)
    for part in summary(results):
        Console().print(part)
    print(f"\nWrote {options['output']}" + ". Open report.html there." * options["report"])
    lacking = name != "search" and any(source.samples is None for source in results.sources)
    return NO_POSTERIOR if lacking else 0


def _inspect(**options: Any) -> int:
    print(lisamesh.inspect(**options))
    return 0


def _alert_in_words(alert: dict[str, Any]) -> str:
    if alert["status"] == "retracted":
        return "retracted"
    if not (time := alert["lisa_time"]):
        return f"SNR {alert['snr']:.1f}, {alert['status']}, with no estimates. See its warnings."
    hours = "{:.2f} to {:.2f} h".format(
        *((time[k] - alert["time"]) / 3600 for k in ("lower", "upper"))
    )
    when = (
        f"merges in {hours}"
        if alert["status"] == "inspiral"
        else f"merged at {time['median']:.0f} s"
    )
    return (
        f"SNR {alert['snr']:.1f}, {when}, chirp mass {alert['chirp_mass']['median']:.3g} Msun, "
        f"{alert['sky_area_90']:.1f} square degrees"
    )


def _alerts(**options: Any) -> int:
    def show(now: float, latest: list[dict[str, Any]]) -> None:
        for line in [f"{a['id']}: {_alert_in_words(a)}" for a in latest] or ["no source"]:
            print(f"{now:.0f} s  {line}", flush=True)

    lisamesh.alerts(**options, on_step=show)
    print(f"\nWrote {options['output']}")
    return 0


def add_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    def analysis(name: str, purpose: str) -> argparse.ArgumentParser:
        return command(name, purpose, partial(_analyse, name))

    _add_analysis_options(analysis("run", "find the mergers in a file and give each a posterior"))
    _add_search_options(analysis("search", "find the mergers in a file, with no posteriors"))
    infer = analysis("infer", "give posteriors from starting parameters, with no search")
    _add_analysis_options(infer)
    infer.add_argument("--start", metavar="TOML", help="[[sources]], each with masses and a time")
    _add_data_options(
        command("inspect", "say what a file holds, and what is assumed", _inspect), "+"
    )
    _add_alert_options(command("alerts", "warn of mergers, as if the data were arriving", _alerts))
