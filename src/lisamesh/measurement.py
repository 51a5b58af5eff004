"""One source's posterior, from the search's fit and the data without the other sources."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .arrays import Array
from .data.covariance import Weighting
from .data.noise_estimate import NoiseEstimate
from .data.record import TdiRecord
from .data.stretch import gap_covers_merger
from .detection.candidates import landscape_about
from .detection.chains import run_chains
from .detection.families import harmonic_landscape, has_harmonics_to_fit, with_harmonics
from .detection.matched_filter import LOUDEST_RESIDUAL
from .detection.peaks import Landscape, Peak, distinct, search_box
from .detection.whitened import WhitenedData
from .errors import CheckError
from .inference.coordinates import Coordinates
from .inference.exploration import Progress
from .inference.posterior import infer_posterior
from .inference.priors import Prior
from .likelihood.exact import ExactLikelihood
from .likelihood.fstatistic import FStatistic
from .physics.parameters import Source
from .physics.waveforms import waveform_named
from .process import become_worker, release_memory
from .results.assembly import with_posterior, without_posterior
from .results.records import SourceResult
from .settings import Settings
from .threads import managed_threads

_TIME_SLACK = 1500.0  # s; covers the delay between the frames, and a fit's error
_JUST_OUTSIDE = 15.0  # in F; noise alone moves the best fit this far from the truth at most
_IN_A_GAP = "A gap covers its merger, which splits the posterior into peaks that may be missed."


@dataclass(frozen=True)
class Measurement:
    """All that the work needs, so that another process can do it."""

    found: SourceResult
    peaks: Array  # of the F-statistic
    stretch: TdiRecord
    weighting: Weighting
    neighbours: Array  # the fits of sources that it overlaps, shape (n, 11)
    glitches: Array  # those that were subtracted from the stretch, each a `fitted_row`
    prior: Prior
    settings: Settings
    number: int  # picks the random numbers
    checkpoint: Path | None  # the stem of the files from which dynesty resumes
    otherwise: "Measurement | None" = None  # on a gap's other side, in case this one's checks fail

    def __call__(self, progress: Progress = lambda stage, share: None) -> SourceResult:
        found, settings, fit = self.found, self.settings, Source.of(self.found.best_fit)
        time, times = found.best_fit["lisa_time"], self.prior.parts[self.prior.time]
        slack = _TIME_SLACK + 0.5 * max(time - self.stretch.end, 0)
        if not times.minimum - slack <= time <= times.maximum + slack:
            return without_posterior(found, "It merges outside the prior on time.")
        if gap_covers_merger(self.stretch, fit, time):
            return without_posterior(found, _IN_A_GAP)
        waveform, rng = (
            waveform_named(str(found.waveform)),
            np.random.default_rng([settings.seed, 2, self.number]),
        )
        exact = ExactLikelihood(
            self.stretch, self.weighting, waveform, fit, self.neighbours, self.glitches
        )
        coordinates = Coordinates(self.prior, exact.orbit, time)
        landscape, peaks, highest = self._within_prior(exact, fit, rng)

        def show(stage: str, share: float) -> None:
            progress(f"SNR {found.snr:.0f}: {stage.lower()}", share)

        try:
            posterior = infer_posterior(
                exact, coordinates, landscape, peaks, settings, rng, show, self.checkpoint
            )
        except CheckError as error:
            if self.otherwise:
                return self.otherwise(progress)
            excluded = "The priors exclude the best fit, and nothing inside them fits. Widen them."
            lost = 2 * (highest - peaks[0].value) > LOUDEST_RESIDUAL**2
            return without_posterior(found, excluded if lost else str(error))
        at_fit = float(exact.evaluate(fit.batch)[0])
        return with_posterior(found, at_fit, posterior, coordinates, settings, rng)

    def alone(self, starter: int) -> SourceResult:
        """On one core, as one of several processes that the process `starter` made."""
        if os.getpid() != starter:
            become_worker()
            release_memory()
        with managed_threads(1):
            return self()

    def _within_prior(
        self, exact: ExactLikelihood, fit: Source, rng: np.random.Generator
    ) -> tuple[Landscape, list[Peak], float]:
        """The search ignores the prior, so its peaks may have to be found again inside it.

        Also returns the highest F anywhere.
        """
        box = np.hstack([self.prior.box, search_box(exact.model.waveform)[:, 4:]])
        noise = NoiseEstimate(self.weighting)
        residual = replace(self.stretch, channels=self.stretch.channels - exact.template(fit))
        data = WhitenedData(residual, noise, exact.model.waveform)
        landscape: Landscape = landscape_about(data, fit, best := self.peaks[0], box)
        if len(best) > 7:
            landscape = harmonic_landscape(exact.model, self.stretch.start, landscape, best)
        peaks = list(map(Peak, self.peaks, landscape.heights(self.peaks)))
        if np.all((best[:7] >= box[0]) & (best[:7] <= box[1])):
            return landscape, distinct(peaks), peaks[0].value
        if len(best) > 7:  # to start again from (2,2) could lose what the harmonics have told
            inside = distinct([landscape.climb(np.clip(p, *landscape.box)) for p in self.peaks])
            if inside[0].value > peaks[0].value - _JUST_OUTSIDE:
                return landscape, inside, peaks[0].value
        data = WhitenedData(self.stretch, noise, exact.model.waveform)
        landscape, inside = run_chains(data, list(self.peaks[:3, :7]), 0.0, box, rng)
        if has_harmonics_to_fit(exact.model.waveform, landscape.statistic.spectrum):
            spectrum = data.along_track(centre := inside[0].point, waveform=exact.model.waveform)
            first = Landscape(FStatistic(data.model, spectrum, centre), box)
            landscape, inside = with_harmonics(exact.model, self.stretch.start, first, inside)
        return landscape, distinct(inside), peaks[0].value
