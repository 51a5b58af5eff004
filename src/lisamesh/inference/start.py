"""A first population, from the peaks of the F-statistic."""

import numpy as np

from ..arrays import Array
from ..detection.peaks import Landscape, Peak
from ..errors import InputError
from ..likelihood.fstatistic import FStatistic, point_of
from ..physics.parameters import Source
from ..sampling.diagnostics import resample
from .coordinates import Coordinates

_SEEDS = 256
_RIDGE_POINTS = 16
_DEPTH = 10.0  # how far below its peak a seed may be, in tempered ln L


def starting_points(
    landscape: Landscape,
    peaks: list[Peak],
    coordinates: Coordinates,
    beta: float,
    rng: np.random.Generator,
) -> Array:
    """Points inside the prior, spread about each peak roughly as prior × likelihood^beta is."""
    statistic, box = landscape.statistic, landscape.box
    tops, values = (np.array(part) for part in zip(*peaks, strict=True))
    shares = np.maximum(beta * (values - values[0]), -2)
    # Random walks are slow to spread along a bent ridge, so an optimiser goes ahead of them.
    ridge = [
        landscape.along_ridge(tops[peak], 3 / beta, rng)
        for peak in resample(shares, _RIDGE_POINTS, rng)
    ]
    anchors = np.vstack([np.clip(tops, *box), ridge])
    heights = landscape.heights(anchors)
    drops = beta * (heights.max() - heights)
    which = resample(-np.where(drops < _DEPTH, np.minimum(drops, 1.5), np.inf), _SEEDS, rng)
    offsets = np.empty((_SEEDS, tops.shape[1]))
    for index in np.unique(which):
        draws = rng.standard_normal((np.sum(which == index), tops.shape[1]))
        offsets[which == index] = draws @ landscape.axes(anchors[index])
    offsets /= np.sqrt(beta)
    offsets[0] = 0  # the first seed is the peak itself
    # A Fisher matrix knows nothing of bends in a ridge, so offsets that leave it are drawn in.
    points, pending = anchors[which], np.arange(_SEEDS)
    for _ in range(10):
        points[pending] = trial = np.clip(anchors[which[pending]] + offsets[pending], *box)
        drop = heights[which[pending]] - landscape.heights(trial)
        pending = pending[beta * drop > _DEPTH]
        offsets[pending] *= 0.4
        if not len(pending):
            break

    source, turn = Source(*statistic.sources(points).T), np.zeros(_SEEDS)
    if isinstance(statistic, FStatistic):
        # The best amplitudes depend on the rest, which the prior may move.
        source = Source(*coordinates.to_sources(coordinates.into_prior(source.batch, rng))[0].T)
        source = Source(*statistic.sources(point_of(source, coordinates.orbit)).T)
        turn = rng.integers(4, size=_SEEDS) * np.pi / 2
    jitter = rng.normal(0, 0.3 / max(peaks[0].snr, 10), (4, _SEEDS))
    source = source._replace(
        luminosity_distance=source.luminosity_distance * np.exp(jitter[0]),
        iota=np.arccos(np.cos(source.iota + jitter[1])),
        psi=source.psi + turn + jitter[2],
        phase=source.phase + turn + jitter[3],
    )
    allowed = coordinates.into_prior(source.batch, rng)
    allowed = allowed[np.isfinite(coordinates.to_sources(allowed)[1])]
    if len(allowed) < _SEEDS / 8:
        raise InputError("The priors leave no room near the source. Widen them.")
    return allowed
