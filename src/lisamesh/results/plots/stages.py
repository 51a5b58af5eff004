"""How the estimates closed in on the result."""

import numpy as np
from matplotlib.figure import Figure

from ..records import SourceResult
from ..truth import Truth
from .style import DARK, GREY, HALF, TRUE, panels


def estimates(source: SourceResult, truth: Truth | None = None) -> dict[str, Truth]:
    """Each stage's, in order. The last is the best fit's, or the truth."""
    rows = {name.replace("_", " "): stage for name, stage in source.stages.items()}
    rows |= {"best fit": source.best_fit | {"snr": source.snr}} | (
        {"truth": truth} if truth else {}
    )
    return {name: row for name, row in rows.items() if {"chirp_mass", "lisa_time"} <= row.keys()}


def stages(source: SourceResult, truth: Truth | None = None) -> Figure:
    """Each stage's chirp mass and time, against the best fit's."""
    rows, fit = estimates(source, truth), source.best_fit
    figure, pair = panels(HALF, 2.6, 1, 2, sharey=True, gridspec_kw={"wspace": 0.1})
    figure.subplots_adjust(left=0.18, top=0.97)
    scales = {"chirp_mass": (100 / fit["chirp_mass"], "%"), "lisa_time": (1.0, "s")}
    colours = [TRUE if name == "truth" else DARK for name in rows]
    for axes, (name, (scale, unit)) in zip(pair, scales.items(), strict=True):
        offsets = scale * (np.array([row[name] for row in rows.values()]) - fit[name])
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.scatter(offsets, list(rows), c=colours)
        axes.set_xlabel(f"{name.replace('_', ' ')} − best fit [{unit}]")
        axes.margins(0.12)
        axes.locator_params("x", nbins=4)
    pair[0].invert_yaxis()
    return figure
