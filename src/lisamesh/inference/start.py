"""A first population, from the peaks of the F-statistic."""

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..physics.frames import all_columns
from ..physics.parameters import Source, to_smooth
from ..sampling.diagnostics import resample
from ..search.refine import Candidate
from .coordinates import Coordinates

_SEEDS = 256
_DEPTH = 12.0  # how far below its peak a seed may be, in tempered ln L


def starting_points(
    candidate: Candidate, coordinates: Coordinates, beta: float, rng: np.random.Generator
) -> Array:
    """Points inside the prior, spread about each peak roughly as prior × likelihood^beta is."""
    statistic, box = candidate.statistic, candidate.box
    which = resample(np.maximum(beta * (candidate.values - candidate.values[0]), -2), _SEEDS, rng)
    offsets = np.empty((_SEEDS, 7))
    for index, peak in enumerate(candidate.peaks):
        offsets[which == index] = candidate.scatter(peak, np.sum(which == index), rng) / np.sqrt(beta)
    # A Fisher matrix knows nothing of bends in a ridge, so offsets that leave it are drawn in.
    points, pending = candidate.peaks[which], np.arange(_SEEDS)
    for _ in range(10):
        trial = candidate.peaks[which[pending]] + offsets[pending]
        valid = np.all((trial >= box[0]) & (trial <= box[1]), axis=1)
        points[pending] = trial = np.clip(trial, *box)
        drop = candidate.values[which[pending]] - statistic.value(statistic.residuals(trial))
        pending = pending[(beta * drop > _DEPTH) | ~valid]
        offsets[pending] *= 0.4
        if not len(pending):
            break

    # The best amplitudes depend on the rest, which the prior may move.
    allowed = coordinates.into_prior(statistic.sources(points), rng)
    source = Source(*coordinates.to_sources(allowed)[0].T)
    columns = all_columns(source, coordinates.orbit)
    sky = [columns[name] for name in ("lisa_time", "lisa_longitude", "lisa_latitude")]
    source = Source(*statistic.sources(np.column_stack([to_smooth(source.intrinsic), *sky])).T)
    jitter = rng.normal(0, 0.3 / max(candidate.snr, 10), (4, _SEEDS))
    turn = rng.integers(4, size=_SEEDS) * np.pi / 2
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
