"""A bank of (2,2) templates over masses and spins, for mergers in the data and after their end.

The range is cut into cells of chirp mass. In each, a waveform's amplitude and its phase, less the
best shift of time and phase, are coordinates in which the mismatch metric is Euclidean. Random
waveforms are covered by balls in those coordinates, and each ball's mean is a template.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr

from ..arrays import Array
from ..data.covariance import Weighting
from ..errors import InputError
from ..physics.constants import DAY, SOLAR_MASS
from ..physics.parameters import chirp_mass, to_smooth
from ..physics.shifts import best_shift
from ..physics.waveforms import Waveform, frequency_at, time_to_merger
from .shapes import SMALLEST_RATIO, Draws, shapes_of

# Of the whole filter against whole signals, for 99% of those in the data and of the late ones
MINIMAL_MATCH, LATE_MINIMAL_MATCH = 0.7, 0.5
LONGEST_STRETCH = 45 * DAY  # of a late merger's template; LISA turns too much in more
_CELL_RATIO, _LIGHT = 2.0, 6e4  # in chirp mass
_WINDOW_RATIO = 1.35  # in a late merger's frequency when the data end
_NODES = 32
_TAPER = 0.1  # half its width in ln f
_GROUP_SIZE, _LATE_GROUP_SIZE = 160, 320
_FIRST_DRAWS, _DRAWS_PER_TEMPLATE = 300, 10


class _Fineness(NamedTuple):
    lost_below: float  # share of the SNR² that is left out of the band
    lost_above: float
    radius: float  # r.m.s. phase error [rad] at a ball's edge
    samples: float  # in time, for each inverse r.m.s. bandwidth


# Long chirps need many templates, most of all for their first cycles, so they are placed coarsely.
_FINENESS = {  # by the number of cycles
    3: _Fineness(0.01, 0.01, 0.35, 12),
    300: _Fineness(0.08, 0.04, 0.80, 8),
    1500: _Fineness(0.13, 0.05, 1.05, 7.5),
    4000: _Fineness(0.28, 0.04, 1.25, 7.5),
}


@dataclass(frozen=True)
class Group:
    """Templates with nearly the same phase. Their time is when their mean frequency arrives."""

    frequencies: Array
    amplitudes: Array  # shape (templates, frequencies), of the strain
    phases: Array
    points: Array  # of the nearest real waveform, in the coordinates of `to_smooth`
    leads: Array  # seconds from a template's time to that waveform's merger
    late: tuple[float, float] | None  # the times after the data's end at which it is wanted
    sample_rate: float  # Hz, that its SNR series needs

    @property
    def chirp_mass(self) -> float:
        return float(np.exp(self.points[:, 0].mean()))


def arrivals(frequencies: Array, phases: Array) -> Array:
    """The time [s] at which each frequency arrives."""
    return np.gradient(phases, frequencies, axis=-1, edge_order=2) / (-2 * np.pi)


def _shares(values: Array) -> Array:
    return values / (values.sum(axis=-1, keepdims=True) + 1e-300)


class _Cell:
    """A range of chirp mass, and for late mergers a `window` of frequencies at the data's end."""

    def __init__(
        self, placer: "_Placer", chirps: tuple[float, float], window: tuple[float, float] | None
    ) -> None:
        self.placer, self.chirps, self.window = placer, chirps, window

    def _draw(self, count: int) -> Draws:
        shapes, rng, (lightest, heaviest) = self.placer.shapes, self.placer.rng, self.placer.masses
        which, masses = shapes.draw(self.chirps, count, rng)
        # A margin keeps the range's own edge well covered.
        inside = (masses > 0.97 * lightest) & (masses < 1.03 * heaviest)
        return Draws(which[inside], masses[inside])

    def _density(self, draws: Draws, f: Array, sensitivity: Array) -> Array:
        """Each frequency's share of the SNR² that is in the data, averaged over the draws."""
        power = (self.placer.shapes(draws, f)[0] * sensitivity) ** 2
        if self.window:
            chirp = self.placer.shapes.chirp_masses(draws)[:, None]
            last = np.geomspace(*self.window, len(power))[:, None]
            before = time_to_merger(f, chirp) - time_to_merger(last, chirp)
            blur = 0.2 / f + np.abs(np.gradient(before, axis=1)) / 2
            power *= ndtr(before / blur) * ndtr((LONGEST_STRETCH - before) / blur)
        return _shares(_shares(power).sum(axis=0))

    def _band(self, draws: Draws) -> tuple[Array, _Fineness]:
        low, high = 0.7 * self.placer.weighting.low, self.placer.weighting.high
        if self.window:
            low, high = max(low, self.window[0] / 4), min(high, 1.5 * self.window[1])
        f = np.geomspace(low, high, 3 * _NODES)
        total = np.cumsum(self._density(draws, f, self.placer.sensitivity(f)))
        early = np.interp(0.1, total, f)
        cycles = 1.6 * early * time_to_merger(early, self.chirps[0])
        ladder, settings = np.log(list(_FINENESS)), np.transpose(list(_FINENESS.values()))
        fineness = _Fineness(*(np.interp(np.log(cycles), ladder, row) for row in settings))
        low, high = np.interp([fineness.lost_below, 1 - fineness.lost_above], total, f)
        return np.geomspace(low / np.exp(_TAPER), high * np.exp(_TAPER), _NODES), fineness

    def groups(self) -> list[Group]:
        asked = _FIRST_DRAWS
        while len((draws := self._draw(asked)).shapes) < _FIRST_DRAWS / 2:
            if (asked := 4 * asked) > 100 * _FIRST_DRAWS:
                return []
        sample = Draws(*(part[:60] for part in draws))
        f, fineness = self._band(sample)
        sensitivity = self.placer.sensitivity(f)
        taper = np.sin(np.pi / 4 * np.minimum(np.log(f / f[0]) / _TAPER, 2)) ** 2
        taper = taper * taper[::-1]
        density = self._density(sample, f, sensitivity * taper)
        bandwidth = np.sqrt(density @ (f - density @ f) ** 2)
        while True:
            amplitude, phase = self.placer.shapes(draws, f)
            amplitude *= taper * sensitivity
            amplitude /= np.sqrt(np.einsum("df,df->d", amplitude, amplitude))[:, None] + 1e-300
            delays, _, phase = best_shift(phase, f, density)
            # The amplitude of a late merger is only an inspiral's, and the data's end cuts it.
            parts = [phase * np.sqrt(density)] + ([] if self.window else [amplitude])
            order, starts, nearest = _cover(np.hstack(parts), fineness.radius)
            shortfall = _DRAWS_PER_TEMPLATE * len(starts) / len(order)
            if shortfall <= 1:
                break
            asked = int(asked * (1 + shortfall**2 / 3 + shortfall / 2))
            draws = self._draw(asked)

        counts = np.diff(starts, append=len(order))[:, None]
        amplitudes, phases = (
            np.add.reduceat(p[order], starts) / counts for p in (amplitude, phase)
        )
        points = to_smooth(self.placer.shapes.intrinsic(Draws(*(part[nearest] for part in draws))))
        leads, groups = -delays[nearest], []
        rate = max(fineness.samples * bandwidth, f[-1] - f[0])
        most = _LATE_GROUP_SIZE if self.window else _GROUP_SIZE
        for rows in np.array_split(np.arange(len(starts)), -(-len(starts) // most)):
            late = self.window and self._times(f, phases[rows], leads[rows])
            strain = amplitudes[rows] / sensitivity
            groups.append(Group(f, strain, phases[rows], points[rows], leads[rows], late, rate))
        return groups

    def _times(self, f: Array, phases: Array, leads: Array) -> tuple[float, float]:
        """The templates' times, after the data's end, that put that end inside the window."""
        low, high = np.transpose(
            [np.interp(self.window or (), f, row) for row in arrivals(f, phases)]
        )
        margin = 0.3 / f.mean()
        last = min(-low.min(), 1.03 * self.placer.latest - leads.min())
        return -high.max() - margin, max(last, -high.max()) + margin


def _cover(coordinates: Array, radius: float) -> tuple[Array, Array, Array]:
    """An order of the rows, where each ball starts in it, and the row nearest each ball's mean."""
    coordinates = coordinates - coordinates.mean(axis=0)
    leading = coordinates @ np.linalg.eigh(coordinates[:2000].T @ coordinates[:2000])[1][:, :-7:-1]
    tree, bare, centres = KDTree(leading, balanced_tree=False), np.ones(len(leading), bool), []
    for first in range(0, len(bare), 256):
        for row in first + np.flatnonzero(bare[first : first + 256]):
            if bare[row]:
                centres.append(leading[row])
                bare[tree.query_ball_point(leading[row], radius)] = False
    # In order along the longest axis, so that neighbours can share a group.
    labels = KDTree(sorted(centres, key=lambda centre: centre[0])).query(leading)[1]
    order = np.argsort(labels, kind="stable")
    starts, labels, counts = np.unique(labels[order], True, True, True)[1:]
    means = np.add.reduceat(leading[order], starts) / counts[:, None]
    distances = np.sum((leading[order] - means[labels]) ** 2, axis=1)
    return order, starts, order[np.lexsort((distances, labels))[starts]]


class _Placer:
    def __init__(
        self, waveform: Waveform, weighting: Weighting, masses: tuple[float, float], latest: float
    ) -> None:
        self.weighting, self.masses, self.latest = weighting, masses, latest
        self.shapes = shapes_of(waveform, min(masses[0], 1e5))
        self.rng = np.random.default_rng(0)

    def sensitivity(self, f: Array) -> Array:
        """SNR per root ln f for a strain of one, averaged over the sky, in any unit."""
        return np.abs(mean_response(self.weighting, f)) * np.sqrt(self.weighting(f)[0] * f)


def mean_response(weighting: Weighting, frequencies: Array) -> Array:
    """What a template takes of the response: the links' common factor, falling above 1 / (2πL)."""
    detector = weighting.detector
    x = 2 * np.pi * frequencies * detector.orbit.light_time
    return detector.common_factor(frequencies) / np.hypot(1, 0.8 * x)


@lru_cache(maxsize=4)
def place_templates(
    waveform: Waveform, weighting: Weighting, masses: tuple[float, float], latest: float
) -> tuple[Group, ...]:
    """For a range of total mass, and mergers up to `latest` seconds after the data end."""
    # Above this mass, even the ringdown is below the band.
    heaviest = min(masses[1], 0.1 / (weighting.low * SOLAR_MASS))
    if heaviest < masses[0]:
        raise InputError(
            f"No merger of {masses[0]:g} to {masses[1]:g} solar masses is in the band. "
            "Widen [band] or [search]."
        )
    placer = _Placer(waveform, weighting, (masses[0], heaviest), latest)
    ends = masses[0] * chirp_mass(1, SMALLEST_RATIO) / 1.1, heaviest * chirp_mass(0.5, 0.5)
    edges = np.geomspace(*ends, int(np.log(ends[1] / ends[0]) / np.log(_CELL_RATIO)) + 2)
    bank = []
    for chirps in pairwise(edges):
        # Light cells are halved, because their cost and their best band change quickly with mass.
        parts = np.geomspace(*chirps, 3 if chirps[0] < _LIGHT else 2)
        whole = [g for part in pairwise(parts) for g in _Cell(placer, part, None).groups()]
        if not whole:
            continue
        bank += whole
        # Above their mean frequency, most of the SNR is in the data, and whole templates serve.
        f = whole[0].frequencies
        top = float(_shares(np.sum((whole[0].amplitudes * placer.sensitivity(f)) ** 2, 0)) @ f)
        while latest and top > max(1.2 * weighting.low, frequency_at(latest, chirps[1])):
            lightest = max(chirps[0], (time_to_merger(top, 1.0) / latest) ** 0.6)
            bank += _Cell(placer, (lightest, chirps[1]), (top / _WINDOW_RATIO, top)).groups()
            top /= _WINDOW_RATIO
    return tuple(bank)
