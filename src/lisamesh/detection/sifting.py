"""Turn triggers into sources, loudest first. Each is subtracted before the next is looked at."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.gaps import gap_just_before
from ..data.glitches import samples_of
from ..errors import CheckError
from ..likelihood.exact import ExactLikelihood
from ..physics.constants import DAY, HOUR, SOLAR_MASS
from ..physics.parameters import Source, from_smooth
from ..physics.signal import ringdown_time
from .bursts import Burst
from .candidates import Candidate, estimate, follow_up, refit
from .matched_filter import TRIGGER, MatchedFilter, Scan
from .residual import Residual
from .screening import Suspect, bursts_in
from .significance import is_consistent
from .tracks import Track, distance_to_merger

_STARTS, _START_SHARE = 4, 0.85  # of the loudest trigger's SNR
_RESCAN_REACH = 15 * DAY
_OVERLAPPING = 3 * DAY  # between mergers, within which one fit can pull another
_LONG_GAP = 600.0  # s; a merger in one is looked for as if it came after the data end
_NEAREST = 1.0  # Mpc; a fit that is nearer hides all but a trace of itself in a gap
_SAME_MERGER = 200  # total masses, as a time
_LOUDEST_LEFT_OVER = 30.0, 0.4  # SNR and share of the source's; above both, a second fit is tried
_REFIT_GAIN, _LARGE_GAIN = 0.1, 3.0  # in ln L
_MOST_REFITS = 12  # for each source
_MOST_TRIES = 100  # and one more for each day
_MOST_GLITCHES = 20  # in a day, besides as many as those tries

INCONSISTENT = (
    "Its SNR is not spread over frequency as its fit's is: it is a glitch, or a merger that the "
    "[search] settings do not cover."
)
LEFT_OVER = "It is what the fit of a louder source left behind."
TOO_FAINT = "Noise alone gives as much too often."


def _ringing(point: Array) -> float:
    return ringdown_time(from_smooth(point[:4])) + HOUR


def merge_within(one: Candidate, two: Candidate, end: float, time: float) -> bool:
    """Whether they merge within `time` or a ringdown of each other. Times past `end` are `end`."""
    reach = max(time, _ringing(one.peaks[0]), _ringing(two.peaks[0]))
    return abs(min(one.time, end) - min(two.time, end)) < reach


def is_overshadowed(candidate: Candidate, known: Candidate) -> bool:
    """Whether it is faint enough to be what a poor fit of the known source leaves."""
    return candidate.snr <= max(_LOUDEST_LEFT_OVER[0], _LOUDEST_LEFT_OVER[1] * known.snr)


class Sifter:
    def __init__(
        self, residual: Residual, bank: MatchedFilter, tracks: list[Track], rng: np.random.Generator
    ) -> None:
        self.residual, self.filter, self.rng = residual, bank, rng
        self._tracks = tracks
        self.sources: list[Candidate] = []
        self.triggers = np.empty(0, TRIGGER)
        self._current: list[tuple[float, float]] = []  # spans filtered since the last subtraction
        self._spared: list[dict[str, float]] = []  # and those whose bursts were no glitches
        self.uncovered: list[tuple[dict[str, Any], Burst]] = []  # glitches that await a merger

    def scan(self, groups: Sequence[int], start: float, end: float) -> Scan:
        """Filter the residual. The new triggers replace these groups' old ones in this span."""
        margin = self.filter.lookback(groups, late=end >= self.residual.record.end)
        data = self.residual.whitened(start - margin, end + margin)
        scan, old = self.filter(data, groups, start, end), self.triggers
        stale = np.isin(old["group"], groups) & (old["seen"] >= start) & (old["seen"] <= end)
        self.triggers = np.append(old[~stale], scan.triggers)
        self._current.append((start, end))
        return scan

    def forget(self) -> None:
        """Every trigger is to be filtered again before it is believed."""
        self._current, self._spared = [], []

    def near(self, point: Array, seen: float | None = None) -> Array:
        """Which triggers could be this merger. `seen` is as for a trigger."""
        time = self.residual.last_seen(point) if seen is None else seen
        return np.minimum(
            np.abs(self.triggers["seen"] - time), np.abs(self.triggers["point"][:, 4] - point[4])
        ) < _ringing(point)

    def follow(self, triggers: Array, given: Sequence[Array] = ()) -> Candidate:
        """From each group's loudest trigger, any track that ends there, and `given` points."""
        if triggers["seen"].max() >= self.residual.record.end:
            triggers = np.append(triggers, self.until(self.residual.record.end, triggers))
        triggers = np.append(triggers, self._in_a_gap(triggers))
        ordered = triggers[np.argsort(-triggers["snr"])]
        best = ordered[np.sort(np.unique(ordered["group"], return_index=True)[1])[:_STARTS]]
        top, best = best[0], best[best["snr"] >= _START_SHARE * best["snr"][0]]
        starts = [*best["point"], *given]
        for track in self._tracks:
            if (chirp := track.chirp) and distance_to_merger(track, top["point"]) < 1:
                masses = np.log([chirp.chirp_mass, chirp.mass_ratio])
                starts.append([*masses, 0, 0, chirp.lisa_time])
        lowest = min(self.filter.bank[group].frequencies[0] for group in best["group"])
        data = self.residual.whitened_along(top["point"], first_fit=True)
        candidate = follow_up(data, np.array(starts), lowest, self.rng)
        candidate.trigger_snr, candidate.group = float(top["snr"]), int(top["group"])
        candidate.stages = {"bank": estimate(top["point"], top["snr"])} | candidate.stages
        return candidate

    def _in_a_gap(self, triggers: Array) -> Array:
        """If these are at a long gap, the triggers of the data before it that merge in it."""
        top, (starts, ends) = triggers[np.argmax(triggers["snr"])], self.residual.gaps.T
        seen = min(top["seen"], top["point"][4])  # a heavy late template can end before the data
        near = (starts - _ringing(top["point"]) < seen) & (seen < ends)
        long = (ends - starts > _LONG_GAP) & (starts > self.residual.record.start + _LONG_GAP)
        for start, end in self.residual.gaps[near & long][:1]:
            late = self.until(start, triggers)
            return late[late["point"][:, 4] < end + (end - start) / 2]
        return triggers[:0]

    def until(self, end: float, triggers: Array | None = None) -> Array:
        """The triggers as if the data ended there: these again and the late ones, or else all.

        They are in the capped noise, since a slow chirp raises the measured one.
        """
        start, groups = end - HOUR, list(range(len(bank := self.filter.bank)))
        if triggers is not None:
            start = min(triggers["seen"].min(), end) - HOUR
            groups = [index for index in groups if bank[index].late or index in triggers["group"]]
        data = self.residual.whitened_until(start - self.filter.lookback(groups, True), end)
        return self.filter(data, groups, start, end).triggers

    def accept(self, candidate: Candidate) -> None:
        """Subtract it, and refit it together with the sources that it overlaps."""
        self.sources.append(candidate)
        self.residual.subtract(candidate, candidate.fit)
        self.forget()
        residual, others = self.residual, self._overlapping(candidate)
        # Lines, ends and gaps make the F-statistic approximate until its fit is subtracted.
        cut = candidate.is_cut or len(residual.record.missing)
        doubted = not is_consistent(candidate.chi_squared, candidate.snr)
        rough = cut or doubted or len(residual.waveform.harmonics) > 1
        if others or rough or residual.noise.weighting.correction.lines.count:
            self.refit([*others, candidate], first_fit=True)

    def drop(self, candidate: Candidate) -> None:
        self.sources.remove(candidate)
        self.residual.restore(candidate)
        self.forget()
        self.refit(self._overlapping(candidate))

    def _overlapping(self, candidate: Candidate) -> list[Candidate]:
        end, others = self.residual.record.end, (s for s in self.sources if s is not candidate)
        return [other for other in others if merge_within(candidate, other, end, _OVERLAPPING)]

    def refit(self, candidates: Sequence[Candidate], first_fit: bool = False) -> list[Candidate]:
        """One after another, each with the rest taken out, until none moves the others.

        Returns those that moved much.
        """
        waiting, moved = list(candidates), list[Candidate]()
        for _ in range(_MOST_REFITS * len(candidates)):
            if not waiting:
                break
            candidate = waiting.pop(0)
            data = self.residual.whitened_along(candidate.peaks[0], first_fit)
            before = vars(candidate).copy()
            gain = refit(data, candidate, _REFIT_GAIN)
            if gain >= _REFIT_GAIN and candidate.is_cut and self.is_worse(candidate, before["fit"]):
                vars(candidate).update(before, further_looks=candidate.further_looks)
                gain = 0.0
            if gain >= _REFIT_GAIN:
                self.residual.subtract(candidate, candidate.fit)
                self.forget()
            # With a cut the statistic is approximate, so each refit goes only part of the way.
            if gain >= _LARGE_GAIN / (4 if candidate.is_cut else 1):
                again = *self._overlapping(candidate), candidate
                waiting += [other for other in again if other not in waiting]
                moved += [candidate] * (candidate not in moved)
        return moved

    def is_worse(self, candidate: Candidate, old: Source) -> bool:
        """By the exact likelihood. In a gap, the F-statistic can gain by what it does not see."""
        residual = self.residual
        if not len(residual.gaps):
            return False
        if candidate.fit.luminosity_distance < _NEAREST:
            return True
        data, weighting = residual.with_source(candidate), residual.noise.along(old)
        exact = ExactLikelihood.around(data, weighting, residual.waveform, old)
        before, after = exact.evaluate(np.array([old, candidate.fit]))
        return bool(after < before - _LARGE_GAIN)

    def _mask_glitch(self, start: float, end: float, triggers: Array) -> bool:
        """Mask the loudest burst in this span if it is a glitch, or else subtract that."""
        residual, record = self.residual, self.residual.record
        burst = next(iter(bursts_in(residual, start, end)), None)
        known = *self._spared, *(glitch for glitch, _ in self.uncovered)
        if not burst or any(span["start"] < burst.time < span["end"] for span in known):
            return False
        if len(triggers):  # a chirp that runs into a gap looks like a burst at its edge
            triggers = np.append(triggers, self._in_a_gap(triggers))
        glitch = (suspect := Suspect(residual, burst, self.sources)).as_glitch(triggers)
        if not glitch or np.isnan(record.channels[0, samples_of(record, **suspect.span)]).all():
            self._spared.append(suspect.span)
            return False
        if (
            len(residual.glitches)
            > _MOST_TRIES + _MOST_GLITCHES * (record.end - record.start) / DAY
        ):
            raise CheckError(
                f"The data hold over {_MOST_GLITCHES} glitches a day, or far more noise than was "
                "given. Check the [noise] settings, or cut the data to a quieter span."
            )
        if fitted := suspect.uncover(glitch):
            self.uncovered.append((fitted, burst))
            self.forget()
        else:
            self.mask(glitch)
        return True

    def mask(self, glitch: dict[str, Any]) -> None:
        self.residual.remove(glitch)
        self.forget()
        end, time = self.residual.record.end, glitch["time"]
        near = [s for s in self.sources if abs(min(s.time, end) - time) < _OVERLAPPING]
        for source in near:
            source.further_looks = 0  # the glitch may have led it to a false peak
        self.refit(near)

    def mask_glitch_at(self, triggers: Array) -> bool:
        """The same about the loudest of these triggers, which must be up to date."""
        top = triggers[np.argmax(triggers["snr"])]
        reach = _ringing(top["point"])
        return self._mask_glitch(top["seen"] - reach, top["seen"] + reach, triggers)

    def screen(self, bursts: Sequence[Burst]) -> None:
        """Mask those of these bursts that are still there and are glitches."""
        for burst in bursts:
            reach = burst.width
            while self._mask_glitch(burst.time - reach, burst.time + reach, self.triggers[:0]):
                reach = burst.width + HOUR  # it may have hidden another

    def _refresh(self, time: float, levels: Array) -> None:
        """Filter again the groups and times about this one that have triggers above `levels`."""
        triggers = self.triggers[np.abs(self.triggers["seen"] - time) < _RESCAN_REACH]
        loud = triggers[triggers["snr"] > levels[triggers["group"]]]
        if len(loud):
            groups = np.unique(loud["group"]).tolist()
            self.scan(groups, loud["seen"].min() - 3 * HOUR, loud["seen"].max() + 3 * HOUR)

    def _is_left_over(self, candidate: Candidate, known: Candidate) -> bool:
        """Higher harmonics, say, look like a second binary that merges at the same moment."""
        if not is_overshadowed(candidate, known):
            return False
        late = known.time - self.residual.last_seen(known.peaks[0])
        mass = (known.fit.mass_1 + known.fit.mass_2) * SOLAR_MASS
        alike = abs(candidate.peaks[0, 0] - known.peaks[0, 0]) < np.log(5)
        # So does the inspiral before a gap, if the fit is a cycle out across it.
        gap = gap_just_before(self.residual.gaps, known.time)
        if gap and gap[0] - HOUR < candidate.time < known.time:
            return alike
        return alike and abs(candidate.time - known.time) < _SAME_MERGER * mass + 0.1 * late

    def _judge(self, candidate: Candidate, accept: Array) -> str:
        """Accept the candidate, or say why not."""
        if any(self._is_left_over(candidate, known) for known in self.sources):
            return LEFT_OVER
        if candidate.statistic < accept[candidate.group]:
            return TOO_FAINT
        if len(self.residual.gaps) and candidate.fit.luminosity_distance < _NEAREST:
            return INCONSISTENT
        close = [known for known in self.sources if merge_within(candidate, known, np.inf, 0.0)]
        if not close and not is_consistent(candidate.chi_squared, candidate.snr, final=False):
            return INCONSISTENT
        self.accept(candidate)
        # Two mergers this close are believed only if together they leave nothing behind.
        if close and not self._is_clean([candidate, *close], accept):
            self.drop(candidate)
            return LEFT_OVER
        return ""

    def left_by(self, source: Candidate, levels: Array) -> Array:
        """The triggers near a source. Those above their group's level are brought up to date."""
        time = self.residual.last_seen(source.peaks[0])
        if not self._is_current(time):
            self._refresh(time, levels)
        return self.triggers[self.near(source.peaks[0])]

    def _is_current(self, time: float) -> bool:
        return any(start <= time <= end for start, end in self._current)

    def _is_clean(self, sources: list[Candidate], accept: Array) -> bool:
        left = np.concatenate([self.left_by(source, accept) for source in sources])
        return not np.any(left["snr"] > accept[left["group"]])

    def sift(self, accept: Array, consider: Array) -> list[Candidate]:
        """Follow up every trigger above its group's level in `consider`; returns those rejected."""
        record, rejected, tried = self.residual.record, list[Candidate](), list[Any]()
        most = _MOST_TRIES + int((record.end - record.start) / DAY)
        for attempt in count():
            while True:
                live = self.triggers["snr"] > consider[self.triggers["group"]]
                for trigger in tried:
                    live &= ~self.near(trigger["point"], trigger["seen"])
                if not live.any():
                    return rejected
                margins = self.triggers["snr"] - accept[self.triggers["group"]]
                top = self.triggers[np.argmax(np.where(live, margins, -np.inf))]
                near = self.near(top["point"], top["seen"])
                if not self._is_current(top["seen"]):
                    self._refresh(top["seen"], consider)
                elif not self.mask_glitch_at(self.triggers[near]):
                    break
            if attempt == most:
                break
            candidate = self.follow(self.triggers[near & (self.triggers["snr"] > 0.8 * top["snr"])])
            candidate.trigger_snr, candidate.group = float(top["snr"]), int(top["group"])
            if reason := self._judge(candidate, accept):
                candidate.rejection = reason
                rejected.append(candidate)
                tried.append(top.copy())
        raise CheckError(
            f"The search met over {most} separate signals, so the data probably hold many "
            "artefacts of a kind that it cannot mask. Remove them, or use `lisamesh infer`."
        )
