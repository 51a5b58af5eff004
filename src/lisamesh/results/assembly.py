"""Turn a posterior into a catalogue entry."""

import numpy as np

from ..arrays import structured
from ..inference.checks import ERROR_LIMIT
from ..inference.coordinates import Coordinates
from ..inference.posterior import Posterior
from ..likelihood.recipe import Recipe
from ..physics.frames import COLUMNS, all_columns
from ..physics.orbits import EqualArmOrbit
from ..physics.parameters import Source
from ..detection.refine import Candidate
from .records import SourceResult
from .summary import sky_modes

_VALIDATED_SNR = 18


def without_posterior(candidate: Candidate, orbit: EqualArmOrbit, reason: str) -> SourceResult:
    best = {name: float(value) for name, value in all_columns(candidate.best, orbit).items()}
    return SourceResult("", candidate.snr, best, [f"No posterior. {reason}"])


def with_posterior(
    posterior: Posterior, coordinates: Coordinates, rng: np.random.Generator
) -> SourceResult:
    samples = posterior.samples
    # Shuffled, so that any first rows are a fair sample.
    population = samples.population.take(rng.permutation(len(samples.population.points)))
    sampled, prior = coordinates.columns(population.points), coordinates.prior
    columns = all_columns(Source.of(sampled), coordinates.orbit)
    columns |= sampled
    columns["log_prior"] = prior.log_column_density(columns)
    columns["log_likelihood"] = population.log_likelihood
    best = int(np.argmax(columns["log_likelihood"]))
    edges, meshfree = prior.edges_reached(columns), posterior.meshfree
    recipe = Recipe.of(meshfree)
    snr, warnings = float(np.sqrt(2 * max(columns["log_likelihood"][best], 0))), []
    if edges:
        warnings.append(f"The posterior reaches the prior's edge in {', '.join(edges)}.")
    if snr < _VALIDATED_SNR:
        warnings.append(
            f"Below SNR {_VALIDATED_SNR} the posterior can have separate peaks in chirp mass, and "
            "some may be missing. Compare runs with different seeds."
        )
    return SourceResult(
        id="",
        snr=snr,
        best_fit={name: float(columns[name][best]) for name in COLUMNS},
        warnings=warnings,
        waveform=recipe.waveform,
        log_evidence=samples.evidence.log_value,
        log_evidence_error=samples.evidence.error,
        sky_modes=sky_modes(columns, best),
        checks={
            "effective_samples": samples.effective,
            "log_likelihood_error": posterior.log_likelihood_error,
            "meshfree_error": posterior.meshfree_error,
            "meshfree_passed": posterior.meshfree_error <= ERROR_LIMIT,
            "prior_edges": edges,
            "likelihood": posterior.likelihood_name,
            "reweighting_efficiency": posterior.reweighting_efficiency,
            "rebuilds": posterior.rebuilds,
            "frequencies": len(meshfree.compression.frequencies),
            "nodes": meshfree.interpolant.nodes.shape[1],
            "rank": meshfree.interpolant.rank,
        },
        prior=prior.describe(),
        samples=structured(columns),
        load_recipe=lambda: recipe,
    )
