"""True parameters, for the report alone: where they come from, and which source each is."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..examples import example_settings
from ..physics.constants import HOUR, SOLAR_MASS
from ..physics.frames import all_columns, source_from_columns
from ..physics.parameters import Source, require_physical
from ..settings import StartingPoints
from .derived import with_derived
from .records import Results

Truth = dict[str, float]
_RADLER = "H5LISA/GWSources"


def from_challenge(fields: Any) -> Source:
    """From the LISA Data Challenge's fields, with the angular momentum in place of ι and ψ."""
    latitude, longitude = fields["EclipticLatitude"], fields["EclipticLongitude"]
    polar, apart = fields["InitialPolarAngleL"], longitude - fields["InitialAzimuthalAngleL"]
    up, out = np.cos(polar), np.sin(polar) * np.cos(apart)
    across = np.sin(polar) * np.sin(apart)
    return Source(
        fields["Mass1"],
        fields["Mass2"],
        fields["Spin1"] * np.cos(fields["PolarAngleOfSpin1"]),
        fields["Spin2"] * np.cos(fields["PolarAngleOfSpin2"]),
        fields["Distance"],
        np.arccos(np.clip(-up * np.sin(latitude) - out * np.cos(latitude), -1, 1)),
        np.arctan2(up * np.cos(latitude) - out * np.sin(latitude), across),
        fields["PhaseAtCoalescence"],
        longitude,
        latitude,
        fields["CoalescenceTime"],
    )


def _catalogue_in(path: Path) -> list[Source]:
    rows: Array | list[dict[str, Any]]
    with h5py.File(path) as file:
        if table := file.get("sky/mbhb/cat") or file.get("sky/cat"):
            rows = np.ravel(table[()])
        else:
            groups = [group for name, group in file[_RADLER].items() if name.startswith("MBHB")]
            rows = [{n: item[()] for n, item in g.items() if item.size == 1} for g in groups]
            rows = [row | {"Distance": 1e3 * row["Distance"]} for row in rows]  # from Gpc
    return [from_challenge(row) for row in rows]


def _true_sources(given: Any, results: Results) -> list[Source]:
    if isinstance(given, str) and given.lower() == str(results.data.get("example")).lower():
        given = example_settings(given)
    if isinstance(given, str | Path) and h5py.is_hdf5(given):
        try:
            return _catalogue_in(Path(given))
        except (OSError, KeyError, ValueError, IndexError) as error:
            raise InputError(
                f"{given} holds no catalogue of mergers. Give a training file, or a simulation's "
                "settings."
            ) from error
    typed = StartingPoints.load(
        given if isinstance(given, str | Path | Mapping) else {"sources": given}
    )
    if not typed.sources:
        raise InputError("The truth names no source. Add a [[sources]] table.")
    spinless = {"spin_1z": 0.0, "spin_2z": 0.0}
    return [source_from_columns(spinless | source, results.orbit) for source in typed.sources]


def read_truths(given: Any, results: Results) -> list[Truth]:
    """All columns of each source in a training file, a simulation's settings, or the example."""
    truths = []
    for source in _true_sources(given, results):
        require_physical(source._asdict())
        if source.mass_2 > source.mass_1:  # the same binary, half an orbit on
            source = Source(source[1], source[0], source[3], source[2], *source[4:])
            source = source._replace(phase=source.phase + np.pi)
        source = source._replace(
            psi=source.psi % np.pi,
            phase=source.phase % (2 * np.pi),
            ecliptic_longitude=source.ecliptic_longitude % (2 * np.pi),
        )
        columns = with_derived(all_columns(source, results.orbit))
        truths.append({name: float(value) for name, value in columns.items()})
    return truths


def matched(truths: list[Truth], results: Results) -> tuple[dict[str, Truth], list[Truth]]:
    """The truth of each source that has one, by its id, and the truths that are left over."""
    end, pairs = results.data["start"] + results.data["duration"], []
    for source in results.sources:
        fit = source.best_fit
        slack = HOUR + 500 * (fit["mass_1"] + fit["mass_2"]) * SOLAR_MASS
        slack += 0.5 * max(fit["lisa_time"] - end, 0)
        for number, truth in enumerate(truths):
            apart = (truth["lisa_time"] - fit["lisa_time"]) / slack
            heavier = np.log(truth["chirp_mass"] / fit["chirp_mass"]) / np.log(4)
            pairs.append((np.hypot(apart, heavier), source.id, number))
    found: dict[str, int] = {}
    for distance, name, number in sorted(pairs):
        if distance < 1 and name not in found and number not in found.values():
            found[name] = number
    missed = [truth for number, truth in enumerate(truths) if number not in found.values()]
    return {name: truths[number] for name, number in found.items()}, missed
