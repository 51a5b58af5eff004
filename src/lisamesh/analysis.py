"""From a record to results: find the mergers, then infer each with the others taken out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version

import numpy as np

from .data.conditioning import MeasuredSpectrum, choose_weighting
from .data.record import TdiRecord
from .data.simulation import typed_source
from .errors import CheckError, InputError
from .inference.coordinates import Coordinates
from .inference.exploration import Progress
from .inference.posterior import infer_posterior
from .inference.priors import Prior
from .likelihood.exact import ExactLikelihood
from .physics.constants import SOLAR_MASS
from .physics.frames import BARYCENTRIC_ANGLES, LISA_ANGLES, lisa_time
from .physics.parameters import Source
from .physics.waveforms import waveform_named
from .results.assembly import with_posterior, without_posterior
from .results.records import Results, SourceResult
from .detection.mergers import Search
from .detection.refine import Candidate, refine
from .detection.whitened import WhitenedData
from .settings import Settings

_NOISE_AGREEMENT = 1.2  # in power; errors are then right to 10%
_FAINTEST_START = 7.0  # SNR; noise alone gives nearly as much
_TIME_SLACK = 1500.0  # s; covers the delay between the frames, and a fit's error
_CLEAR_OF_THE_END = 200  # total masses, as a time
_TELLING_SNR = 50.0
_CUT_SHORT = "The data seem to end before its merger does, so its best fit is not to be trusted."


class Analysis:
    def __init__(self, record: TdiRecord, settings: Settings, progress: Progress) -> None:
        self.record, self.settings, self.progress = record, settings, progress
        self.orbit, self.waveform = record.detector.orbit, waveform_named(settings.waveform)
        self.prior = Prior(settings.priors, record.start, record.end)
        if not len(Coordinates(self.prior, self.orbit, 0.0).free):
            raise InputError("Every parameter is fixed, so there is nothing to infer. Free one.")
        if not np.nan_to_num(record.channels[:2]).any():
            raise InputError("The data hold nothing but zeros or NaN. Check the file.")
        self.weighting = choose_weighting(record, settings)

    def _find(self, starts: list[Source] | None) -> list[Candidate]:
        self.progress("Searching", 0.0)
        search = self.settings.search
        masses = search.minimum_mass, search.maximum_mass
        self.search = Search(self.record, self.weighting, self.waveform, masses)
        if starts is None:
            return self.search.run(search.snr_threshold)
        return [self._start_from(source) for source in starts]

    def run(self, starts: Sequence[Mapping[str, float]] | None = None) -> Results:
        """Search the whole record, or else fit only the sources that are given."""
        given = None if starts is None else [self._completed(start) for start in starts]
        candidates = self._find(given)
        # In short data a loud merger looks like extra noise, so the residual has the last word.
        weighting = choose_weighting(self.search.residual, self.settings, _NOISE_AGREEMENT)
        if weighting != self.weighting:
            self.weighting = weighting
            candidates = self._find(given)
        noise_free = MeasuredSpectrum(self.search.residual, weighting.low).is_noise_free(weighting)
        candidates.sort(key=lambda candidate: -candidate.snr)
        sources = [self._measure(candidate, rank) for rank, candidate in enumerate(candidates)]
        sources.sort(key=lambda source: source.best_fit["coalescence_time"])
        for number, source in enumerate(sources, 1):
            source.id = f"source_{number}"
            self._test_residual(source)
        record, packages = self.record, ("lisamesh", "lalsuite", "numba", "numpy", "scipy")
        span = {"start": record.start, "duration": record.end - record.start, "step": record.step}
        versions = {name: version(name) for name in packages}
        settings = self.settings.model_dump(exclude_none=True)
        return Results(
            sources, settings, span | asdict(weighting) | {"noise_free": noise_free}, versions
        )

    def _completed(self, given: Mapping[str, float]) -> Source:
        """Only masses and a time are needed, because the F-statistic finds the rest."""
        rest = {name: value for name, value in given.items() if name not in LISA_ANGLES}
        unused = dict.fromkeys((*BARYCENTRIC_ANGLES, "iota", "phase"), 0.0)
        return typed_source(unused | {"luminosity_distance": 1e4} | rest, self.record)

    def _start_from(self, source: Source) -> Candidate:
        candidate = self.search.start_from(source.intrinsic, lisa_time(source, self.orbit))
        if candidate.snr < _FAINTEST_START:
            raise InputError(
                f"There is no signal near the start given at {source.coalescence_time:.10g} s "
                f"(SNR {candidate.snr:.1f}). Correct its masses and time, or use `lisamesh run`."
            )
        return candidate

    def _measure(self, candidate: Candidate, rank: int) -> SourceResult:
        if reason := self._timing_problem(candidate):
            return without_posterior(candidate, self.orbit, reason)
        fit = candidate.best

        def progress(stage: str, share: float) -> None:
            self.progress(f"SNR {candidate.snr:.0f}: {stage.lower()}", share)

        self.search.subtract(fit, -1)
        exact = ExactLikelihood.around(self.search.residual, self.weighting, self.waveform, fit)
        coordinates = Coordinates(self.prior, self.orbit, candidate.time)
        rng = np.random.default_rng([self.settings.seed, 2, rank])
        start, settings = self._within_prior(candidate, exact), self.settings
        try:
            posterior = infer_posterior(
                exact, coordinates, start, settings.samples, settings.likelihood, rng, progress
            )
        except CheckError as error:
            excluded = "The priors exclude the best fit, and nothing inside them fits. Widen them."
            lost = candidate.snr**2 - start.snr**2 > settings.search.snr_threshold**2
            reason = excluded if lost else str(error)
            result = without_posterior(candidate, self.orbit, reason)
        else:
            result = with_posterior(posterior, coordinates, rng)
            if not self._has_time_prior and self.prior.time in result.checks["prior_edges"]:
                result = without_posterior(candidate, self.orbit, _CUT_SHORT)
        self.search.subtract(Source.of(result.best_fit))
        return result

    @property
    def _has_time_prior(self) -> bool:
        return self.prior.time in self.settings.priors

    def _timing_problem(self, candidate: Candidate) -> str | None:
        times, fit = self.prior.parts[self.prior.time], candidate.best
        if self._has_time_prior:
            inside = times.minimum - _TIME_SLACK <= candidate.time <= times.maximum + _TIME_SLACK
            return None if inside else "It merges outside the prior on time."
        if candidate.time < times.minimum:
            return "It merges before the data start."
        # An inspiral that is cut off passes for a heavier binary that merges just before the end.
        # Only a loud one gives itself away, by what its fit leaves behind.
        time_left = (times.maximum - candidate.time) / ((fit.mass_1 + fit.mass_2) * SOLAR_MASS)
        if time_left > _CLEAR_OF_THE_END:
            return None
        misfits = self.search.loudest_left(fit) > self.settings.search.snr_threshold
        return _CUT_SHORT if time_left < 0 or misfits or candidate.snr < _TELLING_SNR else None

    def _within_prior(self, candidate: Candidate, exact: ExactLikelihood) -> Candidate:
        """The search ignores the prior, so its peaks may have to be found again inside it."""
        box, best = self.prior.box, candidate.peaks[0, :4]
        if np.all((best >= box[0]) & (best <= box[1])):
            return replace(candidate, box=np.hstack([box, candidate.box[:, 4:]]))
        data = WhitenedData(exact.stretch, exact.weighting, self.waveform)
        return refine(data, candidate.peaks[:, :5], box)

    def _test_residual(self, source: SourceResult) -> None:
        source.checks["residual_snr"] = left = self.search.loudest_left(Source.of(source.best_fit))
        if left > self.settings.search.snr_threshold:
            source.warnings.append(
                f"The fit leaves a signal of SNR {left:.0f}: the waveform or the prior does not "
                "describe the data, so do not trust this source's parameters."
            )
