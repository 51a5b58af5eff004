"""The search as a whole: take out the loud mergers, measure the noise, then look for the rest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..data.conditioning import choose_noise
from ..data.correction import NO_CORRECTION
from ..data.gaps import gap_just_before
from ..data.record import TdiRecord
from ..errors import InputError
from ..physics.constants import DAY, HOUR
from ..physics.parameters import from_smooth
from ..physics.signal import ringdown_time
from ..physics.waveforms import dominant, waveform_named
from ..settings import Settings
from .bank import Group, place_templates
from .bridging import bridge_gap, other_sides
from .candidates import Candidate
from .family_choice import FIRST_FAMILY, choose_family
from .matched_filter import LOUDEST_NOISE, LOUDEST_RESIDUAL, MatchedFilter
from .residual import Residual
from .screening import bursts_in
from .sifting import INCONSISTENT, LEFT_OVER, TOO_FAINT, Sifter
from .significance import Background, is_consistent
from .tracks import Track, find_tracks
from .untangling import Untangler

_LOUD = 20.0  # SNR from which a merger is taken out before the noise is measured
_CHEAP = 1.5e5  # chirp mass; heavier templates are few
_BESIDE = 3 * HOUR  # past a ringdown, as far as a merger's triggers are looked at
_NOISE_ROUNDS = 4
_NEAR_MISS_RATE = 1.0  # in a year


class Search:
    """`residual` is the data without the sources that have been found."""

    def __init__(
        self, record: TdiRecord, settings: Settings, progress: Callable[[str, float], None]
    ) -> None:
        if not np.nan_to_num(record.channels[:2]).any():
            raise InputError("The data hold nothing but zeros or NaN. Check the file.")
        self.settings, self.progress = settings, progress
        self.waveform = waveform_named(settings.waveform or FIRST_FAMILY)
        noise, self.noise_origin = choose_noise(record, settings, cleaned=False)
        self.residual = Residual(record, noise, self.waveform)
        self.rng = np.random.default_rng([settings.seed, 3])
        self.tracks: list[Track] = []
        self.near_misses: list[Candidate] = []
        self.remarks: list[str] = []  # sentences on what was left out
        self.comparison: dict[str, float] = {}  # each family's gain in ln L

    def find_tracks(self) -> list[Track]:
        self.progress("Finding tracks", 0.0)
        return find_tracks(self.residual.record, self.residual.noise)

    def place(self, masses: tuple[float, float], latest: float) -> tuple[Group, ...]:
        weighting = self.residual.noise.weighting
        if self.noise_origin == "measured":  # the first measurement holds lines that will go
            weighting = replace(weighting, correction=NO_CORRECTION)
        return place_templates(dominant(self.waveform), weighting, masses, latest)

    @cached_property
    def bank(self) -> tuple[Group, ...]:
        self.progress("Placing templates", 0.0)
        search = self.settings.search
        return self.place((search.minimum_mass, search.maximum_mass), search.days_after_end * DAY)

    def measure_noise(self) -> None:
        """From the residual, in which the lines can be resolved."""
        self.progress("Measuring the noise", 0.0)
        self.residual.noise, self.noise_origin = choose_noise(
            self.residual.record, self.settings, cleaned=True
        )

    def _settle(self, sifter: Sifter, sources: Sequence[Candidate]) -> None:
        """Measure the noise, and refit these sources in it."""
        for _ in range(_NOISE_ROUNDS):
            self.measure_noise()
            sifter.forget()
            self.progress("Refitting", 0.0)
            # What a poor fit leaves of a cut chirp passes for noise, and so hides its own cause.
            sources = [source for source in sifter.refit(sources) if source.is_cut]
            if not sources:
                return

    def _spans_about(self, sources: Sequence[Candidate]) -> Iterator[tuple[float, float]]:
        for source in sources:
            reach = ringdown_time(source.fit.intrinsic) + _BESIDE
            if source.time < self.residual.record.end + reach:
                yield source.time - reach, source.time + reach

    def _screen_mergers(self, sifter: Sifter) -> None:
        """A glitch beside a louder merger shows once that is subtracted."""
        for span in self._spans_about(sifter.sources):
            sifter.screen(bursts_in(self.residual, *span))

    def _untangle(self, untangler: Untangler, sources: Sequence[Candidate], last: bool) -> None:
        """Not before the family is chosen, or what a wrong one leaves could pass for a glitch."""
        changed = untangler.review(last)
        for span in self._spans_about(sources):
            changed |= untangler.in_mergers(*span)
        if changed:
            self._settle(untangler.sifter, sources)

    def _choose_family(self, sifter: Sifter) -> None:
        self._screen_mergers(sifter)  # a glitch would favour the family with most freedom
        if not (self.settings.waveform or self.comparison) and sifter.sources:
            self.progress("Comparing waveforms", 0.0)
            earlier, self.comparison = self.residual.waveform, choose_family(sifter)
            if self.residual.waveform != earlier:
                self._settle(sifter, sifter.sources)
                self._screen_mergers(sifter)
        self._bridge_gaps(sifter)
        if len(self.residual.waveform.harmonics) > 1:
            self._try_harder(sifter)

    def _bridge_gaps(self, sifter: Sifter) -> None:
        for source in sifter.sources:
            gap = gap_just_before(self.residual.gaps, source.time)
            poor = gap and self._left_by(sifter, source) > LOUDEST_RESIDUAL
            if gap and poor and bridge_gap(sifter, source, gap[0]):
                self._settle(sifter, [source])

    def _join_across_gaps(self, sifter: Sifter) -> None:
        for side, source in other_sides(sifter.sources, self.residual.gaps).items():
            source.further_looks = 0
            self._reject(sifter, side, LEFT_OVER)
            self._bridge_gaps(sifter)

    def _reject(self, sifter: Sifter, source: Candidate, reason: str) -> None:
        sifter.drop(source)
        source.rejection = reason
        self.near_misses.append(source)

    def _try_harder(self, sifter: Sifter) -> None:
        """Once, for each fit with harmonics that leaves a signal and so may be on a false peak."""
        fresh = (s for s in sifter.sources if not (s.fits_poorly or s.is_cut))
        if poor := [s for s in fresh if self._left_by(sifter, s) > LOUDEST_RESIDUAL]:
            for source in poor:
                source.fits_poorly, source.all_shapes_tried = True, False
            if sifter.refit(poor):
                self._settle(sifter, poor)

    @staticmethod
    def _left_by(sifter: Sifter, source: Candidate) -> float:
        levels = np.full(len(sifter.filter.bank), LOUDEST_NOISE)
        return float(sifter.left_by(source, levels)["snr"].max(initial=0))

    def _take_loud(self, sifter: Sifter) -> None:
        """With the heavy templates, and those that the tracks point to."""
        self.progress("Fitting the loud mergers", 0.0)
        record, bank = self.residual.record, self.bank
        masses, late = np.array([(g.chirp_mass, bool(g.late)) for g in bank]).T
        used = masses > _CHEAP
        if heavy := np.flatnonzero(used & (late == 0)).tolist():
            sifter.scan(heavy, record.start, record.end)
        for chirp in (track.chirp for track in self.tracks if track.chirp):
            own = (np.abs(np.log(masses / chirp.chirp_mass)) < 0.3) & ~used
            if own.any() and chirp.lisa_time < record.end:
                groups = np.flatnonzero(own).tolist()
                sifter.scan(groups, chirp.lisa_time - DAY / 2, chirp.lisa_time + 3 * HOUR)
        # An inspiral that the data's end cuts off can pass for a heavier merger just before it.
        if np.any(sifter.triggers["snr"][sifter.triggers["seen"] > record.end - 3 * DAY] > _LOUD):
            sifter.scan(range(len(bank)), record.end - 3 * DAY, record.end)
        levels = np.full(len(bank), _LOUD)
        sifter.sift(levels, levels)

    def run(self) -> list[Candidate]:
        """Every significant merger, loudest first."""
        self.tracks = self.find_tracks()
        self.sifter = sifter = Sifter(
            self.residual, MatchedFilter(self.bank), self.tracks, self.rng
        )
        record, wanted = self.residual.record, self.settings.search.false_alarm_rate
        self._take_loud(sifter)
        self._settle(sifter, loud := list(sifter.sources))
        self.residual.whitened(record.start, record.end)  # serves every step until a fit changes
        self._choose_family(sifter)
        self._untangle(untangler := Untangler(sifter), sifter.sources, last=False)

        self.progress("Filtering the whole bank", 0.0)
        counts = sifter.scan(range(len(self.bank)), record.start, record.end).counts
        bursts = bursts_in(self.residual, record.start, record.end)
        masked = len(self.residual.glitches)
        self.background = background = Background(self.bank, counts, record.end - record.start)
        thresholds = background.thresholds(wanted)
        self.progress("Fitting the faint mergers", 0.0)
        self.near_misses = sifter.sift(thresholds, background.thresholds(_NEAR_MISS_RATE))
        self.progress("Looking for glitches", 0.0)
        sifter.screen(bursts)
        new = [source for source in sifter.sources if source not in loud]
        if len(self.residual.glitches) > masked or any(source.snr > _LOUD for source in new):
            self._settle(sifter, sifter.sources)
        elif new:
            self._settle(sifter, new)
        if not loud:
            self._choose_family(sifter)
        self._untangle(untangler, sifter.sources, last=True)
        self._join_across_gaps(sifter)

        # Only now, because a neighbour that was not yet subtracted could have spoilt the test.
        for source in list(sifter.sources):
            faint = source.statistic < thresholds[source.group]
            if faint or not is_consistent(source.chi_squared, source.snr):
                self._reject(sifter, source, TOO_FAINT if faint else INCONSISTENT)
        self.near_misses = [
            miss
            for miss in self.near_misses
            if not any(g["start"] < miss.time < g["end"] for g in self.residual.glitches)
        ]
        for candidate in (*sifter.sources, *self.near_misses):
            candidate.false_alarm_rate = background.rate(candidate.statistic, candidate.group)
        return self._finished(sifter)

    def start_from(self, points: Sequence[Array]) -> list[Candidate]:
        """The mergers near these points of masses, spins and time, loudest first."""
        record, search, bank = self.residual.record, self.settings.search, list(self.bank)
        for point in points:
            mass, late = from_smooth(point[:4])[:2].sum(), point[4] - record.end
            covered = search.minimum_mass <= mass <= search.maximum_mass
            if not covered or late > search.days_after_end * DAY:
                bank += self.place((mass / 1.05, mass * 1.05), max(1.1 * late, 0))
        sifter = Sifter(self.residual, MatchedFilter(bank), [], self.rng)

        def scan_about(point: Array) -> Array:
            time, reach = (
                min(point[4], record.end),
                ringdown_time(from_smooth(point[:4])) + 3 * HOUR,
            )
            lightest = min(np.exp(point[0]) / 3, _CHEAP)
            groups = [index for index, group in enumerate(bank) if group.chirp_mass > lightest]
            sifter.scan(groups, time - reach, time + reach)
            return sifter.triggers[sifter.near(point)]

        self.progress("Fitting", 0.0)
        for point in points:
            # The bank's best are tried too, in case the masses that were given are far out.
            while len(triggers := scan_about(point)) and sifter.mask_glitch_at(triggers):
                pass
            candidate = sifter.follow(triggers, [point]) if len(triggers) else None
            if not candidate or candidate.snr < LOUDEST_NOISE:
                raise InputError(
                    f"There is no signal near the start given at {point[4]:.10g} s. "
                    "Correct its masses and time, or use `lisamesh run`."
                )
            sifter.accept(candidate)
        self._settle(sifter, sifter.sources)
        sifter.screen(bursts_in(self.residual, record.start, record.end))
        if self.residual.glitches:
            self._settle(sifter, sifter.sources)
        sifter.triggers = sifter.triggers[:0]  # they date from before the subtractions
        for source in sifter.sources:
            scan_about(source.peaks[0])
        self._choose_family(sifter)
        self._untangle(Untangler(sifter), sifter.sources, last=True)
        return self._finished(sifter)

    def _finished(self, sifter: Sifter) -> list[Candidate]:
        for source in sifter.sources:
            source.residual_snr = self._left_by(sifter, source)
        return sorted(sifter.sources, key=lambda source: -source.snr)
