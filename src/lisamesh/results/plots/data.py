"""The data as a whole: spectrograms, tracks and the noise."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from ...arrays import Array
from ...detection.chirp_law import Chirp
from ...physics.constants import DAY, HOUR
from ..records import Results
from ..truth import Truth
from .style import DARK, GREY, HALF, LIGHT, TRUE, WHOLE, panels, plain_log, stored


def _power(results: Results, part: str) -> tuple[Figure, Axes]:
    """With the mergers, gaps and glitches marked."""
    pixels, (figure, axes) = stored(results.overview, part), panels(WHOLE, 3.4)
    edges, power = (pixels["times"] / DAY, 1e3 * pixels["frequencies"]), pixels["power"].T
    axes.set(yscale="log", xlabel="time [days]", ylabel="frequency [mHz]")
    mesh = axes.pcolormesh(*edges, np.maximum(power, 1), cmap="Greys", norm=LogNorm(3, 300))
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    label = "power of A + E over the noise"
    bar = figure.colorbar(mesh, label=label, pad=0.01, fraction=0.055, extend="max")
    plain_log(bar.ax.yaxis, (1, 3))
    plain_log(axes.yaxis)
    top = axes.get_xaxis_transform()
    if days := _days([source.best_fit for source in results.sources], axes):
        axes.plot(days, np.ones(len(days)), "kv", transform=top, clip_on=False, label="merger")
    for (label, times), colour in zip(results.bad_spans.items(), (LIGHT, "#c51b8a"), strict=True):
        if times:
            bars = [(start / DAY, (end - start) / DAY) for start, end in times]
            axes.broken_barh(bars, (0, 1), transform=top, color=colour, alpha=0.5, label=label)
    return figure, axes


def _days(sources: Sequence[Truth], axes: Axes) -> list[float]:
    """Of their mergers. One that is beyond the axis is put at its end."""
    return [float(np.clip(source["lisa_time"] / DAY, *axes.get_xlim())) for source in sources]


def _legend_above(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1.02)}
        axes.legend(**place, ncols=6, frameon=False, borderaxespad=0, borderpad=0, fontsize=9)


def _fitted_chirps(results: Results) -> Iterator[tuple[dict[str, Any], Chirp, Array, Array]]:
    """Each chirp's track and law, and along the law the time left [s] and the frequency [mHz]."""
    for track in results.tracks:
        if track["kind"] == "chirp":
            chirp = Chirp(**track["fit"])
            times = track["times"]
            left = np.geomspace(chirp.lisa_time - times[0], chirp.lisa_time - times[-1], 100)
            yield track, chirp, left, 1e3 * chirp.frequency(chirp.lisa_time - left)


def spectrogram(results: Results, truths: Sequence[Truth] = ()) -> Figure:
    """The whitened data, with the tracks that the search's first stage saw."""
    figure, axes = _power(results, "data")
    for index, (_, chirp, left, law) in enumerate(_fitted_chirps(results)):
        label = None if index else "fitted chirp"
        axes.plot((chirp.lisa_time - left) / DAY, law, f"C{index % 10}", lw=0.9, label=label)
    if others := [track for track in results.tracks if track["kind"] != "chirp"]:
        times, f = (np.concatenate([t[key] for t in others]) for key in ("times", "frequencies"))
        axes.plot(times / DAY, 1e3 * f, "rx", markersize=4, label="fits no chirp")
    if days := _days(truths, axes):
        place: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(days, np.zeros(len(days)), "^", color=TRUE, label="true merger", **place)
    _legend_above(axes)
    return figure


def residual(results: Results) -> Figure:
    """The spectrogram of the data less every best fit."""
    figure, axes = _power(results, "residual")
    _legend_above(axes)
    return figure


def chirp_tracks(results: Results) -> Figure:
    """The tracks' points and their fitted laws, against the time to each merger."""
    figure, axes = panels(HALF, 4.0)
    axes.set(xscale="log", yscale="log", ylabel="frequency [mHz]")
    axes.set_xlabel("time to the fitted merger [hours]")
    for index, (track, chirp, left, law) in enumerate(_fitted_chirps(results)):
        colour, marker = f"C{index % 10}", "os^"[index // 10 % 3]
        axes.plot(left / HOUR, law, color=colour, linewidth=0.9)
        hours = (chirp.lisa_time - np.array(track["times"])) / HOUR
        style: dict[str, Any] = {
            "color": colour,
            "markersize": 3,
            "label": track["source"] or "no source",
        }
        axes.plot(hours, np.multiply(track["frequencies"], 1e3), marker, **style)
    axes.invert_xaxis()
    plain_log(axes.xaxis, (1, 3))
    plain_log(axes.yaxis, (1, 2, 5))
    if 0 < len(axes.lines) <= 2 * 20:
        axes.legend(ncols=2, fontsize=7, loc="upper left", frameon=False, columnspacing=0.5)
    return figure


def noise(results: Results) -> Figure:
    """The residual's spectrum, beside the noise that the likelihood used."""
    spectra = stored(results.overview, "residual")["spectra"]
    figure, (top, ratio) = panels(HALF, 4.0, 2, sharex=True, height_ratios=(3, 1))
    figure.subplots_adjust(left=0.16, hspace=0.08)
    f = 1e3 * spectra["frequency"]
    top.loglog(f, np.sqrt(spectra["used"]), color=DARK, lw=1.2, label="noise used", zorder=3)
    top.set(ylabel="A and E [1/√Hz]", ylim=np.multiply(top.get_ylim(), (0.5, 1.5)))
    top.plot(f, np.sqrt(spectra["residual"]), color=GREY, linewidth=1.5, label="residual")
    top.plot(f, np.sqrt(spectra["instrument"]), "k:", linewidth=1, label="instrument's model")
    top.legend(frameon=False, fontsize=9)
    ratio.plot(f, np.sqrt(spectra["residual"] / spectra["used"]), color=GREY, linewidth=1)
    ratio.axhline(1, color=DARK, linewidth=1)
    ratio.set(xlabel="frequency [mHz]", ylabel="ratio", ylim=(0.55, 1.45), yticks=(0.7, 1, 1.3))
    plain_log(top.yaxis, (1, 3))
    plain_log(ratio.xaxis, (1, 3))
    return figure
