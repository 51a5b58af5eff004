"""The search's stages, to be called one at a time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .analysis import starting_point
from .arrays import Array, structured
from .data.reading import Data, read_record
from .detection.candidates import estimate, from_chains
from .detection.chirp_law import Chirp
from .detection.matched_filter import MatchedFilter
from .detection.mergers import Search
from .detection.zoom import POLE, zoom
from .errors import InputError
from .physics.constants import SOLAR_MASS
from .physics.frames import all_columns
from .physics.parameters import Source, from_smooth
from .physics.waveforms import frequency_at
from .results.assembly import track_entry
from .settings import Settings
from .threads import managed_threads
from .times import Time

_INTRINSIC = ("mass_1", "mass_2", "chirp_mass", "mass_ratio", "spin_1z", "spin_2z")
_TIMES = ("lisa_time", "coalescence_time")


def _columns(given: Any, wanted: Sequence[str]) -> dict[str, float]:
    """Those of the wanted parameters that a dictionary or one trigger has, checked as numbers."""
    if isinstance(given, np.void) and given.dtype.names:
        given = dict(zip(given.dtype.names, given.tolist(), strict=True))
    if not isinstance(given, Mapping):
        raise InputError("Give one source: a dictionary of its parameters, or a single trigger.")
    try:
        return {name: float(given[name]) for name in wanted if name in given}
    except (TypeError, ValueError) as error:
        raise InputError(f"Each parameter of a source must be one number ({error}).") from None


class Stages:
    """A data file, with its noise measured. Each stage's result can start any later stage."""

    def __init__(
        self,
        data: Data,
        config: str | Path | Mapping[str, Any] | None = None,
        *,
        since: Time | None = None,
        until: Time | None = None,
    ) -> None:
        settings = Settings.load(config)
        if settings.search.method != "default":
            raise InputError("Stages are those of the default search. Remove search.method.")
        with managed_threads():
            record = read_record(data, settings.detector, since, until)
            self._search = Search(record, settings.over(record.defaults), lambda *_: None)
        self._residual = self._search.residual

    @managed_threads()
    def tracks(self) -> list[dict[str, Any]]:
        """Stage 1, as in the catalogue."""
        return [track_entry(track) for track in self._search.find_tracks()]

    @managed_threads()
    def triggers(self) -> Array:
        """Stage 2: the whole bank's triggers above SNR 5, loudest first."""
        bank, record = self._search.bank, self._residual.record
        data = self._residual.whitened(record.start, record.end)
        found = MatchedFilter(bank)(data, range(len(bank)), record.start, record.end).triggers
        found = found[np.argsort(-found["snr"])]
        log_chirp, log_ratio, spin_1, spin_2, time = found["point"].T
        masses = {"chirp_mass": np.exp(log_chirp), "mass_ratio": np.exp(log_ratio)}
        rest = {"spin_1z": spin_1, "spin_2z": spin_2, "lisa_time": time, "snr": found["snr"]}
        return structured(masses | rest)

    @managed_threads()
    def fine_bank(self, start: Any) -> dict[str, float]:
        """Stage 2: the best template of the finer banks about a track's fit or a trigger."""
        point, lowest = self._start(start)
        best = zoom(self._residual.whitened_along(point, first_fit=True), point[None], lowest)[0]
        return estimate(best.point, best.snr)

    @managed_threads()
    def chains(self, start: Any) -> dict[str, Any]:
        """Stage 3: all parameters of the best fit, its `snr`, `chi_squared` and `sky_modes`."""
        point, lowest = self._start(start)
        data = self._residual.whitened_along(point, first_fit=True)
        found = from_chains(data, [np.append(point, POLE)], lowest, self._search.rng)
        columns = all_columns(found.fit, self._residual.record.detector.orbit)
        fit = {name: float(value) for name, value in columns.items()}
        return found.stages["chains"] | fit | {"chi_squared": found.chi_squared}

    @managed_threads()
    def subtract(self, fit: Mapping[str, float]) -> None:
        """Take a fit out of the data, and measure the noise again, now with its lines."""
        given = _columns(fit, Source._fields)
        if len(given) < len(Source._fields):
            raise InputError(
                "Only a fit with every parameter can be subtracted. Get one from chains."
            )
        self._residual.subtract(object(), Source.of(given))
        self._search.measure_noise()

    def _start(self, start: Any) -> tuple[Array, float]:
        """The point, and the lowest frequency of the bank's templates near it."""
        given = _columns(start, (*_INTRINSIC, "symmetric_mass_ratio", *_TIMES))
        if "symmetric_mass_ratio" in given:
            given["mass_ratio"] = Chirp(0, given.pop("symmetric_mass_ratio"), 0).mass_ratio
        if "lisa_time" in given:  # the other would need a sky position
            given.pop("coalescence_time", None)
        record = self._residual.record
        point = starting_point(given, record)
        last = frequency_at(max(point[4] - record.end, 1.0), np.exp(point[0]))
        last = min(last, 0.1 / (from_smooth(point[:4])[:2].sum() * SOLAR_MASS))
        if last < self._residual.noise.weighting.low:
            raise InputError("That binary is below the band all through the data. Correct it.")
        whole = [group for group in self._search.bank if not group.late]
        nearest = min(whole, key=lambda group: abs(np.log(group.chirp_mass) - point[0]))
        return point, min(nearest.frequencies[0], 0.6 * last)
