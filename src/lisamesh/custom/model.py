"""The exact likelihood and the posterior of a user's waveform."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from ..arrays import Array
from ..errors import CheckError, InputError
from ..inference.checks import ERROR_LIMIT
from ..inference.coordinates import Coordinates
from ..inference.distributions import Distribution
from ..inference.exploration import without_stragglers
from ..likelihood.compression import Compression
from ..physics.frames import COLUMNS, all_columns, source_from_columns
from ..physics.parameters import Source
from ..physics.waveforms import waveform_named
from ..results.intervals import ALL_UNITS
from ..results.records import Results, SourceResult
from ..sampling.sampler import WALKERS, explore, sample
from ..sampling.target import Population
from ..settings import PriorSetting, Settings
from ..threads import managed_threads
from ..transfer import prior_of, realigned, with_samples
from .target import ExtendedTarget
from .waves import UserWaveform, UserWaves

_CHECKED = 8  # samples against the exact likelihood, besides the extremes of each extra parameter
_FINER = (4, 40, 400)  # than the run's own compression, in turn
_MOST_ROUNDS, _SETTLED = 40, 1.1  # the walkers have settled once no spread grows by this factor


def _distribution(name: str, given: Any) -> Distribution:
    if name in (*ALL_UNITS, "log_prior", "log_likelihood"):
        raise InputError(f"{name} is already a column. Give the extra parameter another name.")
    try:
        setting = PriorSetting.model_validate(given)
    except ValidationError as error:
        raise InputError(f"In the prior on {name}: {error.errors()[0]['msg']}.") from None
    if setting.minimum is None or setting.maximum is None or setting.minimum == setting.maximum:
        raise InputError(f"The prior on {name} needs a range. Give [minimum, maximum].")
    return Distribution(0, 0).changed(name, setting, (-np.inf, np.inf), "")


class CustomModel:
    """`function(frequencies, mass_1, mass_2, spin_1z, spin_2z, **extra)` in place of the waveform.

    It returns what `lisamesh.harmonics` does for the run's waveform. `priors` has a prior for each
    extra parameter, written as in the settings. At the values in `start`, which are zero unless
    given, the function must be much like the run's waveform. `source` counts from 0.
    """

    def __init__(
        self,
        results: Results,
        function: Callable[..., Any],
        priors: Mapping[str, Any] | None = None,
        *,
        source: int = 0,
        start: Mapping[str, float] | None = None,
    ) -> None:
        self._source = found = results.sources[source]
        self._recipe, self._prior = found.recipe, prior_of(results, found)
        self._extra = {name: _distribution(name, given) for name, given in (priors or {}).items()}
        values = dict.fromkeys(self._extra, 0.0) | dict(start or {})
        for name, value in values.items():
            if name not in self._extra or not np.isfinite(self._extra[name].log_shape(value)):
                raise InputError(
                    f"{name} starts at {value:g}, where it has no prior. Give `start` inside one."
                )
        self._waveform = UserWaveform(function, waveform_named(self._recipe.waveform), values)
        self._usual: Any = self._recipe.likelihood("exact")

    def _exact_values(self, sources: Array, extra: Array) -> Array:
        exact, values = copy(self._usual), []
        for source, own in zip(sources, extra, strict=True):
            exact.model = replace(exact.model, waveform=self._waveform.at(own))
            values.append(exact.evaluate(source[None])[0])
        return np.array(values)

    def exact(self, table: Any) -> Array:
        """The exact ln L of each row of a table that has the usual columns and the extra ones."""
        present = set(getattr(getattr(table, "dtype", None), "names", None) or table)
        if missing := self._extra.keys() - present:
            raise InputError(f"The table has no column {min(missing)!r}. Add it.")
        columns = {name: np.asarray(table[name], float) for name in COLUMNS if name in present}
        fields = *source_from_columns(columns, self._usual.orbit), *(table[n] for n in self._extra)
        rows = np.column_stack(np.broadcast_arrays(*map(np.atleast_1d, fields))).astype(float)
        with managed_threads():
            return self._exact_values(*np.hsplit(rows, [len(Source._fields)]))

    def _target(self, finer: float) -> ExtendedTarget:
        recipe, extra = self._recipe, list(self._extra.values())
        reference, tolerance = Source(*recipe.reference), recipe.frequency_tolerance / finer
        compression = Compression(self._usual, reference, recipe.probes, tolerance)
        bounds = np.reshape([(prior.minimum, prior.maximum) for prior in extra], (-1, 2)).T
        waves = UserWaves(self._waveform, compression, np.hstack([self._prior.box, bounds]))
        time = self._source.best_fit["lisa_time"]
        return ExtendedTarget(Coordinates(self._prior, self._usual.orbit, time), waves, extra)

    def _first_walkers(self, target: ExtendedTarget, rng: np.random.Generator) -> Population:
        """The run's samples, with each extra parameter spread as far as the likelihood allows."""
        sources = Source.of(self._source.posterior_samples[: WALKERS // 2]).batch
        usual = target.coordinates.from_sources(
            realigned(sources, self._recipe, self._waveform, self._prior)
        )
        start = np.tile(list(self._waveform.extra.values()), (len(usual), 1))
        walkers = target.evaluate(np.hstack([usual, start]))
        if not np.median(walkers.log_likelihood) > self._source.snr**2 / 4:
            raise InputError(
                f"At its start, {self._waveform.name} is nothing like {self._recipe.waveform}. "
                "Check its units and signs against lisamesh.harmonics, and give `start`."
            )
        for axis, prior in enumerate(self._extra.values(), usual.shape[1]):
            moves, before = np.zeros_like(walkers.points), walkers
            anywhere = rng.uniform(prior.minimum, prior.maximum, len(usual))
            moves[:, axis] = anywhere - before.points[:, axis]
            for shrink in 4.0 ** -np.arange(30):
                walkers = target.evaluate(before.points + shrink * moves)
                if np.median(before.log_likelihood - walkers.log_likelihood) < 3:
                    break
        return without_stragglers(walkers, 1.0, rng)

    def sample(self, samples: int = 2000, *, seed: int = 0) -> SourceResult:
        """The source with its new posterior, or a CheckError. The extra parameters are columns."""
        wanted, rng = Settings.load({"samples": samples}).samples, np.random.default_rng(seed)
        with managed_threads():
            history: list[Population] = []
            for finer in _FINER:
                target = self._target(finer)
                history = [target.evaluate(part.points) for part in history]
                history = history or [self._first_walkers(target, rng)]
                drawn = sample(target, _spread_out(target, history, rng), wanted, rng)
                population = drawn.population.take(rng.permutation(len(drawn.population.points)))
                usual, extra = target.split(population.points)
                sources = target.coordinates.to_sources(usual)[0]
                rows = np.r_[:_CHECKED, extra.argmin(axis=0), extra.argmax(axis=0)]
                exact = self._exact_values(sources[rows], extra[rows])
                error = float(np.abs(exact - population.log_likelihood[rows]).max())
                if error <= ERROR_LIMIT:
                    break
                parts = slice(WALKERS, 4 * WALKERS), slice(WALKERS // 2)
                history = [population.take(part) for part in parts]
            else:
                raise CheckError(
                    f"The likelihood of {self._waveform.name} errs by {error:.2g} in ln L. "
                    "Narrow the priors, or give `exact` to another sampler."
                )
        orbit, columns = self._usual.orbit, dict(zip(self._extra, extra.T, strict=True))
        log_prior = self._prior.log_column_density(all_columns(Source(*sources.T), orbit))
        columns["log_prior"] = log_prior + target.log_extra_prior(extra)
        columns["log_likelihood"] = population.log_likelihood
        checks = {"likelihood": "sparse", "log_likelihood_error": error}
        checks |= {"effective_samples": drawn.effective, "reweighting_efficiency": 1.0}
        found = with_samples(self._source, sources, orbit, self._prior, columns, checks)
        found.warnings += [
            f"The posterior reaches the prior's edge in {name}."
            for name, prior in self._extra.items()
            if prior.cuts_off(columns[name])
        ]
        return replace(
            found,
            waveform=self._waveform.name,
            log_evidence=drawn.evidence.log_value,
            log_evidence_error=drawn.evidence.error,
            prior=found.prior | {name: asdict(prior) for name, prior in self._extra.items()},
            load_recipe=None,
        )


def _spread_out(
    target: ExtendedTarget, history: list[Population], rng: np.random.Generator
) -> list[Population]:
    """A new parameter widens the posterior along its degeneracies, which the walkers must fill."""
    spreads: list[Array] = []
    for _ in range(_MOST_ROUNDS):
        history = explore(target, history, 1.0, rng)
        spreads.append(target.observables(Population.join(history).points).std(axis=0))
        if len(spreads) > 2 and np.all(spreads[-1] <= _SETTLED * spreads[-3]):
            break
    return history
