"""The files that alerts are written to. docs/alerts.md describes them."""

import json
import re
from pathlib import Path

from ..files import staging
from ..physics.constants import DAY
from .events import FORMAT_VERSION, Alert

_INDEX, _PLOT = "alerts.json", "sky_area.png"
_OURS = r"event_\d+/step_\d+\.json"


class AlertFolder:
    def __init__(self, folder: Path) -> None:
        self._folder, self._steps = folder, 0
        self._history: dict[str, list[Alert]] = {}
        names = (path.relative_to(folder).as_posix() for path in folder.glob("event_*/*"))
        self._stale = [_PLOT, *(name for name in names if re.fullmatch(_OURS, name))]

    def add(self, now: float, alerts: list[Alert]) -> None:
        """One step. The first replaces an earlier run's files."""
        self._steps += 1
        with staging(self._folder, _INDEX, self._stale if self._steps == 1 else ()) as new:
            for alert in alerts:
                self._history.setdefault(alert["id"], []).append(alert)
                _write(new / alert["id"] / f"step_{self._steps:06d}.json", alert)
            latest = [history[-1] for history in self._history.values()]
            _write(new / _INDEX, {"format_version": FORMAT_VERSION, "time": now, "alerts": latest})
            if alerts:
                self._plot(new / _PLOT)

    def _plot(self, path: Path) -> None:
        from matplotlib.figure import Figure  # late: it is slow to load

        figure = Figure(figsize=(8, 5), layout="constrained")
        axes = figure.add_subplot(yscale="log", ylabel="90% sky area [deg²]")
        axes.set_xscale("symlog", linthresh=0.1, linscale=0.3)
        axes.set_xlabel("time to merger [days]; 0 once it has merged")
        for number, (name, history) in enumerate(self._history.items()):
            if located := [alert for alert in history if alert.get("sky_area_90")]:
                merger = located[-1]["lisa_time"]["median"]
                left = [max(merger - alert["time"], 0) / DAY for alert in located]
                areas, marker = [alert["sky_area_90"] for alert in located], "os^"[number // 10 % 3]
                axes.plot(left, areas, marker=marker, markersize=4, label=name, clip_on=False)
        axes.set_xlim(1.2 * max(axes.get_xlim()[1], 1), 0)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend(ncols=len(axes.lines) // 10 + 1, fontsize=8)
        figure.savefig(path)


def _write(path: Path, content: Alert) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, indent=1) + "\n")
