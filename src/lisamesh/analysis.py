"""From a record to results: find the mergers, then infer each with the others taken out."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from importlib.metadata import version
from itertools import combinations

import numpy as np

from .arrays import Array
from .data.conditioning import choose_noise, model_weighting
from .data.glitches import fitted_row, without_glitches
from .data.noise_estimate import NoiseEstimate
from .data.record import TdiRecord
from .data.simulation import typed_source
from .data.stretch import sides_of_gaps, stretch_of
from .detection.matched_filter import LOUDEST_RESIDUAL
from .detection.mergers import Search
from .detection.published.search import PublishedSearch
from .detection.residual import Residual
from .detection.tracks import is_masked
from .errors import InputError
from .inference.coordinates import Coordinates
from .inference.exploration import Progress
from .inference.priors import Prior
from .likelihood.exact import ExactLikelihood
from .likelihood.neighbours import coupling
from .measurement import Measurement
from .physics.constants import DAY
from .physics.frames import BARYCENTRIC_ANGLES, LISA_ANGLES, lisa_time
from .physics.parameters import Source, to_smooth
from .physics.signal import SignalModel, ringdown_time
from .physics.waveforms import waveform_named
from .process import release_memory
from .results.assembly import found_source, near_miss_entry, track_entries
from .results.checkpoint import Checkpoint
from .results.records import Findings, Results, SourceResult
from .settings import NO_SPINS, Settings
from .threads import thread_count

_LATEST_BY_DEFAULT = 60 * DAY  # after the data end, in the prior on time
_NEARBY = 10 * DAY  # between mergers; further apart, their errors are as good as independent
_COUPLED = 0.2  # below this, holding a neighbour fixed narrows no interval by over 2%
_ENOUGH_ALONE = 10.0  # SNR on one side of a gap


def starting_point(given: Mapping[str, float], record: TdiRecord) -> Array:
    """Only masses and a time are needed, because the F-statistic finds the rest."""
    rest = {name: value for name, value in given.items() if name not in LISA_ANGLES}
    unused = dict.fromkeys((*BARYCENTRIC_ANGLES, "iota", "phase"), 0.0)
    source = typed_source(unused | {"luminosity_distance": 1e4} | rest, record)
    return np.append(to_smooth(source.intrinsic), lisa_time(source, record.detector.orbit))


class Analysis:
    def __init__(self, record: TdiRecord, settings: Settings, progress: Progress) -> None:
        if settings.likelihood == "banded" and not settings.waveform:  # it holds one harmonic
            settings = settings.model_copy(update={"waveform": "IMRPhenomD"})
        self.record, self.settings, self.progress = record, settings, progress
        self._priors = settings.priors
        if settings.waveform and not waveform_named(settings.waveform).has_spins:
            if any(settings.priors.get(name, zero) != zero for name, zero in NO_SPINS.items()):
                raise InputError(f"{settings.waveform} has no spins. Remove their priors.")
            self._priors = settings.priors | NO_SPINS
        if not len(Coordinates(self.prior_about(record.end), record.detector.orbit, 0.0).free):
            raise InputError("Every parameter is fixed, so there is nothing to infer. Free one.")

    def prior_about(self, time: float) -> Prior:
        start, end = self.record.start, self.record.end
        return Prior(self._priors, start, end, max(_LATEST_BY_DEFAULT, 2 * (time - end)))

    def search(self, starts: Sequence[Mapping[str, float]] | None = None) -> Findings:
        """Search the whole record, or else fit only the sources that are given."""
        record, orbit = self.record, self.record.detector.orbit
        points = None if starts is None else [starting_point(start, record) for start in starts]
        kind = PublishedSearch if self.settings.search.method == "published" else Search
        search = kind(record, self.settings, self.progress)
        candidates = search.run() if points is None else search.start_from(points)
        candidates.sort(key=lambda candidate: candidate.fit.coalescence_time)
        family = search.residual.waveform.name
        sources = [
            found_source(f"source_{n}", c, family, orbit) for n, c in enumerate(candidates, 1)
        ]
        glitches = sorted(search.residual.glitches, key=lambda glitch: glitch["start"])
        tracks = [track for track in search.tracks if not is_masked(track, glitches)]
        weighting = search.residual.noise.weighting
        data = {
            **{"start": record.start, "duration": record.end - record.start, "step": record.step},
            **{name: getattr(weighting, name) for name in ("low", "high", "channels")},
            "noise": asdict(weighting.noise),
            "detector": weighting.detector.describe(),
            "noise_origin": search.noise_origin,
            "waveform": family,
            "waveform_comparison": search.comparison,
            "lines": weighting.correction.lines.count,
            "assumptions": [*record.assumptions, *search.remarks],
        }
        packages = ("lisamesh", "lalsuite", "numba", "numpy", "scipy")
        results = Results(
            sources,
            [near_miss_entry(candidate, orbit) for candidate in search.near_misses],
            track_entries(tracks, candidates, sources),
            self.settings.model_dump(exclude_none=True),
            data,
            {name: version(name) for name in packages},
            glitches,
        )
        return Findings(results, [candidate.peaks for candidate in candidates])

    def measure(self, findings: Findings, checkpoint: Checkpoint | None = None) -> Results:
        """Each posterior is given the search's fits of the others, so their order is immaterial."""
        found = findings.results.sources
        done = checkpoint.finished() if checkpoint else {}
        # The faintest take longest, so they go first.
        waiting = [
            n for n in np.argsort([s.snr for s in found]).tolist() if found[n].id not in done
        ]
        for source in self._posteriors(_Scene(self, findings, checkpoint), waiting):
            done[source.id] = source
            if checkpoint and len(done) < len(found):
                checkpoint.add(source)
        return replace(findings.results, sources=[done[source.id] for source in found])

    def _posteriors(self, scene: "_Scene", numbers: list[int]) -> Iterator[SourceResult]:
        jobs, processes = map(scene.measurement, numbers), min(thread_count(), len(numbers))
        if processes < 2:
            for job in jobs:
                yield job(self.progress)
            return
        from joblib import Parallel, delayed  # late: one source has no use for it

        def handed_over(job: Measurement) -> object:
            release_memory()
            return delayed(job.alone)(os.getpid())

        pool = Parallel(
            processes, return_as="generator_unordered", batch_size=1, max_nbytes=None,
            pre_dispatch=processes + 1,
        )  # fmt: skip
        self.progress(stage := f"Sampling {len(numbers)} posteriors", 0.0)
        for count, source in enumerate(pool(map(handed_over, jobs)), 1):
            self.progress(stage, count / len(numbers))
            yield source


class _Scene:
    """The data less all fits, made afresh so that a resumed run sees exactly the same."""

    def __init__(
        self, analysis: Analysis, findings: Findings, checkpoint: Checkpoint | None
    ) -> None:
        self.analysis, self.findings, self.checkpoint = analysis, findings, checkpoint
        self.waveform = waveform_named(findings.results.data["waveform"])
        self.fits = [Source.of(source.best_fit) for source in findings.results.sources]

    @cached_property
    def residual(self) -> Residual:
        record = without_glitches(self.analysis.record, self.findings.results.glitches)
        settings = self.analysis.settings
        model = NoiseEstimate(model_weighting(record, settings))
        residual = Residual(record, model, self.waveform)
        for number, fit in enumerate(self.fits):
            residual.subtract(number, fit)
        residual.noise = choose_noise(residual.record, settings, cleaned=True)[0]
        return residual

    @cached_property
    def couplings(self) -> Array:
        record, values = self.analysis.record, np.zeros((len(self.fits),) * 2)
        model, span = (
            SignalModel(self.waveform, record.detector),
            (record.start, record.end),
        )
        for (i, one), (j, two) in combinations(enumerate(self.fits), 2):
            apart = min(two.coalescence_time, record.end) - min(one.coalescence_time, record.end)
            if apart < max(_NEARBY, ringdown_time(one.intrinsic), ringdown_time(two.intrinsic)):
                weighting = self.residual.noise.along(one)
                values[i, j] = values[j, i] = coupling(model, weighting, (one, two), span)
        return values

    def _loud_sides(self, sides: list[TdiRecord], fit: Source) -> list[TdiRecord]:
        """Those that are enough alone, loudest first."""
        weighting = self.residual.noise.along(fit)
        exacts = (ExactLikelihood.around(side, weighting, self.waveform, fit) for side in sides)
        powers = np.array([exact.overlaps(fit)[1] for exact in exacts])
        return [sides[k] for k in np.argsort(-powers) if powers[k] > _ENOUGH_ALONE**2]

    def measurement(self, number: int) -> Measurement:
        found, fit = self.findings.results.sources[number], self.fits[number]
        time, doubted = found.best_fit["lisa_time"], found.checks["residual_snr"] > LOUDEST_RESIDUAL
        data, job = self.residual.with_source(number), None
        self.residual.finish(number)
        for side in self._loud_sides(sides_of_gaps(data, fit, time, doubted), fit)[::-1]:
            name = "before" if side.start == data.start else "after"
            job = replace(self._on(side, number, side_of_gap=name), otherwise=job)
        return job or self._on(data, number)

    def _on(self, data: TdiRecord, number: int, **checks: str) -> Measurement:
        analysis, fit, couplings = self.analysis, self.fits[number], self.couplings[number]
        found = self.findings.results.sources[number]
        stretch, weighting = stretch_of(data, self.residual.noise.along(fit), self.waveform, fit)
        glitches = [
            fitted_row(glitch)
            for glitch in self.findings.results.glitches
            if glitch["fit"] and stretch.start < glitch["end"] and glitch["start"] < stretch.end
        ]
        stem = "_".join([found.id, *checks.values()])
        return Measurement(
            replace(found, checks=found.checks | {"coupling": float(couplings.max())} | checks),
            self.findings.peaks[number],
            stretch,
            weighting,
            np.array(self.fits)[couplings > _COUPLED],
            np.array(glitches),
            analysis.prior_about(fit.coalescence_time),
            analysis.settings,
            number,
            self.checkpoint.folder / stem if self.checkpoint else None,
        )
