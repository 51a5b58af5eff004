"""A second fit for a merger just after a gap, where too few cycles are left to tell its masses."""

import numpy as np

from ..physics.constants import HOUR, SOLAR_MASS
from .candidates import Candidate, follow_up
from .chains import run_chains
from .matched_filter import LOUDEST_RESIDUAL
from .peaks import search_box
from .sifting import Sifter

_STARTS = 4
_TIME_ERROR = 5  # total masses, as a time


def bridge_gap(sifter: Sifter, source: Candidate, gap_start: float) -> bool:
    """Fit the inspiral before the gap, held to the merger's time, and from there fit it all.

    Returns whether that has taken the place of the source's fit.
    """
    residual, bank, groups = sifter.residual, sifter.filter.bank, range(len(sifter.filter.bank))
    residual.restore(source)
    before = residual.whitened_until(gap_start - sifter.filter.lookback(groups, True), gap_start)
    triggers = sifter.filter(before, groups, gap_start - HOUR, gap_start).triggers
    best, old = np.sort(triggers, order="snr")[::-1][:_STARTS], vars(source).copy()
    if heard := best["snr"].max(initial=0) > LOUDEST_RESIDUAL:
        box, mass = search_box(residual.waveform), SOLAR_MASS * sum(source.fit[:2])
        box[:, 4] = source.time + _TIME_ERROR * mass * np.array([-1, 1])
        lowest = min(bank[group].frequencies[0] for group in best["group"])
        starts = list(np.pad(best["point"], ((0, 0), (0, 2))))
        peaks = run_chains(before, starts, lowest, box, sifter.rng)[1][:2]
        points = np.array([peak.point[:5] for peak in peaks])
        new = follow_up(residual.whitened_along(points[0]), points, lowest, sifter.rng)
        source.fit, source.peaks, source.is_cut = new.fit, new.peaks, new.is_cut
    residual.subtract(source, old["fit"])
    if not heard or sifter.is_worse(source, old["fit"]):
        vars(source).update(old)
        return False
    residual.subtract(source, source.fit)
    return True
