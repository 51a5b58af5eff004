"""Finished posteriors under another prior or waveform, by importance resampling."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Array
from .errors import InputError
from .inference.checks import ERROR_LIMIT
from .inference.priors import Prior
from .likelihood.recipe import Recipe
from .physics.frames import all_columns
from .physics.parameters import Source
from .physics.waveforms import dominant, waveform_named
from .results.records import Results, SourceResult
from .results.storage import load_results, require_writable, save_results
from .sampling.diagnostics import resample, weight_efficiency
from .settings import Settings
from .threads import managed_threads
from .transfer import prior_of, realigned, with_samples

_FEWEST = 100  # effective samples; with fewer, even the efficiency is unknown
_CHECKED, _TRIED = 5, 1000  # samples against the exact likelihood, and for the new reference


def _require_inside(new: Prior, old: Prior) -> None:
    """Samples say nothing of where the old prior was zero."""
    for name in new.parts.keys() | old.parts.keys():
        now, before = new.parts.get(name), old.parts.get(name)
        if bool(now and now.fixed) != bool(before and before.fixed):
            raise InputError(
                f"Reweighting cannot fix or free {name}. Run again with the new prior."
            )
        if now and before and not before.wraps:
            low = before.unwrapped(now.minimum)
            high = low + (now.maximum - now.minimum)
            if low < before.minimum or high > before.maximum + 1e-12 * abs(before.maximum):
                raise InputError(
                    f"The new prior on {name} reaches beyond the run's, {before.minimum:.10g} to "
                    f"{before.maximum:.10g}, where there are no samples. Bound it, or run again."
                )


def _recipe_for(name: str, source: SourceResult, prior: Prior) -> Recipe:
    """With another waveform, about the sample that suits it best."""
    waveform, recipe = waveform_named(name), source.recipe
    some = Source.of(source.posterior_samples[:_TRIED]).batch
    if not waveform.has_spins and some[:, 2:4].any():
        raise InputError(f"{name} has no spins, and the posterior has. Run again with it.")
    if cut := {prior.time, "phase"} & set(source.checks["prior_edges"]):
        raise InputError(
            f"The prior cuts {source.id}'s {min(cut)}, which has another zero in {name}. "
            "Run again with that waveform."
        )
    reference, probes, some = (
        realigned(part, recipe, dominant(waveform), prior)
        for part in (recipe.reference[None], recipe.probes, some)
    )
    recipe = replace(recipe, waveform=name, reference=reference[0], probes=probes, guide=some)
    return replace(recipe, reference=some[np.argmax(_sparse_values(recipe, some))])


def _sparse_values(recipe: Recipe, sources: Array) -> Array:
    """With no fallback: a source that would need one is too far off to carry any weight."""
    sparse: Any = recipe.likelihood("sparse")
    return sparse.attempt(sources)[0]


def _lost(source: SourceResult, efficiency: float, reason: str) -> SourceResult:
    """Its best fit stays, with the waveform that it belongs to."""
    kept = {name: source.checks[name] for name in ("chi_squared", "residual_snr")}
    return SourceResult(
        *(source.id, source.snr, source.best_fit, source.false_alarm_rate, source.stages),
        [f"No posterior. {reason} Use `lisamesh run` with the new settings."],
        source.waveform,
        checks=kept | {"reweighting_efficiency": efficiency},
    )


def _reweighted(results: Results, source: SourceResult, changes: Settings) -> SourceResult:
    old, new = prior_of(results, source), prior_of(results, source, changes.priors)
    _require_inside(new, old)
    recipe, before = None, source.checks["effective_samples"]
    if changes.waveform and changes.waveform != source.waveform:
        recipe = _recipe_for(changes.waveform, source, old)
    rng, whole = np.random.default_rng(results.settings["seed"]), source.posterior_samples
    # A new waveform takes long, so a few samples first show whether there is any hope.
    for samples in (whole[:_TRIED], whole) if recipe else (whole,):
        sources, values = Source.of(samples).batch, samples["log_likelihood"]
        if recipe:
            sources = realigned(
                sources, source.recipe, dominant(waveform_named(recipe.waveform)), old
            )
            values = _sparse_values(recipe, sources)
        log_prior = new.log_column_density(all_columns(Source(*sources.T), results.orbit))
        log_weights = log_prior + values - samples["log_prior"] - samples["log_likelihood"]
        if not (allowed := np.isfinite(log_weights)).any():
            return _lost(source, 0.0, "The new prior excludes the samples.")
        log_weights[~allowed], count = -np.inf, len(samples)
        rows = rng.permutation(resample(log_weights, count, rng))
        efficiency = weight_efficiency(log_weights)
        if (effective := float(before * count / np.sum(np.bincount(rows) ** 2))) < _FEWEST:
            reason = f"Reweighting has an efficiency of {efficiency:.2%}: too few samples are left."
            return _lost(source, efficiency, reason)

    gain = float(np.logaddexp.reduce(log_weights) - np.log(count))
    checks: dict[str, Any] = {"effective_samples": effective, "reweighting_efficiency": efficiency}
    checks["log_bayes_factor"] = gain
    if recipe:
        some = np.append(rows[: _CHECKED - 1], np.argmax(log_weights))
        exact = recipe.likelihood("exact").evaluate(sources[some])
        if (error := float(np.abs(exact - values[some]).max())) > ERROR_LIMIT:
            return _lost(source, efficiency, f"The new likelihood errs by {error:.2g} in ln L.")
        checks |= {"likelihood": "sparse", "log_likelihood_error": error, "meshfree_passed": False}
        source = replace(source, waveform=recipe.waveform, load_recipe=lambda: recipe)
    terms = {"log_prior": log_prior[rows], "log_likelihood": values[rows]}
    scatter = np.sqrt(max(1 / efficiency - 1, 0) / before)
    return replace(
        with_samples(source, sources[rows], results.orbit, new, terms, checks),
        log_evidence=(source.log_evidence or 0) + gain,
        log_evidence_error=float(np.hypot(source.log_evidence_error or 0, scatter)),
    )


def reweight(
    results: str | Path | Results,
    output: str | Path | None = None,
    *,
    priors: Mapping[str, Any] | None = None,
    waveform: str | None = None,
    config: Any = None,
    overwrite: bool = False,
    report: bool = True,
) -> Results:
    """The results of a run, or of its folder, as they would be with other priors or a waveform.

    `priors` replace those of the same parameters, and `config` is a file that holds them. Each
    source's checks give the `reweighting_efficiency` and the `log_bayes_factor` of new over old.
    """
    given = Settings.load(config).model_dump(exclude_unset=True)
    given |= {key: value for key, value in (("priors", priors), ("waveform", waveform)) if value}
    if not given.keys() & {"priors", "waveform"}:
        raise InputError("There is nothing to change. Give --waveform, or [priors] in --config.")
    if others := given.keys() - {"priors", "waveform"}:
        raise InputError(f"Reweighting cannot change {min(others)}. Remove it, or run again.")
    changes = Settings.load(given)
    if output is not None:
        require_writable(Path(output), overwrite)
    if not isinstance(results, Results):
        results = load_results(results)
    if all(source.samples is None for source in results.sources):
        raise InputError("No source has a posterior to reweight. Use `lisamesh run`.")
    with managed_threads():
        sources = [
            s if s.samples is None else _reweighted(results, s, changes) for s in results.sources
        ]
        new = changes.model_dump(include=set(given), exclude_none=True)
        new["priors"] = results.settings["priors"] | new.get("priors", {})
        data = results.data | {"waveform": changes.waveform or results.data["waveform"]}
        changed = replace(results, sources=sources, settings=results.settings | new, data=data)
        changed.attach(results.overview)
        if output is not None:
            save_results(changed, Path(output), report, results.overview if report else None)
    return changed
