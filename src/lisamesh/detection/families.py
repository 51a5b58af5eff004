"""Fit a source again in another waveform family, or with all of its family's harmonics."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..likelihood.fstatistic import FStatistic
from ..likelihood.harmonics import HarmonicStatistic, full_point_of
from ..likelihood.spectrum import Spectrum
from ..physics.constants import SOLAR_MASS
from ..physics.frames import SKY_MODES, Orientation, sky_mode_image
from ..physics.parameters import Source, from_smooth
from ..physics.shifts import best_shift
from ..physics.signal import SignalModel
from ..physics.unwrapping import chirps
from ..physics.waveforms import Waveform, dominant
from .chains import climb_again
from .harmonic_bank import MERGER_BAND, are_alike, merger_peaks
from .peaks import Landscape, Peak, distinct, full_box, reach

_SKIES, _FIRST_CLIMBS, _CLIMBS = 60, 3, 6
_RECENTRINGS = 6
_ORIENTATIONS = 8192
_RATIO_STEPS = -0.1, -0.03, 0.03, 0.1  # in its logarithm
FAR_BEHIND = 100.0  # in F, below a fit that leaves nothing; no better start makes that up
_BANK_PEAKS, _BANK_SHARE = 6, 0.9  # of the best F, from which a peak of the bank is climbed
_NEAR = 15.0  # in F, within which a peak may matter to the posterior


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


def _from_every_sky(
    landscape: Landscape,
    first: Landscape[FStatistic],
    peaks: list[Peak],
    best: Array,
    climbs: int,
    rival: float,
) -> list[Peak]:
    """Higher harmonics choose among the skies and phases that (2,2) allows."""
    places = [np.append(best[:5], peak.point[5:7]) for peak in peaks]
    seeds = _copies(first.statistic, np.array(places + first.best_skies(best[:7], _SKIES)))
    found: list[Peak] = []
    for seed in seeds[np.argsort(-landscape.refitted_heights(seeds))[:climbs]]:
        found.append(landscape.climb(seed, rival=max([rival, *(peak.value for peak in found)])))
    return found


def _from_anywhere(landscape: Landscape, best: Peak) -> list[Peak]:
    """Where the higher harmonics are as loud as (2,2), its skies and angles are no guide."""
    statistic, found = landscape.statistic, [best]
    angles = np.random.default_rng(0).random((5, _ORIENTATIONS))
    seeds = np.tile(best.point, (_ORIENTATIONS, 1))
    seeds[:, [5, 9, 10]] = angles[:3].T * [2 * np.pi, np.pi, 2 * np.pi]
    seeds[:, 6], seeds[:, 7] = np.arcsin(2 * angles[3] - 1), np.arccos(2 * angles[4] - 1)
    parts = [statistic.rescaled(part) for part in np.split(seeds, _ORIENTATIONS // 512)]
    heights = np.concatenate([landscape.refitted_heights(part, best.point) for part in parts])
    for seed in np.vstack(parts)[np.argsort(-heights)[: 4 * _CLIMBS]]:
        found.append(landscape.climb(seed, rival=max(peak.value for peak in found)))
    return found


def _across_jumps(landscape: Landscape, best: Peak) -> list[Peak]:
    """A climb stops at a jump in the waveform, as IMRPhenomXHM has at a mass ratio of 1:18."""
    starts = best.point + np.outer(_RATIO_STEPS, np.arange(len(best.point)) == 1)
    return [landscape.climb(start) for start in starts]


def _in_other_sky_modes(landscape: Landscape, peak: Peak) -> list[Peak]:
    found = []
    for mode in SKY_MODES[1:]:
        image = peak.point.copy()
        image[[5, 6, 9]], image[7] = sky_mode_image(Orientation(*image[[5, 6, 9]]), image[7], *mode)
        found.append(landscape.climb(image, rival=peak.value))
    return found


def with_harmonics(
    model: SignalModel,
    start: float,
    first: Landscape[FStatistic],
    peaks: list[Peak],
    rival: float = -np.inf,
    effort: int = 1,
) -> tuple[Landscape, list[Peak]]:
    """From peaks of (2,2), or of all harmonics. It gives up far below a clean `rival` F."""
    best = peaks[0].point
    for attempt in range(_RECENTRINGS):
        landscape = harmonic_landscape(model, start, first, best)
        found = [landscape.climb(best)] if len(best) > 7 else []
        # A climb goes on while it could come within reach of this.
        known = max([rival + reach(rival) - FAR_BEHIND, *(peak.value for peak in found)])
        climbs = effort * _CLIMBS if len(best) > 7 else _FIRST_CLIMBS
        found += _from_every_sky(landscape, first, peaks, best, climbs, known)
        if effort > 1 and attempt == 0:
            found += _across_jumps(landscape, distinct(found)[0])
            found += _from_anywhere(landscape, distinct(found)[0])
        settled = len(best) > 7 and max(p.value for p in found) < found[0].value + 1
        best, top = (found := distinct(found))[0]
        if top < rival - FAR_BEHIND:
            break
        if settled:
            found = distinct(found + _in_other_sky_modes(landscape, found[0]))
            if found[0].value < top + 1:
                break
            best = found[0].point
    return landscape, found


def over_all_shapes(
    model: SignalModel,
    start: float,
    about: Callable[[Array], Landscape[FStatistic]],
    landscape: Landscape,
    peaks: list[Peak],
    effort: int = 1,
) -> tuple[Landscape, list[Peak]]:
    """These peaks, or higher ones that a bank with all harmonics leads to.

    `about` gives the (2,2) landscape about a point.
    """
    top, spectrum, box = peaks[0], landscape.statistic.spectrum, landscape.box
    lowest = MERGER_BAND[0] / (from_smooth(top.point[:4])[:2].sum() * SOLAR_MASS)
    band, alone = spectrum.above(lowest), SignalModel(dominant(model.waveform), model.detector)

    def on(part: Spectrum, centre: Array) -> Landscape:
        return Landscape(HarmonicStatistic(model, part, centre, start), box)

    to_beat, rivals = float(on(band, top.point).heights(top.point[None])[0]), []
    bank = merger_peaks(model, spectrum, top.point, effort * _BANK_PEAKS)
    for point, value in bank:
        if value < _BANK_SHARE * max(bank[0].value, to_beat) - _NEAR or are_alike(point, top.point):
            continue
        first = Landscape(FStatistic(alone, band, point), box[:, :7])
        found = distinct(_from_every_sky(on(band, point), first, [], point, 2, to_beat))[0]
        if found.value > to_beat + (1 if are_alike(found.point, top.point) else -_NEAR):
            rivals.append(found)
    for point, _ in distinct(rivals):
        whole = (first := about(point)).statistic.spectrum
        for edge in lowest / 1.6 ** np.arange(
            1, 1 + np.log(lowest / whole.frequencies[0]) / np.log(1.6)
        ):
            point = on(whole.above(edge), point).climb(point, 0.3).point
        first = about(point)
        found = on(first.statistic.spectrum, point).climb(point)
        # Heights are compared on one spectrum, that of the lighter and so longer signal.
        longer = spectrum if top.point[0] < found.point[0] else first.statistic.spectrum
        mine, theirs = (on(longer, p).heights(p[None])[0] for p in (found.point, top.point))
        if mine > theirs + 1:
            landscape, better = with_harmonics(model, start, first, [found])
            others = [Peak(p, better[0].value + v - top.value + theirs - mine) for p, v in peaks]
            peaks = distinct(better + others)
            top, spectrum = peaks[0], first.statistic.spectrum
        else:
            peaks = distinct([*peaks, Peak(found.point, top.value + min(mine - theirs, 0) - 1e-6)])
    return _with_twins(model, start, landscape, peaks)


def _with_twins(
    model: SignalModel, start: float, landscape: Landscape, peaks: list[Peak]
) -> tuple[Landscape, list[Peak]]:
    """Peaks at nearby mass ratios. IMRPhenomXHM's (2,1) is alike on both sides of its zero."""
    top, twins = peaks[0].value, distinct(_across_jumps(landscape, peaks[0]))
    if (best := twins[0]).value > top + 1:
        alone = SignalModel(dominant(model.waveform), model.detector)
        first = FStatistic(alone, landscape.statistic.spectrum, best.point[:7])
        landscape, better = with_harmonics(
            model, start, Landscape(first, landscape.box[:, :7]), [best]
        )
        return landscape, distinct(better + peaks)
    near = [Peak(point, min(value, top - 1e-6)) for point, value in twins if value > top - _NEAR]
    return landscape, distinct(peaks + near)


def retimed(waveform: Waveform, statistic: FStatistic, points: Array) -> Array:
    """Points near the centre of another family's statistic, on this family's clock."""
    f, centre = statistic.frequencies, points[0]
    phases = chirps(waveform, from_smooth(centre[None, :4]), f).phase[0] - statistic.chirp[1]
    return points - best_shift(phases, f, statistic.density(centre)).delay * (np.arange(7) == 4)


def in_family(
    waveform: Waveform, earlier: Landscape[FStatistic], points: Array
) -> tuple[Landscape[FStatistic], list[Peak]]:
    """The peaks of a family's (2,2). `points` are those of `earlier`, which is another family's."""
    statistic = earlier.statistic
    model = SignalModel(dominant(waveform), statistic.model.detector)
    return climb_again(model, earlier.box, statistic.spectrum, retimed(waveform, statistic, points))
