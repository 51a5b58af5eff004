"""Compare the meshfree likelihood with the slower ones, on posterior samples."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..likelihood.meshfree import MeshfreeLikelihood

ERROR_LIMIT = 0.05  # in ln L, once a constant is removed
_SPARSE_SAMPLES, _EXACT_SAMPLES = 200, 5


class Errors(NamedTuple):
    """The largest differences in ln L."""

    interpolation: float  # meshfree against sparse
    quadrature: float  # sparse against exact

    @property
    def total(self) -> float:
        return self.interpolation + self.quadrature


def measure_errors(
    likelihood: MeshfreeLikelihood, sources: Array, rng: np.random.Generator
) -> Errors:
    """On 200 random samples, and on the five of them that the frequencies should hold worst."""
    chosen = sources[rng.choice(len(sources), _SPARSE_SAMPLES)]
    compression = likelihood.compression
    sparse = likelihood.fallback.attempt(chosen)[0]
    interpolation = likelihood.attempt(chosen)[0] - sparse
    worst = np.argsort(-compression.representation_errors(chosen[:60]))[: _EXACT_SAMPLES - 1]
    hardest = np.append(worst, np.argmin(sparse))
    quadrature = sparse[hardest] - compression.exact.evaluate(chosen[hardest])
    # The constant is not removed from so few points: it is zero at the reference by construction.
    return Errors(
        float(np.abs(interpolation - np.median(interpolation)).max()), float(np.abs(quadrature).max())
    )
