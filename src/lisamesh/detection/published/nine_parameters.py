"""Stage 3: annealed chains over all nine parameters, with the distance solved for at each step.

A point is (ln chirp mass, ln mass ratio, ι, psi, phase, longitude, latitude, coalescence time),
in the barycentric frame.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...likelihood.fstatistic import FStatistic
from ...physics.parameters import Source, from_smooth
from ...sampling.moves import EigenJump, Move, UniformJump, metropolis
from ...sampling.target import Population
from ..least_squares import jacobian

_BOX = np.array(
    [
        [np.log(1e3), np.log(0.02), 0, -np.inf, -np.inf, -np.inf, -np.pi / 2, -np.inf],
        [np.log(5e8), 0, np.pi, np.inf, np.inf, np.inf, np.pi / 2, np.inf],
    ]
)
_STEPS = np.array([1e-7, 1e-6, *[1e-5] * 5, 1e-3])
_WIDEST = np.array([0.01, 0.1, *[0.5] * 5, 500])  # of a jump along the Fisher matrix's axes
_BOLD = np.array([0, 0, np.pi / 2, np.pi / 2, np.pi / 2, np.pi, np.pi / 2, 0])
_TIMID = np.array([1e-5, 1e-4, *[0.02] * 5, 5])
_STEPS_PER_FISHER_MATRIX = 100
_FINAL_SHARE = 0.2  # of a run, at unit temperature


@dataclass
class Surface:
    statistic: FStatistic

    @staticmethod
    def _at_one_megaparsec(points: Array) -> Source:
        intrinsic = from_smooth(np.pad(points[:, :2], ((0, 0), (0, 2))))
        return Source(*np.column_stack([intrinsic, np.ones(len(points)), points[:, 2:]]).T)

    def _residuals(self, points: Array) -> Array:
        return self.statistic.at_best_distance(self._at_one_megaparsec(points))[1]

    def source_at(self, point: Array) -> Source:
        source = self._at_one_megaparsec(point[None])
        source = source._replace(
            luminosity_distance=self.statistic.at_best_distance(source)[0],
            psi=source.psi % np.pi,
            phase=source.phase % (2 * np.pi),
            ecliptic_longitude=source.ecliptic_longitude % (2 * np.pi),
        )
        return Source(*source.batch[0].tolist())

    def evaluate(self, points: Array) -> Population:
        inside = np.all((points >= _BOX[0]) & (points <= _BOX[1]), axis=1)
        heights = self.statistic.value(self._residuals(np.clip(points, *_BOX)))
        return Population(points, np.where(inside, 0, -np.inf), heights)

    def axes(self, point: Array, temperature: float) -> Array:
        slopes = jacobian(self._residuals, point, _STEPS, _BOX) * _WIDEST[:, None]
        vectors, roots, _ = np.linalg.svd(slopes, full_matrices=False)
        return vectors.T * _WIDEST / np.sqrt(roots**2 / temperature + 1)[:, None]


def scattered_starts(point: Array, count: int, rng: np.random.Generator) -> Array:
    """These masses and this time, with random angles."""
    iota, latitude = np.arccos(rng.uniform(-1, 1, (2, count)))
    angles = iota, *rng.uniform(0, 2 * np.pi, (3, count)), np.pi / 2 - latitude
    return np.column_stack(np.broadcast_arrays(*point[:2], *angles, point[4]))


def anneal(
    surface: Surface, starts: Array, hottest: float, steps: int, rng: np.random.Generator
) -> Population:
    """The best point that each chain visits."""
    chains = best = surface.evaluate(starts)
    cooled = np.minimum(np.linspace(0, 1 / (1 - _FINAL_SHARE), steps), 1)
    for step, temperature in enumerate(hottest ** (1 - cooled)):
        if step % _STEPS_PER_FISHER_MATRIX == 0:
            fisher = EigenJump(np.array([surface.axes(p, temperature) for p in chains.points]))
            moves: list[Move] = [fisher, UniformJump(_BOLD), fisher, UniformJump(_TIMID), fisher]
        chains = metropolis(surface, chains, moves[step % len(moves)], 1 / temperature, rng)
        best = best.bettered_by(chains)
    return best
