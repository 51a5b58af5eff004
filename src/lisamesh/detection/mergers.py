"""The search as a whole: filter, refine the loudest trigger, subtract it, and go again."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..data.covariance import Weighting
from ..data.record import TdiRecord
from ..errors import CheckError
from ..physics.constants import HOUR, SOLAR_MASS
from ..physics.parameters import Source, to_smooth
from ..physics.signal import ringdown_time
from ..physics.waveforms import Waveform
from .bank import Bank, place_templates
from .matched_filter import MatchedFilter
from .refine import Candidate, refine
from .whitened import WhitenedData

# In the coordinates of `to_smooth`: what the search may fit, whatever the prior.
SEARCH_BOX = np.array([[np.log(1e3), np.log(0.02), -0.99, -0.99], [np.log(5e8), 0.0, 0.99, 0.99]])
_STARTS = 6
_TRIGGER_SHARE = 0.8  # of the SNR threshold; the bank loses the rest
_MOST_TRIGGERS = 100


def _near(times: Array | float, time: float, intrinsic: Array) -> Array:
    return np.abs(times - time) < ringdown_time(intrinsic) + HOUR


def _loudest(triggers: Array, matched: MatchedFilter, count: int) -> Array:
    """Starting points for `refine`."""
    best = np.sort(triggers, order="snr")[::-1][:count]
    return np.column_stack([to_smooth(matched.templates[best["template"]]), best["time"]])


class Search:
    """`residual` is the record less every source that has been found."""

    def __init__(
        self,
        record: TdiRecord,
        weighting: Weighting,
        waveform: Waveform,
        masses: tuple[float, float],
    ) -> None:
        self.residual, self.weighting, self.waveform = record, weighting, waveform
        self.filter = self._filter(place_templates(waveform, weighting, *masses))

    def _filter(self, bank: Bank) -> MatchedFilter:
        return MatchedFilter(bank, self.waveform, self.weighting, self.residual.step)

    def whitened(self, start: float = -np.inf, end: float = np.inf) -> WhitenedData:
        margin = 5 * self.weighting.filter_length(self.residual.step) * self.residual.step
        span = self.residual.between(start - margin, end + margin)
        return WhitenedData(span, self.weighting, self.waveform)

    def subtract(self, source: Source, times: int = 1) -> None:
        """With `times` = -1, this puts a source back."""
        signal = times * self.residual.signal_of(source, self.waveform)
        self.residual = replace(self.residual, channels=self.residual.channels - signal)

    def _triggers_about(self, time: float, intrinsic: Array, matched: MatchedFilter) -> Array:
        reach, record = ringdown_time(intrinsic) + HOUR, self.residual
        time = np.clip(time, record.start, record.end)
        span = max(time - reach, record.start), min(time + reach, record.end)
        return matched(self.whitened(*span), span, 0.0)

    def loudest_left(self, source: Source) -> float:
        """The highest SNR that the bank finds in the residual, about this source's merger."""
        triggers = self._triggers_about(source.coalescence_time, source.intrinsic, self.filter)
        return float(triggers["snr"].max(initial=0))

    def start_from(self, intrinsic: Array, time: float) -> Candidate:
        """The merger near these masses, spins and time at LISA. It is then subtracted."""
        top = min(0.12 / (intrinsic[:2].sum() * SOLAR_MASS), self.weighting.high)
        bank = Bank(intrinsic[None], np.array([max(top, 2 * self.weighting.low)]))
        starts = [np.append(to_smooth(intrinsic), time)[None]]
        # The bank's best are tried too, in case the masses that were given are far out.
        for matched in (self._filter(bank), self.filter):
            starts.append(_loudest(self._triggers_about(time, intrinsic, matched), matched, 2))
        candidate = refine(self.whitened(), np.vstack(starts[::-1]), SEARCH_BOX)
        self.subtract(candidate.best)
        return candidate

    def run(self, threshold: float) -> list[Candidate]:
        """Every merger above this SNR, loudest first."""
        data, templates = self.whitened(), self.filter.templates
        span = self.residual.start, self.residual.end
        triggers = self.filter(data, span, _TRIGGER_SHARE * threshold)
        candidates: list[Candidate] = []
        unexplained: list[float] = []
        tried: list[tuple[float, Array]] = []
        while len(triggers):
            if len(tried) == _MOST_TRIGGERS:
                raise CheckError(
                    f"The search met over {_MOST_TRIGGERS} separate signals, so the data probably "
                    "hold glitches or lines. Raise search.snr_threshold, or use `lisamesh infer`."
                )
            top = triggers[np.argmax(triggers["snr"])]
            loudest = top["time"], templates[top["template"]]
            starts = _loudest(triggers[_near(triggers["time"], *loudest)], self.filter, _STARTS)
            candidate = refine(data, starts, SEARCH_BOX)
            known = any(_near(candidate.time, c.time, c.best.intrinsic) for c in candidates)
            # A heavy template can match what a bad fit left behind, even days from its merger.
            known |= any(_near(np.array(unexplained), candidate.time, candidate.best.intrinsic))
            if candidate.snr >= threshold and not known:
                candidates.append(candidate)
                self.subtract(candidate.best)
                # A subtraction changes the triggers only where there were some.
                span = triggers["time"].min() - 2 * HOUR, triggers["time"].max() + 2 * HOUR
                triggers = self.filter(self.whitened(*span), span, _TRIGGER_SHARE * threshold)
                loudest = candidate.time, candidate.best.intrinsic
                if np.any(triggers["snr"][_near(triggers["time"], *loudest)] > threshold):
                    unexplained.append(candidate.time)
            tried.append(loudest)
            for time, intrinsic in tried:
                triggers = triggers[~_near(triggers["time"], time, intrinsic)]
            if len(triggers) and candidates and candidates[-1] is candidate:
                data = self.whitened()
        return candidates
