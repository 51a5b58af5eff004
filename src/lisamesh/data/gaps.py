"""Runs of missing samples, and where to cut a series so that few are left in each piece."""

import numpy as np

from ..arrays import Array
from .record import TdiRecord

MOST_INPAINTED = 1024  # samples in a piece; its cost grows as their cube


def runs(missing: Array) -> tuple[Array, Array]:
    """The first index of each run of these increasing indices, and the one after its last."""
    breaks = np.flatnonzero(np.diff(missing, prepend=-2, append=-2) != 1)
    return missing[breaks[:-1]], missing[breaks[1:] - 1] + 1


def gaps_in(record: TdiRecord) -> Array:
    """The start and end [s] of each, shape (gaps, 2)."""
    return record.start + record.step * np.column_stack(runs(record.missing))


def end_of_data(gaps: Array, end: float, first: float, last: float) -> float:
    """The start of a gap that lasts from `first` to `last`, or else `end`."""
    return float(gaps[(gaps[:, 0] <= first) & (gaps[:, 1] >= last), 0].min(initial=end))


def gap_just_before(gaps: Array, time: float) -> tuple[float, float] | None:
    """The last that has ended by `time`, and is longer than the time since."""
    since = time - gaps[:, 1]
    near = gaps[(since > 0) & (since < gaps[:, 1] - gaps[:, 0])]
    return (float(near[-1, 0]), float(near[-1, 1])) if len(near) else None


def pieces(size: int, missing: Array) -> list[tuple[int, int]]:
    """Spans that hold every sample that is there, and at most `MOST_INPAINTED` that are not."""
    firsts, stops = runs(missing)
    long = (stops - firsts > MOST_INPAINTED) | (firsts == 0) | (stops == size)
    waiting = list(zip([0, *stops[long]], [*firsts[long], size], strict=True))
    spans = []
    while waiting:
        first, stop = waiting.pop()
        inside = slice(*np.searchsorted(firsts, [first, stop]))
        lengths = stops[inside] - firsts[inside]
        if lengths.sum() > MOST_INPAINTED:
            # Long gaps leave their sides least related, and central ones leave long pieces.
            shorter_side = np.minimum(firsts[inside] - first, stop - stops[inside])
            cut = inside.start + np.argmax(lengths * shorter_side)
            waiting += [(first, firsts[cut]), (stops[cut], stop)]
        elif stop > first:
            spans.append((int(first), int(stop)))
    return sorted(spans)
