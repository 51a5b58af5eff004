"""What is needed to take a finished posterior to another prior or waveform."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .arrays import Array, structured
from .inference.priors import TIMES, Prior
from .likelihood.recipe import Recipe
from .physics.frames import COLUMNS, all_columns
from .physics.harmonics import Waveform
from .physics.orbits import Orbit
from .physics.parameters import Source
from .physics.shifts import best_shift
from .physics.waveforms import dominant, waveform_named
from .results.records import Results, SourceResult
from .results.summary import sky_modes
from .settings import NO_SPINS, PriorSetting, Settings

_POINTS = 200  # close enough that two models of one source differ by under π from one to the next


def prior_of(
    results: Results, source: SourceResult, changes: Mapping[str, PriorSetting] | None = None
) -> Prior:
    """The prior that the run gave this source, with any changes."""
    given = Settings.load(results.settings).priors | dict(changes or {})
    if not waveform_named(str(source.waveform)).has_spins:
        given |= NO_SPINS
    start, end = results.data["start"], results.data["start"] + results.data["duration"]
    latest = next(source.prior[name]["maximum"] for name in TIMES if name in source.prior)
    return Prior(given, start, end, max(latest - end, 0))


def realigned(sources: Array, recipe: Recipe, new: Waveform, prior: Prior) -> Array:
    """The sources with the times and phases at which `new` is most like the recipe's waveform.

    Each family has its own zero of both. The shift depends only on masses and spins, so it is a
    shear, which leaves volumes as they are.
    """
    old = dominant(waveform_named(recipe.waveform))
    sparse: Any = recipe.likelihood("sparse")
    compression = sparse.compression
    f, power = compression.frequencies, compression.power[0]
    heard = f[power > 1e-4 * power.sum()]
    heard = heard if len(heard) > 1 else f
    fine = np.geomspace(heard[0], heard[-1], _POINTS)
    share = np.gradient(np.interp(fine, f, np.cumsum(power))) + 1e-12 * power.sum()
    share /= share.sum()
    ratios = np.array([new(row, fine)[0] * old(row, fine)[0].conj() for row in sources[:, :4]])
    delay, phase, _ = best_shift(np.unwrap(np.angle(ratios)), fine, share)
    delay *= not prior.parts[prior.time].fixed
    turn = (phase / 2 + np.pi * (share @ fine) * delay) * (not prior.parts["phase"].fixed)
    given = Source(*sources.T)
    time, phase = given.coalescence_time - delay, (given.phase + turn) % (2 * np.pi)
    return given._replace(coalescence_time=time, phase=phase).batch


def with_samples(
    source: SourceResult,
    sources: Array,
    orbit: Orbit,
    prior: Prior,
    more: Mapping[str, Array],
    checks: Mapping[str, Any],
) -> SourceResult:
    """The source with a new posterior. `more` has log_prior, log_likelihood and any others."""
    columns = all_columns(Source(*sources.T), orbit) | dict(more)
    best, edges = int(np.argmax(columns["log_likelihood"])), prior.edges_reached(columns)
    warnings = [warning for warning in source.warnings if "prior's edge" not in warning]
    if edges:
        warnings.append(f"The posterior reaches the prior's edge in {', '.join(edges)}.")
    return replace(
        source,
        snr=float(np.sqrt(2 * max(columns["log_likelihood"][best], 0))),
        best_fit={name: float(columns[name][best]) for name in COLUMNS},
        warnings=warnings,
        sky_modes=sky_modes(columns, best),
        checks={**source.checks, **checks, "prior_edges": edges},
        prior=prior.describe(),
        samples=structured(columns),
        traces={},
    )
