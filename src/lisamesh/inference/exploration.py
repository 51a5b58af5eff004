"""Find where the posterior is, with a tempered population and a rough, growing interpolant."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..detection.peaks import Landscape, Peak
from ..errors import CheckError
from ..likelihood.compression import Compression
from ..likelihood.exact import ExactLikelihood
from ..likelihood.meshfree import PROBES, MeshfreeLikelihood, choose_probes
from ..meshfree.quadrature import overall
from ..physics.parameters import Source
from ..sampling.sampler import WALKERS, cool, explore
from ..sampling.target import Population
from .coordinates import Coordinates
from .reweighting import realigned
from .start import starting_points
from .target import MergerTarget, meshfree_target

Progress = Callable[[str, float], None]

TOLERANCE = 0.007  # on ‖error‖ in units of SNR; ln L errs by a few times as much
DRAFT_TOLERANCE = 0.1  # a wide posterior then needs several times fewer frequencies
_ROUGH_TOLERANCE, _ROUGH_MARGIN = 0.2, 3.0
_NARROW_FROM = 100.0  # in SNR; the first frequencies then usually serve to the end
_EXPLORERS = WALKERS // 2
_MOST_STAGES = 60
_GUIDE_SIZE = 40_000
_MANY_POINTS = 300  # frequencies × harmonics; with fewer, choosing again costs more than it saves


@dataclass
class Walkers:
    """A population's recent history, and the likelihood that it moves in."""

    target: MergerTarget[MeshfreeLikelihood]
    history: list[Population]
    rng: np.random.Generator

    @property
    def likelihood(self) -> MeshfreeLikelihood:
        return self.target.likelihood

    def sources(self, population: Population | None = None) -> Array:
        return self.target.coordinates.to_sources(
            (population or Population.join(self.history)).points
        )[0]

    def _as_meant(self, sources: Array) -> Array:
        """The sources whose true waveforms are those that the interpolant gives for these."""
        coordinates = self.target.coordinates
        return coordinates.to_sources(realigned(self.target, coordinates.from_sources(sources)))[0]

    def rebuild(
        self,
        guide: Array,
        tolerance: float,
        margin: float,
        fine: float,
        count: int = PROBES,
        afresh: bool = False,
    ) -> None:
        """Fit a new interpolant to the guide and the walkers, with new frequencies if needed.

        `tolerance` is the interpolant's, and `fine` that of the frequencies, on `count` probes.
        `afresh` says that the guide has shrunk, so that fewer frequencies may serve.
        """
        pool = Population.join(self.history)
        guide = np.vstack(
            [part[:: len(part) // _GUIDE_SIZE + 1] for part in (guide, self.sources())]
        )
        compression, probes = (
            self.likelihood.compression,
            self._as_meant(choose_probes(guide, count)),
        )
        if (
            fine < compression.tolerance
            or (afresh and compression.power.size > _MANY_POINTS)
            or abs(pool.log_likelihood.max() - compression.reference_log_likelihood) > 50
            or overall(compression.representation_errors(probes)) > max(2 * fine, tolerance)
        ):
            best = self.sources(pool.take(np.argmax(pool.log_likelihood, keepdims=True)))
            best = self._as_meant(best)[0]
            compression = Compression(compression.exact, Source(*best), probes, fine)
        likelihood = MeshfreeLikelihood(compression, guide, tolerance, margin)
        self.target = meshfree_target(self.target.coordinates, likelihood)
        moved = [self.target.evaluate(population.points) for population in self.history]
        self.history = [without_stragglers(population, 0.0, self.rng) for population in moved]


def without_stragglers(population: Population, beta: float, rng: np.random.Generator) -> Population:
    """Walkers outside the region, or hopelessly far below the others, restart from those."""
    lost = ~np.isfinite(population.log_likelihood)
    height = np.where(
        lost, -1e300, beta * np.nan_to_num(population.log_likelihood) + population.log_prior
    )
    lost |= height < np.quantile(height, 0.75, method="higher") - 25
    replacements = rng.choice(np.flatnonzero(~lost), len(lost))
    return population.take(np.where(lost, replacements, np.arange(len(lost))))


def locate(
    exact: ExactLikelihood,
    coordinates: Coordinates,
    landscape: Landscape,
    peaks: list[Peak],
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Walkers, Array]:
    """Walkers close to the posterior, and a somewhat wider cloud of sources to guide the fit."""
    progress("Exploring", 0.0)
    beta = _hottest(peaks[0].value)
    held = coordinates.exclude_amplitudes_of(landscape.source_at(peaks[0].point))
    first = coordinates.with_free_amplitudes() if held else coordinates
    seeds = starting_points(landscape, peaks, first, beta, rng)
    guide = first.to_sources(seeds)[0]
    fine = TOLERANCE if peaks[0].snr > _NARROW_FROM else DRAFT_TOLERANCE
    compression = Compression(exact, Source(*guide[0]), choose_probes(guide), fine)
    likelihood = MeshfreeLikelihood(compression, guide, _ROUGH_TOLERANCE, _ROUGH_MARGIN)
    target = meshfree_target(first, likelihood)
    walkers = Walkers(target, [target.evaluate(seeds[np.arange(_EXPLORERS) % len(seeds)])], rng)
    _spread(walkers, beta, progress)
    if held:
        walkers = _constrained(walkers, coordinates, beta)
        _spread(walkers, beta, progress)

    return walkers, _cooled(walkers, beta, progress)


def spread_again(walkers: Walkers, progress: Progress) -> Array:
    """For walkers that an edge held in. Cold chains would fill the new room too slowly to tell."""
    beta = _hottest(walkers.history[-1].log_likelihood.max())
    _spread(walkers, beta, progress)
    return _cooled(walkers, beta, progress)


def _hottest(log_likelihood: float) -> float:
    """Tempering widens the posterior, to find its far parts, but must not drown the signal."""
    return float(np.clip(50 / max(log_likelihood, 0.5), 0.25, 1))


def _cooled(walkers: Walkers, beta: float, progress: Progress) -> Array:
    """Cool the walkers, and return their sources from while they were still warm."""
    guide, rng = walkers.sources(), walkers.rng
    while True:
        progress("Cooling", beta)
        walkers.history, beta = cool(walkers.history, beta, rng)
        if beta == 1:
            return guide
        walkers.history = explore(walkers.target, walkers.history, beta, rng)
        guide = walkers.sources() if beta < 0.5 else guide


def _constrained(walkers: Walkers, coordinates: Coordinates, beta: float) -> Walkers:
    """The walkers that lose least when their amplitudes are moved into the prior.

    Holding an amplitude breaks the posterior into pieces, which the F-statistic's peaks can miss.
    """
    rng, free, points = walkers.rng, walkers.target, Population.join(walkers.history).points
    images = np.vstack([points, *(free.mirror(points, rng) for _ in range(8))])
    target = meshfree_target(coordinates, walkers.likelihood)
    moved = target.evaluate(coordinates.into_prior(free.coordinates.to_sources(images)[0], rng))
    best = moved.take(np.argsort(-moved.log_prior - beta * moved.log_likelihood)[:_EXPLORERS])
    return Walkers(target, [best], rng)


class _Snapshot(NamedTuple):
    means: Array
    widths: Array
    height: float
    top: float

    @classmethod
    def of(cls, target: MergerTarget, pool: Population, beta: float) -> "_Snapshot":
        values, heights = target.observables(pool.points), pool.log_likelihood
        values = np.clip(values, *np.quantile(values, [0.005, 0.995], axis=0))  # or a stray decides
        return cls(values.mean(axis=0), values.std(axis=0), beta * heights.mean(), heights.max())

    def moved_on_from(self, earlier: "_Snapshot") -> bool:
        return bool(
            np.any(self.widths > 1.16 * earlier.widths)
            or np.any(np.abs(self.means - earlier.means) > 0.25 * self.widths)
            or self.height > earlier.height + 0.6
            or self.top > earlier.top + 5
        )


def _spread(walkers: Walkers, beta: float, progress: Progress) -> None:
    """Run hot, growing the region as needed, until the population stops spreading or climbing."""
    states: list[_Snapshot] = []
    for stage in range(_MOST_STAGES):
        progress("Exploring", stage / (stage + 3))
        walkers.history[-1] = without_stragglers(walkers.history[-1], beta, walkers.rng)
        walkers.history = explore(walkers.target, walkers.history, beta, walkers.rng)
        pool, sources, likelihood = (
            Population.join(walkers.history),
            walkers.sources(),
            walkers.likelihood,
        )
        states.append(_Snapshot.of(walkers.target, pool, beta))

        # The rough interpolant must not have become a wall, so test the outermost walkers.
        radii = likelihood.radius(sources)
        outermost = sources[np.argsort(radii)[-100::3]]
        error = np.abs(likelihood.attempt(outermost)[0] - likelihood.fallback.attempt(outermost)[0])
        allowed = max(1.5, 5 * likelihood.interpolant.error)
        unresolved = (
            np.median(likelihood.compression.representation_errors(outermost[::3]))
            > 2 * _ROUGH_TOLERANCE
        )
        if np.mean(radii > 0.8) > 2e-3 or unresolved or np.median(error) > allowed:
            walkers.rebuild(sources, _ROUGH_TOLERANCE, _ROUGH_MARGIN, DRAFT_TOLERANCE)
        elif len(states) > 2 and not states[-1].moved_on_from(states[-3]):
            return
    raise CheckError("The posterior kept spreading, as that of noise does. Narrow the priors.")
