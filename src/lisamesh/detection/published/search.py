"""The three stages, for each track in turn."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Array
from ...errors import InputError
from ...likelihood.fstatistic import FStatistic, point_of
from ...physics.frames import all_columns
from ..candidates import Candidate, estimate, summary
from ..mergers import Search
from ..peaks import Landscape, Peak, distinct, search_box
from ..whitened import WhitenedData
from ..zoom import POLE
from .channels import alone, as_point, averaged_tracks
from .nine_parameters import Surface, anneal, scattered_starts
from .square_grid import GridSearch

_HOTTEST = 0.01, 0.001  # in the two runs of the chains, as shares of stage 2's SNR²
_LATE = "A track ends after the data do. Only the default search can follow such a merger up."


class PublishedSearch(Search):
    """It measures no significance, and leaves out a binary that merges after the data end."""

    def start_from(self, points: Sequence[Array]) -> list[Candidate]:
        raise InputError("infer does not search, so search.method does not apply. Remove it.")

    def run(self) -> list[Candidate]:
        self.progress("Finding tracks", 0.0)
        binaries = averaged_tracks(self.residual.record, self.residual.noise)
        self.tracks, found = [track for track, _ in binaries], []
        for track, table in binaries:
            if track.chirp and track.chirp.lisa_time < self.residual.record.end:
                found.append(candidate := self._follow(as_point(track.chirp)))
                channels = {
                    name: fit._asdict() | table[name] for name, fit in track.channels.items()
                }
                first = track.chirp._asdict() | {"channels": channels}
                candidate.stages = {"track": first} | candidate.stages
                self.residual.subtract(candidate, candidate.fit)
            else:
                self.remarks = [_LATE]
        self.measure_noise()
        return found

    def _follow(self, start: Array) -> Candidate:
        residual, settings = self.residual, self.settings.search
        self.progress("Filtering the grids", 0.0)
        only_x = WhitenedData(*alone(residual.record, residual.noise, "X"), self.waveform)
        grids = GridSearch(only_x, start)()
        names = "bank", "fine_bank", "fixed_angles"
        stages = {name: estimate(*best) for name, best in zip(names, grids, strict=True)}

        self.progress("Running the chains", 0.0)
        data, orbit = residual.whitened_along(grids[-1].point), residual.record.detector.orbit
        centre = np.append(grids[-1].point, POLE)
        points = scattered_starts(centre, settings.chains, self.rng)
        for share in _HOTTEST:
            surface = Surface(FStatistic(data.model, data.along_track(centre), centre))
            ends = anneal(
                surface, points, max(share * grids[-1].snr ** 2, 1), settings.steps, self.rng
            )
            # The better half start the second run.
            order = np.argsort(-ends.log_likelihood)
            points = ends.points[order[np.arange(len(order)) // 2]]
            centre = point_of(fit := surface.source_at(points[0]), orbit)

        height, landscape = (
            ends.log_likelihood.max(),
            Landscape(surface.statistic, search_box(self.waveform)),
        )
        peaks = distinct(landscape.sky_peaks(centre))
        candidate = Candidate(*summary(landscape, peaks), stages)
        candidate.fit, candidate.snr = fit, Peak(centre, height).snr
        # The chains may have stopped on a secondary maximum, which the F-statistic shows.
        candidate.residual_snr = Peak(centre, peaks[0].value - height).snr
        columns = {name: float(value) for name, value in all_columns(fit, orbit).items()}
        heights = ends.log_likelihood[order].tolist()
        stages["chains"] = columns | {"snr": candidate.snr, "log_likelihoods": heights}
        return candidate
