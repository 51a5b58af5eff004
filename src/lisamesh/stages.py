"""The search's stages, to be called one at a time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .analysis import starting_point
from .arrays import Array, structured
from .data.sangria import read_sangria
from .detection.candidates import estimate, from_chains
from .detection.chirp_law import Chirp
from .detection.matched_filter import MatchedFilter
from .detection.mergers import Search
from .detection.zoom import POLE, zoom
from .physics.frames import all_columns
from .physics.parameters import Source
from .physics.waveforms import frequency_at
from .results.assembly import track_entry
from .settings import Settings, StartingPoints
from .threads import managed_threads

_INTRINSIC = ("mass_1", "mass_2", "chirp_mass", "mass_ratio", "spin_1z", "spin_2z")


class Stages:
    """A data file, with its noise measured. Each stage's result can start any later stage."""

    def __init__(
        self, data: str | Path, config: str | Path | Mapping[str, Any] | None = None
    ) -> None:
        settings = Settings.load(config)
        with managed_threads():
            self._search = Search(read_sangria(data, settings.detector), settings, lambda *_: None)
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
        best = zoom(self._residual.whitened_along(point), point[None], lowest)[0]
        return estimate(best.point, best.snr)

    @managed_threads()
    def chains(self, start: Any) -> dict[str, Any]:
        """Stage 3: all parameters of the best fit, its `snr`, `chi_squared` and `sky_modes`."""
        point, lowest = self._start(start)
        data = self._residual.whitened_along(point)
        found = from_chains(data, [np.append(point, POLE)], lowest, self._search.rng)
        columns = all_columns(found.fit, self._residual.record.detector.orbit)
        fit = {name: float(value) for name, value in columns.items()}
        return found.stages["chains"] | fit | {"chi_squared": found.chi_squared}

    @managed_threads()
    def subtract(self, fit: Mapping[str, float]) -> None:
        """Take a fit out of the data, and measure the noise again, now with its lines."""
        self._residual.subtract(object(), Source.of(fit))
        self._search.measure_noise()

    def _start(self, start: Any) -> tuple[Array, float]:
        """The point, and the lowest frequency of the bank's templates near it."""
        names = (start.dtype.names or ()) if isinstance(start, np.void) else start
        given = {name: start[name] for name in names}
        if "symmetric_mass_ratio" in given:
            given["mass_ratio"] = Chirp(**given).mass_ratio
        time = "lisa_time" if "lisa_time" in given else "coalescence_time"
        wanted = {name: given[name] for name in (*_INTRINSIC, time) if name in given}
        record = self._residual.record
        point = starting_point(StartingPoints.load({"sources": wanted}).sources[0], record)
        whole = [group for group in self._search.bank if not group.late]
        nearest = min(whole, key=lambda group: abs(np.log(group.chirp_mass) - point[0]))
        late = max(point[4] - record.end, 1.0)
        return point, min(nearest.frequencies[0], 0.6 * frequency_at(late, np.exp(point[0])))
