"""The search at one step: only the new data are filtered, and earlier fits are starting points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..arrays import Array
from ..data.covariance import InverseCovariance
from ..data.record import TdiRecord
from ..detection.candidates import Candidate
from ..detection.matched_filter import MatchedFilter
from ..detection.mergers import Search
from ..detection.screening import bursts_in
from ..detection.sifting import TOO_FAINT, Sifter
from ..detection.significance import Background, is_consistent
from ..detection.untangling import Untangler
from ..physics.constants import DAY
from ..physics.parameters import Source
from ..settings import Settings

_LOUD = 20.0  # SNR from which a source is taken out before the noise is measured
_KEPT_RATE = 1.0  # false alarms in a year, down to which a known source is still followed
_OVERLAP = DAY  # between steps, since a template's time can be this long before its merger
_ALIKE = np.log(3)  # in ln chirp mass
_COMPARED, _SAME = 20 * DAY, 0.5  # the span and the match by which two fits are one source


class _Sifter(Sifter):
    expected: Sequence[Candidate] = ()

    def follow(self, triggers: Array, given: Sequence[Array] = ()) -> Candidate:
        """An earlier fit that these triggers could be is tried too."""
        top, points = triggers[np.argmax(triggers["snr"])], [c.peaks[0, :5] for c in self.expected]
        alike = [
            point
            for point in points
            if abs(point[0] - top["point"][0]) < _ALIKE
            and top["seen"] in self.triggers["seen"][self.near(point)]
        ]
        return super().follow(triggers, [*given, *alike])


class Update(Search):
    """`finished` sources have rung down, and are only subtracted. `live` ones are fitted afresh."""

    def __init__(
        self,
        record: TdiRecord,
        settings: Settings,
        finished: Sequence[Candidate],
        live: Sequence[Candidate],
    ) -> None:
        super().__init__(record, settings, lambda *_: None)
        self._old, self._live = finished, live
        for source in finished:
            self.residual.subtract(source, source.fit)

    def advance(
        self, since: float, every: float, glitches: Sequence[dict[str, Any]]
    ) -> tuple[list[Candidate], list[Candidate]]:
        """The sources seen since that time: the significant ones, and those that nearly are.

        Inspirals are looked for `every` so many seconds, and each look can give a false alarm.
        Of the last step's `glitches`, those in the data that are filtered again are judged again.
        """
        record, groups = self.residual.record, range(len(self.bank))
        start = max(min([since, *(c.time for c in self._live)]) - _OVERLAP, record.start)
        for glitch in glitches:
            if glitch["end"] > record.start and glitch["start"] < start:
                self.residual.remove(glitch)
        sifter = _Sifter(self.residual, MatchedFilter(self.bank), [], self.rng)
        sifter.sources, sifter.expected = list(self._old), self._live

        def fresh() -> list[Candidate]:
            return [source for source in sifter.sources if source not in self._old]

        sifter.scan(groups, start, record.end)
        sifter.sift(*np.full((2, len(groups)), _LOUD))
        self._settle(sifter, loud := fresh())

        counts = sifter.scan(groups, start, record.end).counts.astype(float)
        span, bursts = record.end - start, bursts_in(self.residual, start, record.end)
        counts[[bool(group.late) for group in self.bank], 0] *= span / every
        background = Background(self.bank, counts, span)
        thresholds = background.thresholds(self.settings.search.false_alarm_rate)
        # Without a live source there is none to keep, and a near miss is not worth its fit.
        lower = background.thresholds(_KEPT_RATE) if len(self._live) > len(loud) else thresholds
        misses = [c for c in sifter.sift(thresholds, lower) if c.rejection == TOO_FAINT]
        masked = len(self.residual.glitches)
        sifter.screen(bursts)
        if len(self.residual.glitches) > masked or any(source not in loud for source in fresh()):
            self._settle(sifter, fresh())
        self._untangle(Untangler(sifter), fresh(), last=True)
        self._join_across_gaps(sifter)
        for source in fresh():
            if not is_consistent(source.chi_squared, source.snr):
                sifter.drop(source)
        self._finished(sifter)
        for source in (*fresh(), *misses):
            source.false_alarm_rate = background.rate(source.statistic, source.group)
        wanted = self.settings.search.false_alarm_rate
        misses = [c for c in misses if is_consistent(c.chi_squared, c.snr)] + fresh()
        rates = {c: c.false_alarm_rate or 0.0 for c in misses}
        return (
            [c for c, rate in rates.items() if rate <= wanted],
            [c for c, rate in rates.items() if wanted < rate <= _KEPT_RATE],
        )

    def pairs(
        self, earlier: Sequence[tuple[Source, float]], later: Sequence[Source]
    ) -> dict[int, int]:
        """For each later fit that continues an earlier one, that one's index.

        Each earlier fit comes with the end of its data. Until then the two must be one signal,
        however far apart their masses and merger times are.
        """
        matches = np.zeros((len(later), len(earlier)))
        for old, (fit, end) in enumerate(earlier if later else ()):
            part = self.residual.record.between(end - _COMPARED, end)
            weighting, whole = self.residual.noise.weighting, np.empty(0, int)
            weighted = InverseCovariance(weighting, part.step, part.size, whole)
            signals = [part.signal_of(source, self.waveform) for source in (fit, *later)]
            products = np.tensordot(signals, list(map(weighted, signals)), ((1, 2), (1, 2)))
            norms = np.sqrt(np.abs(np.diag(products))) + 1e-9
            matches[:, old] = products[0, 1:] / (norms[0] * norms[1:])
        rows, columns = linear_sum_assignment(matches, maximize=True)
        chosen = zip(rows.tolist(), columns.tolist(), strict=True)
        return {new: old for new, old in chosen if matches[new, old] > _SAME}
