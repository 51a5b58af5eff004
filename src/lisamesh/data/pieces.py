"""Read a table piece by piece onto an even grid, and decimate it if it is finely sampled."""

from bisect import bisect_left
from dataclasses import replace
from math import ceil

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..physics.constants import HOUR, YEAR
from ..settings import MOST_SAMPLES_IN_TIME
from .columns import Table
from .record import TdiRecord
from .stretch import decimated

LONGEST, SHORTEST, FASTEST = 11 * YEAR, 0.99 * HOUR, 16.0  # s, s and Hz
_LATEST = 1e10  # s; beyond it a double no longer holds a time well enough
_FEWEST_SAMPLES = 64
_FINE_ENOUGH = 5.0  # s; keeps the band up to 80 mHz
_REACH = 24  # of `decimated`'s filter on each side, in its own steps
_PIECE, _HEAD = 1 << 18, 256  # rows
_JITTER = 1e-4  # of a step
_LOUDEST, _LARGEST = 1e-10, 1e30  # far above any TDI in fractional frequency, and in any units


class TooFewSamples(InputError):
    """Which more data may cure."""


class TimeAxis:
    """A table's rows as places on an even grid. No row from `until` on has any say in it."""

    def __init__(self, table: Table, until: float = np.inf) -> None:
        self.table = table
        if table.rows < _FEWEST_SAMPLES:
            raise _too_short(table)
        head = self._times(slice(0, min(_HEAD, table.rows)))
        head = head[: np.argmax(np.append(head[2:], np.inf) >= until) + 2]
        self.origin, steps = float(head[0]), np.diff(head)
        self.step = float(np.quantile(steps, 0.25, method="lower"))
        if self.step <= 0:
            raise self._uneven(head)
        if self.step < 0.999 / FASTEST:
            raise InputError(
                f"{table.name} has a step of {self.step:g} s, and the limit is {FASTEST:g} Hz. "
                "Decimate it, or give t in seconds."
            )
        self._refine(head[-1])
        rows = max(self.rows_before(self.place_of(until)), 1)
        self.size = self._refine(self._time(rows - 1)) + 1
        if self.rows_before(self.size) != rows:  # so the last row is not the latest
            raise self._uneven(self._times(slice(max(rows - _PIECE, 0), rows)))

    @property
    def span(self) -> tuple[float, float]:
        return self.origin, self.origin + self.size * self.step

    def _refine(self, time: float) -> int:
        """Sharpen the step by a later row's time, and return that row's place."""
        place = round((time - self.origin) / self.step)
        if place > 0 and abs((step := (time - self.origin) / place) - self.step) < 1e-3 * self.step:
            self.step = step
        return place

    def _times(self, rows: slice) -> Array:
        if not np.all(np.abs(times := self.table.times(rows)) < _LATEST):
            raise InputError(
                f"{self.table.name} has a time that is not finite, or is over {_LATEST:g}. "
                "Give every row its time, in seconds."
            )
        return times

    def _time(self, row: int) -> float:
        return float(self._times(slice(row, row + 1))[0])

    def _uneven(self, times: Array) -> InputError:
        steps = np.diff(times, append=times[-1] + self.step)
        counts = steps / (abs(self.step) or 1)
        row = np.argmax(np.abs(counts - np.maximum(counts.round(), 1)))
        return InputError(
            f"{self.table.name} has an uneven time axis: a step of {steps[row]:g} s at "
            f"t = {times[row]:.10g} s. Give rows in order, each a whole number of steps on."
        )

    def place_of(self, time: float) -> int:
        """The first place at this time or later."""
        return ceil(np.clip(time - self.origin, 0, 2 * _LATEST) / self.step - _JITTER)

    def rows_before(self, place: int) -> int:
        time, most = self.origin + (place - 0.5) * self.step, min(place, self.table.rows)
        if most <= 0 or self._time(most - 1) < time:
            return max(most, 0)
        return bisect_left(range(most), time, key=self._time)

    def read(self, first: int, last: int) -> Array:
        """A, E and T at these places. Where one is missing, all three are NaN."""
        low, high = self.rows_before(first), self.rows_before(last)
        channels = np.full((3, last - first), np.nan)
        if high == low:
            return channels
        rows = slice(min(low, high), min(max(low, high), low + last - first + 1))
        exact = ((times := self._times(rows)) - self.origin) / self.step - first
        places = exact.round().astype(int)
        ordered = np.all(np.diff(places, prepend=-1, append=last - first) > 0)
        if not ordered or np.abs(exact - places).max() > _JITTER:
            raise self._uneven(times)
        values = self._plausible(self.table.values(rows), times)
        mixed = self.table.to_aet @ values
        mixed[:, np.isnan(values).any(axis=0)] = np.nan
        if len(places) == last - first:
            return mixed
        channels[:, places] = mixed
        return channels

    def _plausible(self, values: Array, times: Array) -> Array:
        """If most values are large the units are wrong, and the spectrum will tell which."""
        sizes = np.abs(values)
        wild = sizes > _LOUDEST
        if wild.any() and wild.sum() > np.sum(sizes <= _LOUDEST):
            wild = sizes > _LARGEST
        if wild.any():
            row = np.argmax(wild.any(axis=0))
            raise InputError(
                f"{self.table.name} has a value of {values[wild[:, row], row][0]:.3g} at "
                f"t = {times[row]:.10g} s, which is not TDI in fractional frequency. Mark it as "
                "NaN, or leave it out with --from or --until."
            )
        return values


def _too_short(table: Table) -> InputError:
    return TooFewSamples(
        f"{table.name} is too short. Give an hour or more and {_FEWEST_SAMPLES} samples or more, "
        "with t in seconds."
    )


def _decimated_piece(axis: TimeAxis, first: int, count: int, factor: int) -> Array:
    """`count` samples from the place `first`. Those that a missing one would touch are missing."""
    reach = _REACH * factor
    channels = axis.read(first - reach, first + (count - 1) * factor + reach + 1)
    return decimated(TdiRecord(channels, 0.0, 1.0), factor).channels


def with_samples(
    record: TdiRecord, table: Table, since: float, until: float, earlier: TdiRecord | None = None
) -> TdiRecord:
    """The table's samples from `since` to before `until`, less any gap at either end.

    Those that an `earlier` reading of it holds are not read again.
    """
    axis = TimeAxis(table, until)
    first, last = axis.place_of(since), axis.size
    if (last - first) * axis.step > LONGEST:
        raise InputError(
            f"{table.name} spans {(last - first) * axis.step / YEAR:.3g} years, and the limit is "
            f"{LONGEST / YEAR:g}. Choose a part with --from and --until."
        )
    factor = max(
        int(_FINE_ENOUGH / axis.step + 1e-6), ceil((last - first) / MOST_SAMPLES_IN_TIME), 1
    )
    if (last - first) * axis.step < SHORTEST or last - first < _FEWEST_SAMPLES * factor:
        raise _too_short(table) if (since, until) == (-np.inf, np.inf) else _outside(table)
    # Every span has the same grid, so that their samples agree.
    reach, step = _REACH * factor * (factor > 1), factor * axis.step
    first = ceil(first / factor) * factor + reach
    start, done = axis.origin + first * axis.step, 0
    channels = np.empty((3, ceil((last - reach - first) / factor)))
    if earlier and start > earlier.start - step / 2:
        kept = earlier.channels[:, round((start - earlier.start) / step) :][:, : channels.shape[1]]
        channels[:, : (done := kept.shape[1])] = kept
    most = _PIECE // factor - 2 * _REACH
    for index in range(done, channels.shape[1], most):
        place, count = first + index * factor, min(most, channels.shape[1] - index)
        channels[:, index : index + count] = (
            _decimated_piece(axis, place, count, factor)
            if reach
            else axis.read(place, place + count)
        )
    record = replace(record, channels=channels, start=start, step=step)
    if factor > 1:
        remark = f"The data were decimated from a step of {axis.step:g} s to {step:g} s."
        band, remarks = min(record.pass_band, 0.4 / step), (*record.assumptions, remark)
        record = replace(record, pass_band=band, assumptions=remarks)
    return _trimmed(record, table.name)


def _outside(table: Table) -> InputError:
    start, end = TimeAxis(table).span
    return TooFewSamples(
        f"{table.name} runs from {start:.10g} to {end:.10g} "
        "s, and under an hour of it lies between --from and --until. Give them in seconds on that "
        "clock, or with a unit, such as 30d."
    )


def _trimmed(record: TdiRecord, name: str) -> TdiRecord:
    present = ~np.isnan(record.channels[0])
    if (count := int(present.sum())) < _FEWEST_SAMPLES:
        raise TooFewSamples(
            f"{name} has only {count} samples that are not missing or flagged in this span. "
            "Choose another with --from and --until."
        )
    first, last = int(present.argmax()), record.size - int(present[::-1].argmax())
    start = record.start + first * record.step
    return replace(record, channels=record.channels[:, first:last], start=start)
