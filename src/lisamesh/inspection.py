"""What a data file holds, and what is assumed about it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .data.conditioning import checked_model
from .data.gaps import gaps_in
from .data.reading import Data, read_record
from .physics.constants import DAY, HOUR
from .settings import Settings
from .threads import managed_threads
from .times import Time

_LONG_ENOUGH = 4 * DAY  # for no merger to move the median of the spectra
_GAPS_SHOWN = 5


@dataclass(frozen=True)
class Inspection:
    """The data as the analysis takes them. Times are in seconds on their clock."""

    format: str
    units: str  # as declared
    start: float
    end: float
    step: float
    gaps: list[tuple[float, float]]  # the first time that is missing, and the next that is not
    tdi_generation: int
    orbit: dict[str, Any]
    band: tuple[float, float]  # Hz
    # For each octave: `frequency`, the `spectrum` of A and E [1/Hz], and that `over_model`
    noise: list[dict[str, float]]
    assumptions: list[str]

    def __str__(self) -> str:
        days = (self.end - self.start) / DAY
        orbit = (
            "{name}, with arms of {arm_length:.5g} m, initial position {initial_position:.4g} rad "
            "and rotation {initial_rotation:.4g} rad"
        )
        rows = {
            "Format": [f"{self.format}, in {self.units}"],
            "Span": [f"{self.start:.10g} to {self.end:.10g} s ({days:.4g} days)"],
            "Step": [f"{self.step:g} s"],
            "Gaps": self._gap_lines(),
            "TDI": [f"generation {self.tdi_generation}"],
            "Orbits": [orbit.format(**self.orbit)],
            "Band": [f"{1e3 * self.band[0]:.3g} to {1e3 * self.band[1]:.3g} mHz"],
            "Noise": [
                f"{1e3 * row['frequency']:5.3g} mHz: {row['spectrum']:.2e} / Hz, "
                f"{row['over_model']:.2f} times the model"
                for row in self.noise
            ]
            or ["none seen, so the model would be used"],
            "Assumed": self.assumptions or ["nothing"],
        }
        return "\n".join(f"{name:9}" + f"\n{'':9}".join(lines) for name, lines in rows.items())

    def _gap_lines(self) -> list[str]:
        if not self.gaps:
            return ["none"]
        total = sum(end - start for start, end in self.gaps)
        share = total / (self.end - self.start)
        longest = sorted(self.gaps, key=lambda gap: gap[0] - gap[1])[:_GAPS_SHOWN]
        which = "; the longest are" if len(longest) < len(self.gaps) else ""
        return [
            f"{len(self.gaps)}, of {total / HOUR:.3g} h in all ({100 * share:.2g}%){which}",
            *(f"{end - start:.10g} s from {start:.10g} s" for start, end in sorted(longest)),
        ]


@managed_threads()
def inspect(
    data: Data,
    *,
    since: Time | None = None,
    until: Time | None = None,
    config: str | Path | dict[str, Any] | None = None,
) -> Inspection:
    """Read the data as `run` does, and check their spectrum against their generation and units."""
    settings = Settings.load(config)
    record = read_record(data, settings.detector, since, until)
    settings, noise = settings.over(record.defaults), []
    strict = settings.noise.is_measured and record.end - record.start > _LONG_ENOUGH
    model, spectrum = checked_model(record, settings, cleaned=strict)
    if spectrum:
        f, ratios, _ = spectrum.ratios(model)
        columns = np.array([f, ratios * model.spectra(f)[0], ratios]).T.tolist()
        names = "frequency", "spectrum", "over_model"
        noise = [dict(zip(names, row, strict=True)) for row in columns]
    return Inspection(
        record.format,
        record.units,
        record.start,
        record.end,
        record.step,
        list(map(tuple, gaps_in(record).tolist())),
        record.detector.tdi_generation,
        record.detector.orbit.describe(),
        (model.low, model.high),
        noise,
        list(record.assumptions),
    )
