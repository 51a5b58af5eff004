"""A merger at a gap, each side of which may be too little to tell its masses."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ..arrays import Array
from ..physics.constants import SOLAR_MASS
from .candidates import Candidate, follow_up
from .chains import run_chains
from .matched_filter import LOUDEST_RESIDUAL
from .peaks import search_box
from .sifting import Sifter, is_overshadowed, merge_within

_STARTS = 4
_TIME_ERROR, _AT_A_GAP = 5, 100  # total masses, as a time


def bridge_gap(sifter: Sifter, source: Candidate, gap_start: float) -> bool:
    """Fit the inspiral before the gap, held to the merger's time, and from there fit it all.

    Returns whether that has taken the place of the source's fit.
    """
    residual, bank, old = sifter.residual, sifter.filter.bank, vars(source).copy()
    residual.restore(source)
    best = np.sort(sifter.until(gap_start), order="snr")[::-1][:_STARTS]
    if heard := best["snr"].max(initial=0) > LOUDEST_RESIDUAL:
        box, mass = search_box(residual.waveform), SOLAR_MASS * sum(source.fit[:2])
        box[:, 4] = source.time + _TIME_ERROR * mass * np.array([-1, 1])
        lowest = min(bank[group].frequencies[0] for group in best["group"])
        starts = list(np.pad(best["point"], ((0, 0), (0, 2))))
        before = residual.whitened_until(
            gap_start - sifter.filter.lookback(range(len(bank)), True), gap_start
        )
        peaks = run_chains(before, starts, lowest, box, sifter.rng)[1][:2]
        points = np.array([peak.point[:5] for peak in peaks])
        new = follow_up(residual.whitened_along(points[0]), points, lowest, sifter.rng)
        source.fit, source.peaks, source.is_cut = new.fit, new.peaks, new.is_cut
    residual.subtract(source, source.fit)
    if heard and sifter.is_worse(source, old["fit"]):
        vars(source).update(old)
        residual.subtract(source, source.fit)
    return source.fit is not old["fit"]


def other_sides(sources: Sequence[Candidate], gaps: Array) -> dict[Candidate, Candidate]:
    """Each source that is only a louder one seen across a gap, with that one.

    An inspiral that runs into a gap looks like a much heavier merger just before it.
    """

    def gaps_at(source: Candidate) -> Array:
        reach = _AT_A_GAP * SOLAR_MASS * sum(source.fit[:2])
        return (gaps[:, 0] - reach < source.time) & (source.time < gaps[:, 1] + reach)

    pairs = combinations(sorted(sources, key=lambda source: source.snr), 2)
    close = ((a, b) for a, b in pairs if is_overshadowed(a, b) and merge_within(a, b, np.inf, 0.0))
    return {a: b for a, b in close if np.any(gaps_at(a) & gaps_at(b))}
