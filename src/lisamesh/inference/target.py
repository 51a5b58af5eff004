"""The posterior of one merger, as the sampler sees it."""

from collections.abc import Sequence
from typing import Generic, Protocol, TypeVar

import numpy as np

from ..arrays import Array
from ..likelihood.alignment import Alignment
from ..likelihood.meshfree import MeshfreeLikelihood
from ..physics.frames import Orientation, sky_mode_image
from ..sampling.target import Chart, Population
from .charts import AmplitudeChart, FaceOnChart, FoldedChart, InclinationChart
from .coordinates import IOTA, LATITUDE, LONGITUDE, PERIODS, PHASE, PSI, Coordinates


class _Attempting(Protocol):
    def attempt(self, sources: Array) -> tuple[Array, Array]: ...


_Likelihood = TypeVar("_Likelihood", bound=_Attempting)


class MergerTarget(Generic[_Likelihood]):
    def __init__(
        self, coordinates: Coordinates, likelihood: _Likelihood, alignment: Alignment
    ) -> None:
        self.coordinates, self.likelihood, self.alignment = coordinates, likelihood, alignment
        kinds = [
            InclinationChart,
            *(k for k in (AmplitudeChart, FoldedChart, FaceOnChart) if k.fits(coordinates)),
        ]
        self.charts: Sequence[Chart] = [kind(coordinates, alignment) for kind in kinds]

    def evaluate(self, points: Array) -> Population:
        with np.errstate(all="ignore"):
            sources, log_prior = self.coordinates.to_sources(points)
        allowed, log_likelihood = np.isfinite(log_prior), np.full(len(points), -np.inf)
        log_likelihood[allowed] = self.likelihood.attempt(sources[allowed])[0]
        return Population(points, log_prior, log_likelihood)

    def mirror(self, points: Array, rng: np.random.Generator) -> Array:
        """Another sky mode, and another of the four (psi, phase) that look alike in (2,2)."""
        coordinates, count = self.coordinates, len(points)
        full = coordinates.expand(points)
        if coordinates.in_lisa_frame:
            reflection, turns = np.ones(count), np.zeros(count, int)
            if coordinates.are_free(LATITUDE, IOTA, PSI):
                reflection = rng.choice([1.0, -1.0], count)
            if coordinates.are_free(LONGITUDE, PSI) or coordinates.are_free(LONGITUDE, PHASE):
                turns = rng.integers(4, size=count) * rng.integers(2, size=count)
            # The image of sin(latitude) is that of the latitude, and cos ι changes sign with it.
            angles = Orientation(*full.T[[LONGITUDE, LATITUDE, PSI]])
            full.T[[LONGITUDE, LATITUDE, PSI]] = sky_mode_image(angles, 0.0, reflection, turns)[0]
            full[:, IOTA] *= reflection
            if not coordinates.are_free(PSI):  # the phase takes its turn instead
                full[:, PHASE] -= turns * np.pi / 2
        if coordinates.are_free(PHASE):
            turn = rng.integers(4, size=count) * (np.pi / 2 if coordinates.are_free(PSI) else np.pi)
            turn *= rng.integers(2, size=count)  # higher harmonics tell the four apart
            full[:, PSI] += turn
            full[:, PHASE] += turn
        return coordinates.wrapped(full)[:, coordinates.free]

    def modes(self, points: Array) -> Array:
        """The octant of the sky."""
        full = self.coordinates.expand(points)
        return (full[:, LONGITUDE] // (np.pi / 2)).astype(int) % 4 + 4 * (full[:, LATITUDE] < 0)

    def observables(self, points: Array) -> Array:
        """Each coordinate, and the same folded over the sky modes."""
        rows = []
        for axis, values in zip(self.coordinates.free, points.T, strict=True):
            if axis in PERIODS:
                once = np.exp(1j * (2 * np.pi / PERIODS[axis] * values).astype(np.float32))
                rows += [part for z in (once, once**2, once**4) for part in (z.real, z.imag)]
            else:
                rows += [values, np.abs(values)] if axis in (LATITUDE, IOTA) else [values]
        return np.array(rows).T


def meshfree_target(
    coordinates: Coordinates, likelihood: MeshfreeLikelihood
) -> MergerTarget[MeshfreeLikelihood]:
    return MergerTarget(coordinates, likelihood, Alignment(likelihood))
