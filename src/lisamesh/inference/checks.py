"""Compare the meshfree likelihood with the slower ones, on posterior samples."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..likelihood.meshfree import MeshfreeLikelihood
from .reweighting import realigned
from .target import MergerTarget

ERROR_LIMIT = 0.05  # in ln L
LARGEST_ERROR = 0.2  # where no build reaches that; the source then has a warning
_SPARSE_SAMPLES, _EXACT_SAMPLES = 500, 5
_MORE_FOR_HARMONICS = 12  # at random; their errors are harder to foresee
EDGE = 0.9  # of the region's radius


class Checks(NamedTuple):
    interpolation: float  # the largest difference between meshfree and sparse ln L
    quadrature: float  # and between sparse and exact
    at_edge: bool  # the posterior reaches the edge of the interpolant's region
    unresolved: bool  # the kernel itself doubts some samples

    @property
    def error(self) -> float:
        return self.interpolation + self.quadrature


def at_edge(likelihood: MeshfreeLikelihood, sources: Array) -> bool:
    return bool(np.mean(likelihood.radius(sources) > EDGE) > 1e-4)


def check(target: MergerTarget, points: Array, rng: np.random.Generator) -> Checks:
    """Against sparse on random samples, and against exact on a few that should be hard for it."""
    likelihood, sources = target.likelihood, target.coordinates.to_sources(points)[0]
    rows, compression = rng.choice(len(sources), _SPARSE_SAMPLES), likelihood.compression
    chosen = sources[rows]
    sparse = likelihood.fallback.attempt(chosen)[0]
    interpolation = float(np.abs(likelihood.attempt(chosen)[0] - sparse).max())
    if interpolation > ERROR_LIMIT:  # it is where reweighting will move them that sparse must hold
        chosen = target.coordinates.to_sources(realigned(target, points[rows]))[0]
        sparse = likelihood.fallback.attempt(chosen)[0]
    worst = np.argsort(-compression.representation_errors(chosen[:60]))[: _EXACT_SAMPLES - 1]
    more = np.arange(_MORE_FOR_HARMONICS * (len(compression.power) > 1))
    hardest = np.r_[worst, np.argmin(sparse), len(chosen) - 1 - more]
    return Checks(
        interpolation,
        float(np.abs(sparse[hardest] - compression.exact.evaluate(chosen[hardest])).max()),
        at_edge(likelihood, sources),
        bool(np.mean(~likelihood.attempt(sources[:: len(sources) // 8000 + 1])[1]) > 1e-3),
    )
