"""A campaign's table, and the P-P test of its credible intervals."""

import csv
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from ..arrays import Array
from ..files import staging
from ..physics.parameters import Source
from .plan import CampaignSettings
from .trial import Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
TABLE, SUMMARY, PLOT = "campaign.csv", "campaign.json", "pp.png"
_PARAMETERS = ("chirp_mass", "mass_ratio", *Source._fields[2:])
_SKY = ("sky", "sky_mode")


@dataclass
class CampaignResults:
    rows: list[Row]  # one for each source

    @property
    def counts(self) -> dict[str, int]:
        """How many sources have each status."""
        return dict(Counter(row["status"] for row in self.rows))

    @property
    def ranks(self) -> dict[str, Array]:
        """Each free parameter's share of the posterior below the truth, and the sky's levels."""
        found = {
            name: np.array([row[key] for row in self.rows if (key := f"{name}_rank") in row])
            for name in (*_PARAMETERS, *_SKY)
        }
        return {name: ranks for name, ranks in found.items() if len(ranks)}

    @property
    def p_values(self) -> dict[str, float]:
        """Kolmogorov-Smirnov's, that the ranks are uniform, and Fisher's over the parameters."""
        values = {name: float(stats.kstest(r, "uniform").pvalue) for name, r in self.ranks.items()}
        own = np.maximum([p for name, p in values.items() if name not in _SKY], 1e-300)
        return values | ({"combined": float(stats.combine_pvalues(own).pvalue)} if len(own) else {})

    def plot(self) -> "Figure":
        """The P-P plot, over bands of one, two and three standard deviations."""
        from matplotlib.figure import Figure  # late: slow to load

        figure, levels = Figure(figsize=(8.6, 5.6), layout="constrained"), np.linspace(0, 1, 201)
        axes, p_values, count = figure.subplots(), self.p_values, self.counts.get("measured", 0)
        for share in (0.683, 0.954, 0.997) if count else ():
            band = np.array(stats.binom.interval(share, count, levels)) / count
            axes.fill_between(levels, *band, color="black", alpha=0.07, linewidth=0)
        for index, (name, ranks) in enumerate(self.ranks.items()):
            style = "-" if index < 10 else "--"
            steps = np.r_[0, np.sort(ranks), 1], np.r_[np.linspace(0, 1, len(ranks) + 1), 1]
            axes.step(*steps, style, where="post", label=f"{name} ({p_values[name]:.2g})", lw=1)
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="credible level", ylabel="share of the truths")
        axes.set_title(f"{count} of {len(self.rows)} sources")
        if "combined" in p_values:
            figure.legend(
                loc="outside right center", title=f"combined p = {p_values['combined']:.2g}"
            )
        return figure


def write_campaign(
    rows: Sequence[Row], settings: CampaignSettings, folder: Path
) -> CampaignResults:
    results = CampaignResults(list(rows))
    names = {name: None for row in sorted(rows, key=len, reverse=True) for name in row}
    summary: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "counts": results.counts,
        "p_values": results.p_values,
        "settings": settings.model_dump(exclude_unset=True),
        "versions": {name: version(name) for name in ("lisamesh", "lalsuite")},
    }
    with staging(folder, SUMMARY) as new:
        with (new / TABLE).open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, [*names, "format_version"])
            table.writeheader()
            table.writerows(row | {"format_version": FORMAT_VERSION} for row in rows)
        results.plot().savefig(new / PLOT, dpi=100)
        (new / SUMMARY).write_text(json.dumps(summary, indent=1) + "\n")
    return results
