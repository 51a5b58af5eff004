"""Fit a source again in another waveform family, or with all of its family's harmonics."""

import numpy as np

from ..arrays import Array
from ..likelihood.fstatistic import FStatistic
from ..likelihood.harmonics import HarmonicStatistic, full_point_of
from ..likelihood.spectrum import Spectrum
from ..physics.parameters import Source, from_smooth
from ..physics.shifts import best_shift
from ..physics.signal import SignalModel
from ..physics.unwrapping import chirps
from ..physics.waveforms import Waveform, dominant
from .chains import climb_again
from .peaks import Landscape, Peak, distinct, full_box

_SKIES, _CLIMBS = 60, 6
_RECENTRINGS = 3


def has_harmonics_to_fit(waveform: Waveform, spectrum: Spectrum) -> bool:
    """Where the data cut a merger, only the posterior takes its higher harmonics into account."""
    return len(waveform.harmonics) > 1 and not spectrum.cut


def _copies(statistic: FStatistic, points: Array) -> Array:
    """For each point, the four sources that have its best (2,2) signal."""
    best = full_point_of(Source(*statistic.sources(points).T), statistic.model.detector.orbit)
    turns = np.outer(np.arange(4) * np.pi / 2, np.arange(11) >= 9)
    return (best[:, None] + turns).reshape(-1, 11)


def harmonic_landscape(
    model: SignalModel, start: float, first: Landscape[FStatistic], centre: Array
) -> Landscape[HarmonicStatistic]:
    """On the same spectrum as `first`, of data that begin at `start`."""
    statistic = HarmonicStatistic(model, first.statistic.spectrum, centre, start)
    return Landscape(statistic, full_box(first.box))


def with_harmonics(
    model: SignalModel, start: float, first: Landscape[FStatistic], peaks: list[Peak]
) -> tuple[Landscape, list[Peak]]:
    """From the (2,2) peaks. Higher harmonics choose among the skies and phases that those allow."""
    best = peaks[0].point
    for _ in range(_RECENTRINGS):
        landscape = harmonic_landscape(model, start, first, best)
        places = [np.append(best[:5], peak.point[5:7]) for peak in peaks]
        seeds = _copies(first.statistic, np.array(places + first.best_skies(best[:7], _SKIES)))
        order = np.argsort(-landscape.refitted_heights(seeds))
        found = [landscape.climb(best)] if len(best) > 7 else []
        for seed in seeds[order[:_CLIMBS]]:
            found.append(
                landscape.climb(seed, rival=max((p.value for p in found), default=-np.inf))
            )
        settled = len(best) > 7 and max(p.value for p in found) < found[0].value + 1
        best = (found := distinct(found))[0].point
        if settled:
            break
    return landscape, found


def in_family(
    model: SignalModel, start: float, earlier: Landscape[FStatistic], points: Array
) -> tuple[Landscape, list[Peak]]:
    """`points` are peaks of `earlier`, which is another family's."""
    statistic, alone = earlier.statistic, SignalModel(dominant(model.waveform), model.detector)
    f, centre = statistic.frequencies, points[0]
    phases = chirps(alone.waveform, from_smooth(centre[None, :4]), f).phase[0] - statistic.chirp[1]
    delay = best_shift(phases, f, statistic.density(centre)).delay
    starts = [point - delay * (np.arange(7) == 4) for point in points[:2]]
    landscape, peaks = climb_again(alone, earlier.box, statistic.spectrum, starts)
    if has_harmonics_to_fit(model.waveform, statistic.spectrum):
        return with_harmonics(model, start, landscape, distinct(peaks, np.inf))
    return landscape, distinct(peaks)
