"""Checks of a posterior that follows the banded likelihood."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import CheckError
from ..likelihood.banded import BandedLikelihood
from ..likelihood.meshfree import MeshfreeLikelihood
from .checks import EDGE, ERROR_LIMIT
from .coordinates import TIME
from .target import MergerTarget

_DIRECT_SAMPLES, _SPARSE_SAMPLES = 30, 500
_INFLATION = 1.1


class BandedChecks(NamedTuple):
    """In ln L, over posterior samples."""

    interpolation_error: float  # the largest difference from the direct sum of the same model
    offset: float  # the mean of its difference from the true likelihood
    scatter: float  # the standard deviation of that
    error: float  # and the largest


def check_banded(
    target: MergerTarget,
    banded: BandedLikelihood,
    meshfree: MeshfreeLikelihood,
    points: Array,
    rng: np.random.Generator,
) -> BandedChecks:
    """The model's own error is only measured. A fault in its interpolation is a CheckError."""
    sources = target.coordinates.to_sources(points)[0]
    if np.mean(meshfree.radius(sources) > EDGE) > 1e-3:
        raise CheckError("The banded posterior is far from the true one. Raise banded.bands.")
    stretch = (_INFLATION - 1) * (target.coordinates.free <= TIME)
    wider = target.evaluate(points + stretch * (points - points.mean(axis=0)))
    if np.mean(np.isfinite(wider.log_prior) & np.isinf(wider.log_likelihood)) > 1e-3:
        raise CheckError(
            "The posterior reaches the edge of the banded likelihood. Raise banded.time_window "
            "and banded.chirp_times, or lower banded.match."
        )
    chosen = sources[rng.choice(len(sources), _SPARSE_SAMPLES)]
    values = banded.evaluate(chosen)
    errors = values - meshfree.fallback.evaluate(chosen)
    # A fault would show first where the model and the truth differ most.
    rows = np.append(np.argsort(errors)[[0, 1, 2, -3, -2, -1]], np.arange(_DIRECT_SAMPLES - 6))
    interpolation = float(np.abs(values[rows] - banded.direct_sum.evaluate(chosen[rows])).max())
    if interpolation > ERROR_LIMIT:
        raise CheckError(
            f"The banded likelihood's interpolation errs by {interpolation:.2g} in ln L. Raise "
            "banded.nodes, banded.rank or banded.patches, or use the default likelihood."
        )
    return BandedChecks(interpolation, *map(float, (errors.mean(), errors.std(), max(abs(errors)))))
