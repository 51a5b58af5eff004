"""report.html, with the pictures and sky maps that stand beside it."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import numpy as np

from ..files import staging
from ..physics.constants import DAY
from ..threads import managed_threads, thread_count
from . import plots
from .derived import COSMOLOGY, with_derived
from .intervals import ALL_UNITS, Interval, interval_of
from .plots.sky import area_text, ranked_modes
from .plots.stages import estimates
from .plots.style import png_of
from .records import FORMAT_VERSION, Results, SourceResult
from .sky_map import write_sky_map
from .storage import CORNER, REPORT, SKY_MAP, SPECTROGRAM
from .summary import summary
from .truth import Truth, matched
from .verdicts import verdicts

_WORTH_PROCESSES = 4  # sources


def _intervals(source: SourceResult, truth: Truth) -> dict[str, Interval]:
    if source.samples is None:
        fit = with_derived(source.best_fit)
        return {
            name: Interval(fit[name], fit[name], fit[name], truth.get(name)) for name in ALL_UNITS
        }
    table = source.table()
    return {name: interval_of(table[name], name, truth.get(name)) for name in ALL_UNITS}


def _section(source: SourceResult, truth: Truth, folder: Path) -> dict[str, Any]:
    """All that takes time for one source. Its files go into `folder`."""
    section: dict[str, Any] = {"intervals": _intervals(source, truth), "truth": truth}
    with managed_threads(1), matplotlib.style.context("default"):
        figures = {"stages": plots.stages(source, truth)}
        if source.traces:
            figures |= {"whitened": plots.whitened(source), "snr": plots.snr_growth(source)}
        if source.samples is not None:
            figures |= {"sky": plots.sky_map(source, truth), "zoom": plots.sky_zoom(source, truth)}
            figures |= {"modes": plots.sky_modes(source), "corner": plots.corner(source, truth)}
        section["pictures"] = {name: png_of(figure) for name, figure in figures.items()}
        if source.samples is not None:
            (folder / source.id).mkdir()
            (folder / source.id / CORNER).write_bytes(section["pictures"]["corner"])
            write_sky_map(folder / source.id / SKY_MAP, source)
            section["areas"] = [area_text(source.sky.area(level)) for level in (0.5, 0.9)]
            if truth:
                section["searched"] = source.sky.searched_probability(truth["ra"], truth["dec"])
    return section | {"estimates": estimates(source, truth), "modes": ranked_modes(source)}


def _sections(results: Results, truths: dict[str, Truth], folder: Path) -> list[dict[str, Any]]:
    # Without their likelihoods, which other processes have no use for.
    jobs = [(replace(s, load_recipe=None), truths.get(s.id, {}), folder) for s in results.sources]
    if len(jobs) < _WORTH_PROCESSES:
        return [_section(*job) for job in jobs]
    from joblib import Parallel, delayed  # late: few sources have no use for it

    return Parallel(thread_count(), max_nbytes=None)(delayed(_section)(*job) for job in jobs)


def _overview_pictures(results: Results, truths: Sequence[Truth]) -> dict[str, bytes]:
    with matplotlib.style.context("default"):
        figures = {
            "spectrogram": plots.spectrogram(results, truths),
            "noise": plots.noise(results),
        }
        if results.sources or results.glitches:
            figures["residual"] = plots.residual(results)
        if any(track["kind"] == "chirp" for track in results.tracks):
            figures["tracks"] = plots.chirp_tracks(results)
        return {name: png_of(figure) for name, figure in figures.items()}


def write_report(results: Results, folder: Path, truths: list[Truth] | None = None) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda picture: b64encode(picture).decode(),
        "days": lambda seconds: f"{seconds / DAY:,.3f}",
        "degrees": lambda angle: f"{np.degrees(angle):.2f}",
        "number": lambda value, style: format(value, style).replace("-", "−"),
    }
    found, missed = matched(truths or [], results)
    with staging(folder, REPORT) as new:
        pictures = _overview_pictures(results, truths or []) if results.overview else {}
        if pictures:
            (new / SPECTROGRAM).write_bytes(pictures["spectrogram"])
        sections = _sections(results, found, new.absolute())
        for source, section in zip(results.sources, sections, strict=True):
            section |= {"source": source, "verdicts": list(verdicts(source, results))}
        page = environment.get_template(REPORT).render(
            results=results,
            headline=str(next(summary(results))),
            pictures=pictures,
            sections=sections,
            has_truth=truths is not None,
            missed=missed,
            units=ALL_UNITS,
            cosmology=COSMOLOGY,
            format_version=FORMAT_VERSION,
        )
        (new / REPORT).write_text(page, "utf-8", "replace")
