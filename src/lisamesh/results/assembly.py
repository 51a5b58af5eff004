"""Turn a posterior into a catalogue entry."""

import numpy as np

from ..inference.coordinates import Coordinates
from ..inference.posterior import Posterior
from ..likelihood.recipe import Recipe
from ..physics.frames import COLUMNS, all_columns
from ..physics.orbits import EqualArmOrbit
from ..physics.parameters import Source
from ..search.refine import Candidate
from .records import SourceResult
from .summary import sky_modes


def without_posterior(candidate: Candidate, orbit: EqualArmOrbit, reason: str) -> SourceResult:
    best = {name: float(value) for name, value in all_columns(candidate.best, orbit).items()}
    return SourceResult("", candidate.snr, best, [f"No posterior. {reason}"])


def with_posterior(
    posterior: Posterior, coordinates: Coordinates, rng: np.random.Generator
) -> SourceResult:
    order = rng.permutation(len(posterior.points))  # so that any first rows are a fair sample
    sampled, prior = coordinates.columns(posterior.points[order]), coordinates.prior
    columns = all_columns(Source(*(sampled[name] for name in Source._fields)), coordinates.orbit)
    columns |= sampled
    columns["log_prior"] = prior.log_column_density(columns)
    columns["log_likelihood"] = posterior.log_likelihood[order]
    best = int(np.argmax(columns["log_likelihood"]))
    edges, meshfree = prior.edges_reached(columns), posterior.meshfree
    recipe = Recipe.of(meshfree)
    return SourceResult(
        id="",
        snr=float(np.sqrt(2 * max(columns["log_likelihood"][best], 0))),
        best_fit={name: float(columns[name][best]) for name in COLUMNS},
        warnings=[f"The posterior reaches the prior's edge in {', '.join(edges)}."] * bool(edges),
        waveform=recipe.waveform,
        log_evidence=float(posterior.log_evidence),
        log_evidence_error=posterior.log_evidence_error,
        sky_modes=sky_modes(columns, best),
        checks={
            "effective_samples": posterior.effective_samples,
            "log_likelihood_error": posterior.errors.total,
            "prior_edges": edges,
            "likelihood": posterior.likelihood_name,
            "reweighting_efficiency": posterior.reweighting_efficiency,
            "rebuilds": posterior.rebuilds,
            "frequencies": len(meshfree.compression.frequencies),
            "nodes": meshfree.interpolant.nodes.shape[1],
            "rank": meshfree.interpolant.rank,
        },
        prior=prior.describe(),
        samples=np.rec.fromarrays(list(columns.values()), names=list(columns)).view(
            [(name, float) for name in columns], np.ndarray
        ),
        load_recipe=lambda: recipe,
    )
