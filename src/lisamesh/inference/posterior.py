"""The loop that builds a likelihood, samples it and checks the result."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array
from ..detection.peaks import Landscape, Peak
from ..errors import CheckError
from ..likelihood.exact import ExactLikelihood
from ..likelihood.meshfree import PROBES, MeshfreeLikelihood
from ..sampling.sampler import WALKERS, Samples, explore, sample
from ..settings import Settings
from .checks import ERROR_LIMIT, LARGEST_ERROR, Checks, at_edge, check
from .coordinates import Coordinates
from .exploration import (
    DRAFT_TOLERANCE,
    TOLERANCE,
    Progress,
    Walkers,
    locate,
    spread_again,
    without_stragglers,
)
from .reweighting import LEAST_EFFICIENCY, Reweighted, carry_over, reweight
from .target import MergerTarget

if TYPE_CHECKING:
    from .nested import NestedSampler

_MARGIN = 1.6
_BUILDS = 5
_HOPELESS = 10  # times the tolerance; a refit does not mend an interpolant that errs by more
_SPARE = 1.04  # reweighting, if it comes to that, loses a few samples
_DRAFT_SPARE = 1.25
_WORTH_REALIGNING = 0.5  # error in ln L; a smaller one costs reweighting little
_SETTLING_ROUNDS = 3
_FEW = 4 * WALKERS  # effective samples, for a posterior that only guides another


@dataclass(frozen=True)
class Posterior:
    samples: Samples  # in the sampler's coordinates
    likelihood_name: str  # of the one that the samples follow
    log_likelihood_error: float  # of that one
    meshfree: MeshfreeLikelihood
    meshfree_error: float
    rebuilds: int
    reweighting_efficiency: float = 1.0
    details: dict[str, Any] = field(default_factory=dict)  # of the banded likelihood and dynesty


def infer_posterior(
    exact: ExactLikelihood,
    coordinates: Coordinates,
    landscape: Landscape,
    peaks: list[Peak],
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
    checkpoint: Path | None = None,
) -> Posterior:
    """A posterior that has passed its checks, or a CheckError.

    The meshfree posterior always comes first. It tells the banded likelihood and dynesty where to
    look. `checkpoint` is the stem of dynesty's files.
    """
    name, nested = settings.likelihood, None
    if settings.sampler == "dynesty":
        from .nested import NestedSampler  # late: dynesty is optional

        alike, show = len(exact.model.waveform.harmonics) == 1, partial(progress, "dynesty")
        nested = NestedSampler(settings.dynesty, alike, checkpoint, rng, show)
    walkers, guide = locate(exact, coordinates, landscape, peaks, rng, progress)
    first = _FEW if nested or name == "banded" else settings.samples
    samples, checks, rebuilds = _settle(walkers, guide, first, name == "meshfree", progress)
    posterior = Posterior(samples, name, checks.error, walkers.likelihood, checks.error, rebuilds)
    if name == "banded":
        return _banded(posterior, walkers, settings, nested, progress)

    def draw(wanted: int) -> Samples:
        if not nested:
            return _sample(walkers, wanted, progress)
        return nested(walkers.target, samples, int(_SPARE * wanted))

    if nested:
        checks = _rechecked(walkers, drawn := draw(settings.samples))
        posterior = replace(
            posterior, samples=drawn, log_likelihood_error=checks.error, meshfree_error=checks.error
        )
    if name != "meshfree" or checks.error > ERROR_LIMIT:
        posterior = _reweighted(posterior, walkers, checks, settings.samples, draw, progress)
    return replace(posterior, details=posterior.details or nested.details) if nested else posterior


def _settle(
    walkers: Walkers, guide: Array, wanted: int, must_pass: bool, progress: Progress
) -> tuple[Samples, Checks, int]:
    """Build, sample and check until the samples pass, or can be reweighted so that they do."""
    tolerance, fine, margin, samples, rng = TOLERANCE, TOLERANCE, _MARGIN, None, walkers.rng
    probes, earlier = PROBES, np.inf
    if walkers.likelihood.compression.tolerance > TOLERANCE:
        samples = _draft(walkers, guide, wanted, progress)
        guide = walkers.sources(samples.population)
    for rebuilds in range(_BUILDS):
        progress("Building the likelihood", 0.0)
        walkers.rebuild(guide, tolerance, margin, fine, probes)
        refitted = samples is not None
        if samples is not None:
            samples = carry_over(walkers.target, samples, rng).samples
        if samples is None or samples.effective < wanted:
            samples = _sample(walkers, wanted, progress)
        progress("Checking", 0.0)
        checks = check(walkers.target, samples.population.points, rng)
        # Half of the limit is kept for the interpolant, for as long as building again helps.
        helps = checks.quadrature < earlier / 2 and rebuilds < _BUILDS - 1
        limit = ERROR_LIMIT / 2 if helps else LARGEST_ERROR
        recompress = checks.unresolved or checks.quadrature > limit
        # If it fails even where it was refitted, the waveform itself has a kink or a jump.
        rough = refitted or walkers.likelihood.interpolant.error > _HOPELESS * TOLERANCE
        settled = checks.error <= ERROR_LIMIT or rough or not must_pass
        if settled and not (checks.at_edge or recompress):
            return samples, checks, rebuilds
        if checks.at_edge:
            guide = _beyond_the_edge(walkers, guide, samples, progress)
            margin, samples = 1.25 * margin, None
        else:
            guide, tolerance = walkers.sources(samples.population), tolerance / 1.6
            if recompress:  # more frequencies cost little, and a further build much
                fine /= np.clip((checks.quadrature / (ERROR_LIMIT / 4)) ** 2, 2, 8)
                earlier = checks.quadrature
                probes += 2 * PROBES  # near an end or a gap, it is often they that are too few
    cause = "reaches its edge" if checks.at_edge else f"errs by {checks.error:.2g} in ln L"
    raise CheckError(
        f"After {_BUILDS} builds the likelihood still {cause}. "
        "Narrow the priors, or raise band.minimum."
    )


def _draft(walkers: Walkers, guide: Array, wanted: int, progress: Progress) -> Samples:
    """Samples of a cheap likelihood, which are then carried over to the accurate one."""
    for margin in _MARGIN * 1.25 ** np.arange(_BUILDS):
        walkers.rebuild(guide, DRAFT_TOLERANCE, margin, DRAFT_TOLERANCE, afresh=margin == _MARGIN)
        samples = _sample(walkers, int(_DRAFT_SPARE * wanted), progress)
        if not at_edge(walkers.likelihood, walkers.sources(samples.population)):
            return samples
        guide = _beyond_the_edge(walkers, guide, samples, progress)
    raise CheckError("The posterior kept spreading. Narrow the priors, or raise band.minimum.")


def _beyond_the_edge(walkers: Walkers, guide: Array, samples: Samples, progress: Progress) -> Array:
    """A wider guide, after the region's edge cut these samples off."""
    walkers.history = [samples.population.take(slice(-WALKERS // 2, None))]
    return np.vstack([guide, walkers.sources(samples.population), spread_again(walkers, progress)])


def _sample(walkers: Walkers, wanted: int, progress: Progress) -> Samples:
    show = partial(progress, "Sampling")
    samples = sample(walkers.target, walkers.history, int(_SPARE * wanted), walkers.rng, show)
    walkers.history = [samples.population.take(slice(-1, -8 * WALKERS, -1))]
    return samples


def _sample_near(
    target: MergerTarget, points: Array, wanted: int, rng: np.random.Generator, progress: Progress
) -> Samples:
    """From points that follow a slightly different likelihood."""
    parts = points[-4 * WALKERS : -WALKERS // 2], points[-WALKERS // 2 :]
    history = [without_stragglers(target.evaluate(part), 0.0, rng) for part in parts]
    for _ in range(_SETTLING_ROUNDS):
        history = explore(target, history, 1.0, rng)
    return sample(target, history, wanted, rng, partial(progress, "Sampling again"))


def _rechecked(walkers: Walkers, samples: Samples) -> Checks:
    checks = check(walkers.target, samples.population.points, walkers.rng)
    if checks.at_edge or checks.unresolved or checks.quadrature > LARGEST_ERROR:
        raise CheckError(
            "The samples reach where the likelihood was not built to hold. Try another --seed."
        )
    return checks


def _banded(
    first: Posterior,
    walkers: Walkers,
    settings: Settings,
    nested: "NestedSampler | None",
    progress: Progress,
) -> Posterior:
    from ..likelihood.banded import BandedLikelihood  # late: few runs need its kernels
    from .banded import check_banded

    progress("Building the bands", 0.0)
    meshfree, coordinates = first.meshfree, walkers.target.coordinates
    exact, reference = meshfree.compression.exact, meshfree.compression.reference
    bounds = coordinates.prior.box
    banded = BandedLikelihood(exact, reference, meshfree.guide, bounds, settings.banded)
    target = MergerTarget(coordinates, banded, walkers.target.alignment)
    wanted, points = _FEW if nested else settings.samples, first.samples.population.points
    samples = _sample_near(target, points, wanted, walkers.rng, progress)
    if nested:
        samples = nested(target, samples, settings.samples)
    checks = check_banded(target, banded, meshfree, samples.population.points, walkers.rng)
    details = {f"banded_{name}": value for name, value in checks._asdict().items()}
    error = details.pop("banded_error")
    details |= nested.details if nested else {}
    return replace(first, samples=samples, log_likelihood_error=error, details=details)


def _reweighted(
    posterior: Posterior,
    walkers: Walkers,
    checks: Checks,
    wanted: int,
    draw: Callable[[int], Samples],
    progress: Progress,
) -> Posterior:
    meshfree, rng = posterior.meshfree, walkers.rng
    name = "exact" if posterior.likelihood_name == "exact" else "sparse"
    slower = meshfree.compression.exact if name == "exact" else meshfree.fallback
    show = partial(progress, f"Reweighting with {name}")

    def enough(
        target: MergerTarget, samples: Samples, draw: Callable[[int], Samples], realign: bool
    ) -> Reweighted:
        while True:
            new, efficiency = result = reweight(target, samples, slower, wanted, realign, rng, show)
            if efficiency < LEAST_EFFICIENCY or new.effective >= wanted:
                return result
            samples = draw(int(1.3 * samples.effective * wanted / new.effective))

    realign = checks.interpolation > _WORTH_REALIGNING
    samples, efficiency = enough(walkers.target, posterior.samples, draw, realign)
    if failed := efficiency < LEAST_EFFICIENCY:
        # The waveform cannot be interpolated here, so the chains call LAL at every step.
        target = MergerTarget(
            walkers.target.coordinates, meshfree.fallback, walkers.target.alignment
        )
        points = rng.permutation(samples.population.points)
        draw = partial(_sample_near, target, points, rng=rng, progress=progress)
        samples, efficiency = draw(int(_SPARE * wanted)), 1.0
        checks = _rechecked(walkers, samples)
    if failed and name == "exact":
        samples, efficiency = enough(target, samples, draw, False)
        if efficiency < LEAST_EFFICIENCY:
            raise CheckError(
                f"Reweighting with exact keeps only {efficiency:.0%} of the samples. "
                "Narrow the priors."
            )
    return replace(
        posterior,
        samples=samples,
        likelihood_name=name,
        log_likelihood_error=0.0 if name == "exact" else checks.quadrature,
        reweighting_efficiency=efficiency,
        details={"sampler": "population"} if failed else posterior.details,
    )
