"""What the sampler needs to know about a distribution."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array


class Population(NamedTuple):
    points: Array  # shape (walkers, dimensions)
    log_prior: Array
    log_likelihood: Array

    def take(self, rows: Array | slice) -> "Population":
        return Population(*(part[rows] for part in self))

    def bettered_by(self, other: "Population") -> "Population":
        """For each walker, whichever has the higher likelihood."""
        count, higher = len(self.points), other.log_likelihood > self.log_likelihood
        return Population.join([self, other]).take(np.arange(count) + count * higher)

    @classmethod
    def join(cls, populations: Sequence["Population"]) -> "Population":
        return cls(*(np.concatenate(parts) for parts in zip(*populations, strict=True)))


class Chart(Protocol):
    """Coordinates y in which the distribution may look simpler.

    A chart may cover the space `sheets` times. y has one more column than the points: the sheet.
    Both directions also return ln |dy/dx|.
    """

    periods: Array  # of each coordinate, which then lies in [0, period); 0 if it has none
    sheets: int
    blocks: Sequence[Array]  # groups of coordinates that are worth moving on their own
    curved: Array  # coordinates that may lie on a bent sheet, the least constrained first

    def forward(self, points: Array) -> tuple[Array, Array]: ...

    def inverse(self, y: Array) -> tuple[Array, Array]: ...


class Density(Protocol):
    def evaluate(self, points: Array) -> Population:
        """Normalised log prior and log likelihood; -inf outside the support."""


class Symmetric(Density, Protocol):
    def mirror(self, points: Array, rng: np.random.Generator) -> Array:
        """Random images under a volume-preserving group of near symmetries."""


class Target(Symmetric, Protocol):
    # Every sweep moves each block of the first chart: the first by a random walk, to let it spread.
    charts: Sequence[Chart]

    def modes(self, points: Array) -> Array:
        """For each walker, a small whole number that names its mode."""

    def observables(self, points: Array) -> Array:
        """Shape (walkers, n): the functions whose means must converge."""
