"""The corner plot. All panels share one set of axes, which draws several times faster than 66."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter

from ...arrays import Array
from ...errors import InputError
from ..intervals import ALL_UNITS, in_one_piece, interval_of
from ..records import SourceResult
from ..truth import Truth
from .style import DARK, LIGHT, TRUE

_PLOTTED = (
    *("chirp_mass", "mass_ratio", "spin_1z", "spin_2z", "luminosity_distance", "lisa_time"),
    *("ecliptic_longitude", "ecliptic_latitude", "iota", "psi", "phase"),
)
_BINS, _WIDTH = 60, 0.94  # of a panel, on a grid of unit cells
_OTHER = "#7a0177"
_INCHES = 1.15  # of a cell
_NOT_PARAMETERS = {*ALL_UNITS, "log_prior", "log_likelihood"}


class _Axis(NamedTuple):
    values: list[Array]  # of each posterior, scaled to a panel
    marks: list[tuple[float, str]]
    label: str
    truth: float | None  # scaled likewise


def _axis(columns: list[Array], name: str, truth: float | None) -> _Axis:
    """Narrow ranges become offsets."""
    joined, truth = in_one_piece(np.concatenate(columns), name, truth)
    columns = np.split(joined, np.cumsum([len(column) for column in columns[:-1]], dtype=int))
    ends = [np.quantile(column, [0.001, 0.999]) for column in columns]
    low, high = np.min(ends), np.max(ends)
    if truth is not None and 2 * low - high < truth < 2 * high - low:
        low, high = min(low, truth), max(high, truth)
    low, high = low - 0.04 * (high - low), high + 0.04 * (high - low)
    label, offset = name.replace("y_d", "y\nd").replace("c_l", "c\nl").replace("_", " "), 0.0
    if high - low < 0.01 * abs(low):
        offset = round((low + high) / 2, int(-np.floor(np.log10(high - low))))
        label += f"\n{'−' if offset > 0 else '+'} {abs(offset):.12g}"
    ticks = np.array(MaxNLocator(4).tick_values(low - offset, high - offset))
    places = (ticks + offset - low) / (high - low)
    marks = [(_WIDTH * p, f"{t:g}") for p, t in zip(places, ticks, strict=True) if 0.04 < p < 0.96]
    unit = ALL_UNITS.get(name)
    return _Axis(
        [_WIDTH * (column - low) / (high - low) for column in columns],
        marks,
        label + f" [{unit}]" * bool(unit),
        _WIDTH * (truth - low) / (high - low) if truth is not None and low < truth < high else None,
    )


def _panel(axes: Axes, x: Array, y: Array | None, left: int, bottom: int, filled: bool) -> None:
    edges = np.linspace(0, _WIDTH, _BINS + 1)
    if y is None:
        counts, line = np.histogram(x, edges)[0], DARK if filled else _OTHER
        heights = bottom + 0.85 * counts / counts.max()
        axes.stairs(heights, left + edges, baseline=bottom, fill=filled, fc=LIGHT, ec=line, lw=0.7)
        return
    density = gaussian_filter(np.histogram2d(y, x, [edges, edges])[0], 0.7)
    ordered = np.sort(density, axis=None)
    levels = ordered[np.searchsorted(np.cumsum(ordered), np.array([0.1, 0.5]) * ordered.sum())]
    centres = (edges[1:] + edges[:-1]) / 2
    levels = [levels[0], levels[1] * (1 + 1e-9) + 1e-12, 2 * ordered[-1] + 1]
    if filled:
        axes.contourf(left + centres, bottom + centres, density, levels, colors=[LIGHT, DARK])
    else:
        axes.contour(
            left + centres, bottom + centres, density, levels[:2], colors=_OTHER, linewidths=0.7
        )


def _truth_lines(columns: list[_Axis]) -> list[Array]:
    lines, last = [], len(columns) - 1
    for i, column in enumerate(columns):
        if (at := column.truth) is not None:
            lines += [np.array([[i + at, j], [i + at, j + _WIDTH]]) for j in range(last - i + 1)]
            lines += [np.array([[j, last - i + at], [j + _WIDTH, last - i + at]]) for j in range(i)]
    return lines


def corner(
    source: SourceResult,
    truth: Truth | None = None,
    *,
    names: Sequence[str] | None = None,
    against: SourceResult | None = None,
) -> Figure:
    """Histograms, and the 50% and 90% credible regions of each pair of free parameters.

    `names` chooses other columns of `source.table()`. `against` is drawn over it in lines.
    """
    tables = [each.table() for each in (source, against) if each]
    known = [n for n in tables[0].dtype.names or () if n in (tables[-1].dtype.names or ())]
    if unknown := set(names or ()) - set(known):
        raise InputError(f"There is no column {min(unknown)!r}. Use {', '.join(known)}.")
    columns = [
        _axis([table[name] for table in tables], name, (truth or {}).get(name))
        for name in names or (*_PLOTTED, *(name for name in known if name not in _NOT_PARAMETERS))
        if not all(interval_of(table[name], name).fixed for table in tables)
    ]
    if not columns:
        raise InputError("All of these parameters are fixed. Name one that is free.")
    count = len(columns)
    inches = _INCHES * count + 1.7
    figure = Figure(figsize=(inches, inches), dpi=100)
    margin, side = 1.25 / inches, _INCHES * count / inches
    axes = figure.add_axes((margin, margin, side, side))
    axes.set(xlim=(-0.02, count), ylim=(-0.02, count), autoscale_on=False)
    axes.set_axis_off()
    square = _WIDTH * np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    lines, small = [], {"fontsize": 8, "va": "center"}
    for i, (values, marks, label, _) in enumerate(columns):
        row = count - 1 - i
        for j in range(i, count):
            for k, (x, y) in enumerate(zip(values, columns[j].values, strict=True)):
                _panel(axes, x, y if j > i else None, i, count - 1 - j, filled=not k)
            lines.append(square + [i, count - 1 - j])
        axes.text(i + _WIDTH / 2, -0.6, label, fontsize=9, ha="center", va="top")
        for place, text in marks:
            lines.append(np.array([[i + place, 0], [i + place, 0.04]]))
            axes.text(i + place, -0.04, text, small, rotation=90, ha="center", va="top")
            if i:
                lines.append(np.array([[0, row + place], [0.04, row + place]]))
                axes.text(-0.04, row + place, text, small, ha="right")
        if i:
            axes.text(
                -0.6,
                row + _WIDTH / 2,
                label,
                fontsize=9,
                rotation=90,
                ha="right",
                va="center",
                ma="center",
            )
    axes.add_collection(LineCollection(lines, colors="black", linewidths=0.6))
    axes.add_collection(LineCollection(_truth_lines(columns), colors=TRUE, linewidths=0.9))
    title = f"{source.id}, SNR {source.snr:.1f}: 50% and 90% regions"
    if against:
        title += f"\nfilled: {source.waveform}\nlines: {against.waveform}"
    figure.text(
        1 - 0.3 / inches,
        1 - 0.15 / inches,
        title,
        ha="right",
        va="top",
        fontsize=min(14, 7 + count),
    )
    return figure
