"""One merger in the data."""

from matplotlib.figure import Figure

from ...physics.constants import HOUR
from ..records import SourceResult
from .style import DARK, GREY, HALF, TRUE, panels, plain_log, stored


def whitened(source: SourceResult) -> Figure:
    """The data less the other sources, and the best fit, both filtered to the fit's band."""
    traces = stored(source.traces, "whitened")
    figure, pair = panels(HALF, 3.4, 2, sharex=True, sharey=True, gridspec_kw={"hspace": 0.08})
    hours = traces["time"] / HOUR
    for channel, axes in zip("AE", pair, strict=True):
        data, fit = traces[f"data_{channel}"], traces[f"fit_{channel}"]
        axes.plot(hours, data, color=GREY, linewidth=2, label="data")
        axes.plot(hours, fit, color=DARK, linewidth=0.9, label="best fit")
        axes.plot(hours, data - fit, color=TRUE, linewidth=0.6, label="difference", zorder=1)
        axes.set(ylabel=f"{channel} [noise σ]", xlim=hours[[0, -1]])
    pair[0].legend(ncols=3, frameon=False, fontsize=9, loc=(0.0, 1.0))
    pair[1].set_xlabel("time from the merger at LISA [hours]")
    return figure


def snr_growth(source: SourceResult) -> Figure:
    """The SNR that the best fit had gathered by each time."""
    traces, (figure, axes) = stored(source.traces, "snr"), panels(HALF, 3.4)
    traces = traces[traces["snr"] >= min(1, traces["snr"].max() / 10)]
    axes.loglog(traces["time_left"] / HOUR, traces["snr"], color=DARK, label="so far")
    axes.axhline(source.snr, color=GREY, linestyle="--", label=f"in the end, {source.snr:.1f}")
    axes.set(xlabel="time before the merger [hours]", ylabel="SNR")
    axes.invert_xaxis()
    axes.legend(frameon=False, fontsize=9, loc="lower right")
    axes.grid(color="0.92")
    narrow = traces["time_left"][0] < 100 * traces["time_left"][-1]
    plain_log(axes.xaxis, (1, 2, 5) if narrow else (1,))
    plain_log(axes.yaxis, (1, 3))
    return figure
