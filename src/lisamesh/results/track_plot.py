"""The whitened spectrogram, with the tracks and the chirps that were fitted to them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from ..detection.chirp_law import Chirp
from ..detection.spectrogram import Spectrogram
from ..physics.constants import DAY, HOUR
from .records import Results

_COLUMNS, _ROWS = 1100, 140  # at most, of pixels that each show their loudest part


def _draw_power(axes: Axes, spectrogram: Spectrogram) -> None:
    times, f, power, duration = spectrogram
    columns = np.unique(np.linspace(0, len(times), _COLUMNS, endpoint=False).astype(int))
    rows = np.unique(np.searchsorted(f, np.geomspace(f[0], f[-1], _ROWS)[:-1]))
    power = np.maximum.reduceat(np.maximum.reduceat(power, rows, axis=1), columns)
    days = (np.append(times[columns], times[-1] + duration / 2) - duration / 4) / DAY
    edges = 1e3 * (np.append(f[rows], f[-1] + 1 / duration) - 0.5 / duration)
    mesh = axes.pcolormesh(days, edges, np.maximum(power.T, 1), cmap="Greys", norm=LogNorm(3, 300))
    axes.figure.colorbar(
        mesh, label="power of A + E over the noise", pad=0.01, fraction=0.05, extend="max"
    )


def track_plot(results: Results, spectrogram: Spectrogram) -> Figure:
    chirps = [track for track in results.tracks if track["kind"] == "chirp"]
    figure = Figure(figsize=(14, 8.5 if chirps else 4.5))
    figure.subplots_adjust(0.06, 0.07 if chirps else 0.12, 0.99, 0.94, hspace=0.2)
    whole = figure.add_subplot(2 if chirps else 1, 1, 1, yscale="log")
    _draw_power(whole, spectrogram)
    whole.set(xlabel="time [days]", ylabel="frequency [mHz]", ylim=whole.get_ylim())
    for source in results.sources:
        day = source.best_fit["lisa_time"] / DAY
        whole.plot(day, 1, "kv", transform=whole.get_xaxis_transform(), clip_on=False)
    whole.set_title("▼ mergers     — fitted chirps     × fits no chirp", loc="right", size=10)
    for track in results.tracks:
        if track["kind"] != "chirp":
            whole.plot(np.divide(track["times"], DAY), np.multiply(track["frequencies"], 1e3), "rx")
    whole.yaxis.set_major_formatter("{x:g}")
    if not chirps:
        return figure
    close = figure.add_subplot(2, 1, 2, xscale="log", yscale="log")
    close.set(xlabel="time to the fitted merger [hours]", ylabel="frequency [mHz]")
    close.invert_xaxis()
    for axis in (close.xaxis, close.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    for index, track in enumerate(chirps):
        chirp, colour = Chirp(**track["fit"]), f"C{index % 10}"
        left = chirp.lisa_time - np.array(track["times"])
        smooth = np.geomspace(left[0], left[-1], 100)
        law = 1e3 * chirp.frequency(chirp.lisa_time - smooth)
        whole.plot((chirp.lisa_time - smooth) / DAY, law, color=colour, linewidth=0.9)
        close.plot(smooth / HOUR, law, color=colour, linewidth=0.9)
        marker, label = "os^"[index // 10 % 3], track["source"] or "no source"
        points = left / HOUR, np.multiply(track["frequencies"], 1e3)
        close.plot(*points, marker, color=colour, markersize=3, label=label)
    close.legend(ncols=len(chirps) // 8 + 1, fontsize=8, loc="upper left")
    return figure
