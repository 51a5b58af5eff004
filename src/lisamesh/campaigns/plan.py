"""A campaign's settings, and the source that they give each number."""

import csv
import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from ..data.record import TdiRecord
from ..data.simulation import simulate_record, typed_source
from ..errors import InputError
from ..inference.priors import MASS_SCALES, TIMES, Prior
from ..physics.frames import COLUMNS, source_from_columns
from ..physics.parameters import Source
from ..settings import NameOrPath, Number, Settings, SimulationSettings, Table

MOST_SOURCES = 100_000


class CampaignSettings(Table):
    count: Annotated[int, Field(ge=1, le=MOST_SOURCES)] | None = None
    population: NameOrPath = None
    seed: Annotated[int, Field(ge=0)] = 0
    minimum_snr: Annotated[Number, Field(ge=0)] = 10.0
    simulation: SimulationSettings
    analysis: Settings = Settings()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.count is None) == (self.population is None):
            raise ValueError("give either a count to draw from the priors, or a population file")
        if self.simulation.sources:
            raise ValueError("a campaign's sources come from count or population. Remove sources")
        if "seed" in self.simulation.model_fields_set | self.analysis.model_fields_set:
            raise ValueError("a campaign has one seed, at the top. Move it there")
        for names in (MASS_SCALES, ("luminosity_distance",), TIMES):
            if self.count and not any(name in self.analysis.priors for name in names):
                raise ValueError(f"sources are drawn from analysis.priors, so bound {names[0]}")
        return self


@dataclass(frozen=True)
class Trial:
    """One source, with the settings that simulate and analyse it."""

    number: int
    source: Source
    simulation: SimulationSettings
    analysis: Settings
    minimum_snr: float

    @property
    def key(self) -> str:
        """Differs if anything that could change the result does."""
        return hashlib.sha256(repr((self, version("lisamesh"))).encode()).hexdigest()


def trials_of(settings: CampaignSettings) -> list[Trial]:
    """Each depends only on the seed and its own number, so a campaign can be extended."""
    empty = simulate_record(settings.simulation.model_copy(update={"zero_noise": True})).record
    prior = Prior(settings.analysis.priors, empty.start, empty.end)
    listed = _read_population(settings.population, empty) if settings.population else []
    trials = []
    for number in range(1, 1 + (settings.count or len(listed))):
        rng = np.random.default_rng([settings.seed, number])
        seed = {"seed": int(rng.integers(1 << 62))}
        if listed:
            source = listed[number - 1]
        else:
            source = Source(*map(float, source_from_columns(prior.draw(rng), empty.detector.orbit)))
        simulation = settings.simulation.model_copy(update=seed | {"sources": [source._asdict()]})
        analysis = settings.analysis.model_copy(update=seed)
        trials.append(Trial(number, source, simulation, analysis, settings.minimum_snr))
    return trials


def _read_population(path: str, record: TdiRecord) -> list[Source]:
    try:
        lines = Path(path).read_text("utf-8-sig").lower().splitlines()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as text in UTF-8: {error}. Check it.") from None
    lines = [line for line in lines if line.strip(" \t,;")]
    first = next((n for n, line in enumerate(lines) if "luminosity_distance" in line), len(lines))
    header, *rest = [lines[first].lstrip("# "), *lines[first + 1 :]] if lines[first:] else [""]
    separator = next((mark for mark in ",;\t" if mark in header), " ")
    body = (line.strip(" ") for line in (header, *rest) if not line.startswith("#"))
    names, *rows = csv.reader(body, delimiter=separator, skipinitialspace=True)
    if not 0 < len(rows) <= MOST_SOURCES:
        raise InputError(
            f"{path} needs a row of names, such as luminosity_distance, and then from 1 to "
            f"{MOST_SOURCES:,} sources."
        )
    names, sources = [name.strip() for name in names], []
    for spin in ("spin_1z", "spin_2z"):  # misspelt, it would pass for zero
        if spin not in names and (
            other := [
                n
                for n in names
                if n.startswith(("spin", "chi_", "chi1", "chi2")) and n not in COLUMNS
            ]
        ):
            raise InputError(f"{path} has {other[0]} but no {spin}. Rename the column.")
    for number, row in enumerate(rows, 1):
        try:
            cells = zip(names, row, strict=True)
            given = {name: float(cell) for name, cell in cells if name in COLUMNS}
            sources.append(typed_source(given, record))
        except ValueError as error:
            short = f"It has {len(row)} values for {len(names)} names."
            reason = error if len(row) == len(names) else short
            raise InputError(f"In {path}, source {number}: {reason}") from None
    return sources
