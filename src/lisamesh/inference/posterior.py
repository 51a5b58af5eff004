"""The loop that builds a likelihood, samples it and checks the result."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..detection.peaks import Landscape, Peak
from ..errors import CheckError
from ..likelihood.exact import ExactLikelihood
from ..likelihood.meshfree import MeshfreeLikelihood
from ..sampling.sampler import WALKERS, Samples, sample
from .checks import ERROR_LIMIT, Checks, check
from .coordinates import Coordinates
from .exploration import TOLERANCE, Progress, Walkers, locate
from .reweighting import carry_over, reweight

_MARGIN = 1.6
_BUILDS = 5
_HOPELESS = 10  # times the tolerance; a refit does not mend an interpolant that errs by more


@dataclass(frozen=True)
class Posterior:
    samples: Samples  # in the sampler's coordinates
    likelihood_name: str  # of the one that the samples follow
    log_likelihood_error: float  # of that one
    meshfree: MeshfreeLikelihood
    meshfree_error: float
    rebuilds: int
    reweighting_efficiency: float


def infer_posterior(
    exact: ExactLikelihood,
    coordinates: Coordinates,
    landscape: Landscape,
    peaks: list[Peak],
    wanted: int,
    likelihood_name: str,
    rng: np.random.Generator,
    progress: Progress,
) -> Posterior:
    """A posterior with `wanted` effective samples that has passed its checks, or a CheckError."""
    walkers, guide = locate(exact, coordinates, landscape, peaks, rng, progress)
    tolerance, margin, recompress, samples = TOLERANCE, _MARGIN, False, None
    for rebuilds in range(_BUILDS):
        progress("Building the likelihood", 0.0)
        walkers.rebuild(guide, tolerance, margin, recompress)
        refitted = samples is not None
        if samples is not None:
            samples = carry_over(walkers.target, samples, rng).samples
        if samples is None or samples.effective < wanted:
            samples = _sample(walkers, wanted, progress)
        progress("Checking", 0.0)
        sources = walkers.sources(samples.population)
        checks = check(walkers.target, samples.population.points, rng)
        # Half of the limit is kept for the interpolant, until only sparse is left to try.
        share = 1.0 if rebuilds == _BUILDS - 1 else 0.5
        recompress = checks.unresolved or checks.quadrature > share * ERROR_LIMIT
        # If it fails even where it was refitted, the waveform itself has a kink or a jump.
        rough = refitted or walkers.likelihood.interpolant.error > _HOPELESS * TOLERANCE
        settled = checks.error <= ERROR_LIMIT or rough or likelihood_name != "meshfree"
        if settled and not (checks.at_edge or recompress):
            return _deliver(walkers, samples, checks, wanted, likelihood_name, rebuilds, progress)
        if checks.at_edge:  # these samples were cut off
            guide, margin, samples = np.vstack([guide, sources]), 1.5 * margin, None
        else:
            excess = min(checks.quadrature / (ERROR_LIMIT / 4), 10)
            guide, tolerance = sources, tolerance / max(excess, 1.6)
    cause = "reaches its edge" if checks.at_edge else f"errs by {checks.error:.2g} in ln L"
    raise CheckError(
        f"After {_BUILDS} builds the likelihood still {cause}. "
        "Narrow the priors, or raise band.minimum."
    )


def _sample(walkers: Walkers, wanted: int, progress: Progress) -> Samples:
    wanted = int(1.04 * wanted)  # reweighting, if it comes to that, loses a few
    samples = sample(
        walkers.target, walkers.history, wanted, walkers.rng, partial(progress, "Sampling")
    )
    walkers.history = [samples.population.take(slice(-1, -8 * WALKERS, -1))]
    return samples


def _deliver(
    walkers: Walkers,
    samples: Samples,
    checks: Checks,
    wanted: int,
    name: str,
    rebuilds: int,
    progress: Progress,
) -> Posterior:
    meshfree = walkers.likelihood
    if name == "meshfree" and checks.error <= ERROR_LIMIT:
        return Posterior(samples, name, checks.error, meshfree, checks.error, rebuilds, 1.0)
    name = "sparse" if name == "meshfree" else name
    slower = meshfree.compression.exact if name == "exact" else meshfree.fallback
    while True:
        show = partial(progress, f"Reweighting with {name}")
        result, efficiency = reweight(walkers.target, samples, slower, wanted, walkers.rng, show)
        if result.effective >= wanted:
            error = 0.0 if name == "exact" else checks.quadrature
            return Posterior(result, name, error, meshfree, checks.error, rebuilds, efficiency)
        samples = _sample(
            walkers, int(1.3 * samples.effective * wanted / result.effective), progress
        )
