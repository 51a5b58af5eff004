"""The data as they stood at each step, whether the file is finished or still growing."""

import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import TypeVar

import numpy as np

from ..data.columns import Contents
from ..data.pieces import TimeAxis, TooFewSamples, with_samples
from ..data.reading import Data, completed, opened
from ..data.record import TdiRecord
from ..errors import InputError
from ..physics.constants import DAY, HOUR
from ..settings import DetectorSettings

MEMORY = 90 * DAY  # older data are left out, so that a step's cost does not grow
_LEAST_HISTORY = 6 * HOUR  # for the noise to be measured
_POLL, _PATIENCE = 1.0, 30  # s; and tries, since a file that is being written can look damaged

_Result = TypeVar("_Result")


class Feed:
    def __init__(self, data: Data, detector: DetectorSettings, follow: bool) -> None:
        self._data, self._detector, self._follow = data, detector, follow

    def _read(self, take: Callable[[Contents], _Result]) -> _Result:
        tries = _PATIENCE if self._follow else 1
        while True:
            try:
                with opened(self._data, self._detector, self._follow) as contents:
                    return take(contents)
            except InputError as error:
                if not (tries := tries - 1) or isinstance(error, TooFewSamples):
                    raise
            time.sleep(_POLL)

    def _extent(self, time_wanted: float) -> tuple[float, float]:
        """The data's start and end. A growing file is waited for until it reaches this time."""
        while True:
            try:
                start, end = self._read(lambda contents: TimeAxis(contents.table).span)
                if end >= time_wanted or not self._follow:
                    return start, end
            except TooFewSamples:
                if not self._follow:
                    raise
            time.sleep(_POLL)

    def _recent(self, since: float, now: float, earlier: TdiRecord | None) -> TdiRecord:
        def take(contents: Contents) -> TdiRecord:
            first = max(since, now - MEMORY)
            return completed(
                with_samples(contents.record, contents.table, first, now, earlier), contents
            )

        return self._read(take)

    def steps(
        self, since: float, until: float, first: float | None, every: float
    ) -> Iterator[tuple[float, TdiRecord]]:
        """Each step's time, and the data before it. The last step is at their end."""
        start, end = self._extent(-np.inf)
        since, last = max(since, start), until if self._follow else min(until, end)
        if first is None:
            first = since + every * np.ceil(_LEAST_HISTORY / every)
        elif not since + _LEAST_HISTORY <= first <= last:
            raise InputError(
                f"--first is {first:.10g} s, and must be from {since + _LEAST_HISTORY:.10g} to "
                f"{last:.10g} s. Give it in seconds on the data's clock, or with a unit."
            )
        record = None
        for number in count():
            now = float(min(first + number * every, last))
            if self._follow:
                self._extent(now)
            try:
                record = self._recent(since, now, record)
            except TooFewSamples:  # a long gap, unless there never are any
                if now == last and record is None:
                    raise
            else:
                if now == last or record.end - record.start > _LEAST_HISTORY / 2:
                    yield now, record
            if now == last:
                return
