"""Turn candidates, tracks and posteriors into catalogue entries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import structured
from ..detection.candidates import Candidate
from ..detection.matched_filter import LOUDEST_RESIDUAL
from ..detection.tracks import Track, distance_to_merger
from ..inference.checks import ERROR_LIMIT
from ..inference.coordinates import Coordinates
from ..inference.posterior import Posterior
from ..likelihood.recipe import Recipe
from ..physics.frames import COLUMNS, all_columns
from ..physics.orbits import Orbit
from ..physics.parameters import Source
from ..settings import Settings
from .records import SourceResult
from .summary import sky_modes

_VALIDATED_SNR = 18
_SAMPLERS_DISAGREE = 0.02  # bit; as when a sky mode of weight 0.5 gets 0.66


def _columns(fit: Source, orbit: Orbit) -> dict[str, float]:
    return {name: float(value) for name, value in all_columns(fit, orbit).items()}


def _misfit_warnings(residual_snr: float) -> list[str]:
    warning = (
        f"The fit leaves a signal of SNR {residual_snr:.0f}: the waveform or the prior does not "
        "describe the data, so do not trust this source's parameters."
    )
    return [warning] if residual_snr > LOUDEST_RESIDUAL else []


def found_source(name: str, candidate: Candidate, waveform: str, orbit: Orbit) -> SourceResult:
    return SourceResult(
        name,
        candidate.snr,
        _columns(candidate.fit, orbit),
        candidate.false_alarm_rate,
        candidate.stages,
        _misfit_warnings(candidate.residual_snr),
        waveform,
        checks={"chi_squared": candidate.chi_squared, "residual_snr": candidate.residual_snr},
    )


def near_miss_entry(candidate: Candidate, orbit: Orbit) -> dict[str, Any]:
    return {
        "reason": candidate.rejection,
        "snr": candidate.snr,
        "false_alarm_rate": candidate.false_alarm_rate,
        "chi_squared": candidate.chi_squared,
        "best_fit": _columns(candidate.fit, orbit),
    }


def track_entry(track: Track) -> dict[str, Any]:
    return {
        "kind": track.kind,
        "source": None,
        "fit": track.chirp._asdict() if track.chirp else None,
        "channels": {name: chirp._asdict() for name, chirp in track.channels.items()},
        "peak_power": float(track.points["power"].max()),
        "times": track.points["time"].tolist(),
        "frequencies": track.points["frequency"].tolist(),
    }


def track_entries(
    tracks: Sequence[Track], candidates: Sequence[Candidate], sources: Sequence[SourceResult]
) -> list[dict[str, Any]]:
    """Each names the source that explains it, if any. A source takes its first stage from it."""
    entries, explained = [track_entry(track) for track in tracks], []
    for track, entry in zip(tracks, entries, strict=True):
        distances = [distance_to_merger(track, candidate.peaks[0]) for candidate in candidates]
        if min(distances, default=np.inf) < 1:
            nearest = int(np.argmin(distances))
            entry["source"] = sources[nearest].id
            if track.chirp:
                explained.append((distances[nearest], nearest, entry["fit"]))
    # Higher harmonics have tracks of their own, which are further from the source's (2,2).
    for _, nearest, fit in sorted(explained, key=lambda match: match[0]):
        sources[nearest].stages = {"track": fit} | sources[nearest].stages
    return entries


def without_posterior(found: SourceResult, reason: str) -> SourceResult:
    return replace(found, warnings=[f"No posterior. {reason}", *found.warnings])


def with_posterior(
    found: SourceResult,
    found_log_likelihood: float,
    posterior: Posterior,
    coordinates: Coordinates,
    settings: Settings,
    rng: np.random.Generator,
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
    recipe = Recipe.of(meshfree, prior.box, settings.banded)
    snr, warnings = float(np.sqrt(2 * max(columns["log_likelihood"][best], 0))), []
    # What a prior keeps the fit from explaining is left in the data too.
    lost = max(2 * (found_log_likelihood - columns["log_likelihood"][best]), 0)
    residual_snr = float(np.sqrt(found.checks["residual_snr"] ** 2 + lost))
    if edges:
        warnings.append(f"The posterior reaches the prior's edge in {', '.join(edges)}.")
    if posterior.likelihood_name == "banded" and posterior.log_likelihood_error > ERROR_LIMIT:
        warnings.append(
            "The bands bias this posterior: they shift ln L and ln Z by {banded_offset:.2f}, and "
            "scatter ln L by {banded_scatter:.2f}. The default likelihood does not.".format(
                **posterior.details
            )
        )
    elif posterior.log_likelihood_error > ERROR_LIMIT:
        warnings.append(
            f"The likelihood errs by up to {posterior.log_likelihood_error:.2f} in ln L, against "
            f"the usual {ERROR_LIMIT}. --likelihood exact is slow, and removes that."
        )
    if (divergence := posterior.details.get("sampler_divergence", 0)) > _SAMPLERS_DISAGREE:
        warnings.append(
            f"dynesty has not converged: a marginal differs from the default sampler's by "
            f"{divergence:.2f} bit. Raise --samples, dynesty.live_points or dynesty.walks."
        )
    if abs(gap := posterior.details.get("evidence_difference", 0)) > 4 * samples.evidence.error:
        warnings.append(f"dynesty's ln Z differs from the default sampler's by {gap:.2f}.")
    if snr < _VALIDATED_SNR:
        warnings.append(
            f"Below SNR {_VALIDATED_SNR} the posterior can have separate peaks in chirp mass, and "
            "some may be missing. Compare runs with different seeds."
        )
    return replace(
        found,
        snr=snr,
        best_fit={name: float(columns[name][best]) for name in COLUMNS},
        warnings=warnings + _misfit_warnings(residual_snr),
        log_evidence=samples.evidence.log_value,
        log_evidence_error=samples.evidence.error,
        sky_modes=sky_modes(columns, best),
        checks={
            **found.checks,
            "residual_snr": residual_snr,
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
            "patches": meshfree.interpolant.sites.shape[1],
            "rank": meshfree.interpolant.rank,
            "sampler": settings.sampler,
            **posterior.details,
        },
        prior=prior.describe(),
        samples=structured(columns),
        load_recipe=lambda: recipe,
    )
