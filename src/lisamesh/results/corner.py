"""The corner plot. All panels share one set of axes, which draws several times faster than 66."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter

from ..arrays import Array
from ..errors import InputError
from .records import SourceResult
from .summary import UNITS, unbroken

_PLOTTED = (
    *("chirp_mass", "mass_ratio", "spin_1z", "spin_2z", "luminosity_distance", "lisa_time"),
    *("ecliptic_longitude", "ecliptic_latitude", "iota", "psi", "phase"),
)
_BINS, _WIDTH = 60, 0.94  # of a panel, on a grid of unit cells
_LIGHT, _DARK = "#9ecae1", "#08519c"


def _axis(samples: Array, name: str) -> tuple[Array, list[tuple[float, str]], str]:
    """Values scaled to a panel, its ticks, and its label. Narrow ranges become offsets."""
    values = unbroken(samples, name)
    low, high = np.quantile(values, [0.001, 0.999])
    low, high = low - 0.04 * (high - low), high + 0.04 * (high - low)
    label, offset = name.replace("y_d", "y\nd").replace("c_l", "c\nl").replace("_", " "), 0.0
    if high - low < 0.01 * abs(low):
        offset = round((low + high) / 2, int(-np.floor(np.log10(high - low))))
        label += f"\n{'−' if offset > 0 else '+'} {abs(offset):.12g}"
    ticks = np.array(MaxNLocator(4).tick_values(low - offset, high - offset))
    places = (ticks + offset - low) / (high - low)
    marks = [(_WIDTH * p, f"{t:g}") for p, t in zip(places, ticks, strict=True) if 0.04 < p < 0.96]
    return (
        _WIDTH * (values - low) / (high - low),
        marks,
        label + f" [{UNITS[name]}]" * bool(UNITS[name]),
    )


def _panel(axes: Axes, x: Array, y: Array | None, left: int, bottom: int) -> None:
    edges = np.linspace(0, _WIDTH, _BINS + 1)
    if y is None:
        counts = np.histogram(x, edges)[0]
        heights = bottom + 0.85 * counts / counts.max()
        axes.stairs(heights, left + edges, baseline=bottom, fill=True, fc=_LIGHT, ec=_DARK, lw=0.6)
        return
    density = gaussian_filter(np.histogram2d(y, x, [edges, edges])[0], 0.7)
    ordered = np.sort(density, axis=None)
    levels = ordered[np.searchsorted(np.cumsum(ordered), np.array([0.1, 0.5]) * ordered.sum())]
    centres = (edges[1:] + edges[:-1]) / 2
    levels = [levels[0], levels[1] * (1 + 1e-9) + 1e-12, 2 * ordered[-1] + 1]
    axes.contourf(left + centres, bottom + centres, density, levels, colors=[_LIGHT, _DARK])


def corner_plot(source: SourceResult) -> Figure:
    """Histograms, and the 50% and 90% credible regions of each pair of free parameters."""
    if (samples := source.samples) is None:
        raise InputError(f"{source.id} has no posterior to plot. See its warnings.")
    spreads = {name: np.subtract(*np.quantile(samples[name], [0.99, 0.01])) for name in _PLOTTED}
    columns = [_axis(samples, n) for n in _PLOTTED if spreads[n] > 1e-13 * abs(samples[n][0])]
    count = len(columns)
    inches = 1.3 * count + 1.7
    figure = Figure(figsize=(inches, inches), dpi=100)
    margin, side = 1.25 / inches, 1.3 * count / inches
    axes = figure.add_axes((margin, margin, side, side))
    axes.set(xlim=(-0.02, count), ylim=(-0.02, count), autoscale_on=False)
    axes.set_axis_off()
    square = _WIDTH * np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    lines, small = [], {"fontsize": 8, "va": "center"}
    for i, (x, marks, label) in enumerate(columns):
        row = count - 1 - i
        for j in range(i, count):
            _panel(axes, x, columns[j][0] if j > i else None, i, count - 1 - j)
            lines.append(square + [i, count - 1 - j])
        axes.text(i + _WIDTH / 2, -0.55, label, fontsize=9, ha="center", va="top")
        for place, text in marks:
            lines.append(np.array([[i + place, 0], [i + place, 0.04]]))
            axes.text(i + place, -0.04, text, small, rotation=90, ha="center", va="top")
            if i:
                lines.append(np.array([[0, row + place], [0.04, row + place]]))
                axes.text(-0.04, row + place, text, small, ha="right")
        if i:
            axes.text(
                -0.55,
                row + _WIDTH / 2,
                label,
                fontsize=9,
                rotation=90,
                ha="right",
                va="center",
                ma="center",
            )
    axes.add_collection(LineCollection(lines, colors="black", linewidths=0.6))
    title = f"{source.id}, SNR {source.snr:.1f}: 50% and 90% regions"
    figure.text(
        1 - 0.3 / inches,
        1 - 0.15 / inches,
        title,
        ha="right",
        va="top",
        fontsize=min(14, 7 + count),
    )
    return figure
