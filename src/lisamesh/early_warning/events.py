"""The sources that have been announced, carried from each step to the next."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..analysis import Analysis
from ..data.record import TdiRecord
from ..detection.candidates import Candidate
from ..detection.matched_filter import LOUDEST_RESIDUAL
from ..physics.constants import HOUR
from ..physics.signal import ringdown_time
from ..results.assembly import found_source
from ..results.records import Findings, Results, SourceResult
from ..results.sky import SkyDensity
from ..settings import Settings
from .update import Update

FORMAT_VERSION = 1
INSPIRAL, MERGED, RETRACTED = "inspiral", "merged", "retracted"
_ESTIMATED = (
    *("lisa_time", "coalescence_time", "mass_1", "mass_2", "chirp_mass", "mass_ratio"),
    "luminosity_distance",
)
_STALE = 0.1  # share of the time to merger, after which a posterior is made again
_LEAST_SHARED = HOUR  # of an event's data with the present ones, or it is forgotten

Alert = dict[str, Any]


@dataclass(eq=False)
class Event:
    id: str
    announced: float
    candidate: Candidate
    seen_until: float  # the end of the data that gave the candidate
    retracted: bool = False
    result: SourceResult | None = None
    measured_until: float = -np.inf  # the same for the result

    @property
    def is_finished(self) -> bool:
        rung_down = self.candidate.time + ringdown_time(self.candidate.fit.intrinsic)
        return not self.retracted and self.measured_until > rung_down

    @property
    def is_foreseen(self) -> bool:
        """Whether there is a posterior, and the latest fit's merger time lies within it."""
        if not self.result or self.result.samples is None:
            return False
        times = self.result.samples["lisa_time"]
        return times.min() < self.candidate.time < times.max()

    @property
    def needs_posterior(self) -> bool:
        """One from slightly fewer data is still right, and hardly wider."""
        left = self.candidate.time - self.measured_until
        return not self.is_foreseen or self.seen_until - self.measured_until > _STALE * left


class Events:
    def __init__(self, settings: Settings, every: float) -> None:
        self._settings, self._every = settings, every
        self._events: list[Event] = []
        self._glitches: list[dict[str, Any]] = []
        self._count, self._end = 0, -np.inf

    def step(self, now: float, record: TdiRecord) -> list[Alert]:
        """An alert for each source that is live, or has just merged or been retracted."""
        open_before = [e for e in self._events if not (e.is_finished or e.retracted)]
        if record.end < self._end + record.step / 2:  # nothing has arrived
            return [_alert(event, now, record) for event in open_before]
        gone = [event for event in self._events if event.seen_until < record.start + _LEAST_SHARED]
        self._events = [event for event in self._events if event not in gone]
        finished = [event for event in self._events if event.is_finished]
        fits = ([event.candidate for event in events] for events in (finished, open_before))
        update = Update(record, self._settings, *fits)
        live = self._identify(update, [e for e in self._events if e not in finished], now)
        for event in open_before:
            event.retracted = event not in live
        self._end = record.end
        self._measure(update, [event for event in live if event.needs_posterior])
        return [_alert(e, now, record) for e in dict.fromkeys(open_before + live)]

    def _identify(self, update: Update, known: list[Event], now: float) -> list[Event]:
        """Search, and give each source that is found its old event or a new one."""
        significant, marginal = update.advance(self._end, self._every, self._glitches)
        self._glitches = list(update.residual.glitches)
        found, end, live = significant + marginal, update.residual.record.end, []
        earlier = [(event.candidate.fit, event.seen_until) for event in known]
        pairs = update.pairs(earlier, [candidate.fit for candidate in found])
        for index, candidate in enumerate(found):
            if index in pairs and (candidate in significant or not known[pairs[index]].retracted):
                live.append(event := known[pairs[index]])
                event.candidate, event.seen_until, event.retracted = candidate, end, False
                if candidate in marginal:
                    update.residual.subtract(candidate, candidate.fit)
            elif candidate in significant:
                self._count += 1
                live.append(Event(f"event_{self._count}", now, candidate, end))
                self._events.append(live[-1])
        return live

    def _measure(self, update: Update, events: list[Event]) -> None:
        """As a run would, in the data less every other source."""
        if not events:
            return
        for event in events:
            update.residual.restore(event.candidate)
        for glitch in (subtracted := [glitch for glitch in self._glitches if glitch["fit"]]):
            update.residual.put_back(glitch)
        record, family = update.residual.record, update.waveform.name
        found = [found_source(e.id, e.candidate, family, record.detector.orbit) for e in events]
        results = Results(found, [], [], {}, {"waveform": family}, {}, subtracted)
        findings = Findings(results, [event.candidate.peaks for event in events])
        measured = Analysis(record, self._settings, lambda *_: None).measure(findings).sources
        for event, result in zip(events, measured, strict=True):
            # Where an inspiral's posterior fails, its earlier and wider one still holds.
            if result.samples is None and event.is_foreseen and event.candidate.time > record.end:
                continue
            event.result, event.measured_until = replace(result, load_recipe=None), record.end


def _alert(event: Event, now: float, record: TdiRecord) -> Alert:
    candidate, result = event.candidate, event.result
    assert result is not None
    status = INSPIRAL if candidate.time > event.seen_until else MERGED
    alert = {
        "format_version": FORMAT_VERSION,
        "id": event.id,
        "status": RETRACTED if event.retracted else status,
        "time": now,
        "announced": event.announced,
        "data_until": record.end,
    }
    if event.retracted:
        return alert
    alert |= {
        "snr": candidate.snr,
        "false_alarm_rate": candidate.false_alarm_rate,
        "waveform": result.waveform,
        "best_fit": result.best_fit,
        "posterior_until": event.measured_until,
        **dict.fromkeys((*_ESTIMATED, "sky_area_90", "sky_modes")),
        "warnings": [*record.assumptions, *result.warnings],
    }
    samples = result.samples
    if samples is None or result.checks["residual_snr"] > LOUDEST_RESIDUAL:
        return alert
    for name in _ESTIMATED:
        quantiles = np.quantile(samples[name], [0.5, 0.05, 0.95]).tolist()
        alert[name] = dict(zip(("median", "lower", "upper"), quantiles, strict=True))
    sky = SkyDensity(samples["ecliptic_longitude"], samples["ecliptic_latitude"])
    return alert | {"sky_area_90": sky.area(0.9), "sky_modes": result.sky_modes}
