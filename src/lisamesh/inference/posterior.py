"""The loop that builds a likelihood, samples it and checks the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import CheckError
from ..likelihood.base import Likelihood
from ..likelihood.compression import Compression
from ..likelihood.exact import ExactLikelihood
from ..likelihood.meshfree import MeshfreeLikelihood, choose_probes
from ..physics.parameters import Source
from ..sampling.diagnostics import resample, weight_efficiency
from ..sampling.sampler import WALKERS, Samples, cool, explore, sample
from ..sampling.target import Population
from ..search.refine import Candidate
from .charts import Alignment
from .checks import ERROR_LIMIT, Errors, measure_errors
from .coordinates import Coordinates
from .start import starting_points
from .target import MergerTarget

Progress = Callable[[str, float], None]

TOLERANCE = 0.007  # on ‖error‖ in units of SNR; ln L errs by a few times as much
_ROUGH_TOLERANCE = 0.3
_ROUGH_MARGIN, _MARGIN = 3.0, 1.5
_EDGE = 0.9  # of the region's radius
_MOST_STAGES = 40
_ATTEMPTS = 4
_EXPLORERS = WALKERS // 2


@dataclass(frozen=True)
class Posterior:
    points: Array  # equally weighted, in the sampler's coordinates
    log_likelihood: Array
    effective_samples: float
    log_evidence: float
    log_evidence_error: float
    meshfree: MeshfreeLikelihood
    errors: Errors
    likelihood_name: str  # of the one that the samples follow
    rebuilds: int
    reweighting_efficiency: float = 1.0


class _State(NamedTuple):
    likelihood: MeshfreeLikelihood
    target: MergerTarget
    history: list[Population]


class Inference:
    """One merger's posterior. `run` returns one that has passed its checks, or raises."""

    def __init__(
        self,
        exact: ExactLikelihood,
        coordinates: Coordinates,
        rng: np.random.Generator,
        progress: Progress = lambda stage, share: None,
    ) -> None:
        self.exact, self.coordinates, self.rng, self.progress = exact, coordinates, rng, progress

    def run(self, candidate: Candidate, wanted: int, likelihood_name: str = "meshfree") -> Posterior:
        # Tempering widens the posterior, to find its far parts, but must not drown the signal.
        beta = float(np.clip(100 / max(candidate.snr, 1) ** 2, 0.25, 1))
        state = self._explore(starting_points(candidate, self.coordinates, beta, self.rng), beta)
        guide = self._sources(state.history)
        while beta < 1:
            self.progress("Cooling", beta)
            history, beta = cool(state.history, beta, WALKERS, self.rng)
            state = state._replace(history=explore(state.target, history, beta, self.rng))
            guide = self._sources(state.history) if beta < 0.75 else guide

        tolerance, margin, recompress = TOLERANCE, _MARGIN, False
        for attempt in range(_ATTEMPTS):
            self.progress("Building the likelihood", 0.0)
            state = self._rebuild(state, guide, tolerance, margin, recompress)
            samples = self._sample(state, wanted)
            self.progress("Checking", 0.0)
            sources = self._sources([samples.population])
            errors = measure_errors(state.likelihood, sources, self.rng)
            at_edge = np.mean(state.likelihood.radius(sources) > _EDGE) > 1e-4
            unresolved = np.mean(~state.likelihood.attempt(sources)[1]) > 1e-3
            recompress = bool(unresolved or errors.quadrature > ERROR_LIMIT / 2)
            if not (at_edge or recompress):
                posterior = _posterior(samples, state.likelihood, errors, attempt)
                if likelihood_name != "meshfree":
                    return self._reweighted(posterior, state, likelihood_name, wanted)
                if errors.total < ERROR_LIMIT:
                    return posterior
                if attempt:  # the waveform itself has a kink or a jump
                    return self._reweighted(posterior, state, "sparse", wanted)
            guide = np.vstack([self._thinned(guide), self._thinned(sources)])
            state = state._replace(history=_last_walkers(samples.population))
            margin *= 1.5 if at_edge else 1
            tolerance /= 3 if recompress or errors.total > ERROR_LIMIT else 1
        cause = "kept reaching its edge" if at_edge else f"errs by {errors.total:.2g} in ln L"
        raise CheckError(
            f"After {_ATTEMPTS} builds the likelihood still {cause}. Narrow the priors, or raise band.minimum."
        )

    def _sources(self, history: list[Population]) -> Array:
        return self.coordinates.to_sources(Population.join(history).points)[0]

    def _thinned(self, sources: Array) -> Array:
        return self.rng.permutation(sources)[:4000]

    def _targeting(self, likelihood: MeshfreeLikelihood, history: list[Population]) -> _State:
        """The same walkers under a new likelihood."""
        points = Population.join(history).points
        alignment = Alignment(self.coordinates, likelihood.compression, points)
        target = MergerTarget(self.coordinates, lambda s: likelihood.attempt(s)[0], alignment)
        return _State(likelihood, target, [target.evaluate(p.points) for p in history])

    def _rebuild(
        self, state: _State, guide: Array, tolerance: float, margin: float, recompress: bool
    ) -> _State:
        guide = np.vstack([self._thinned(guide), self._sources(state.history[-1:])])
        compression, probes = state.likelihood.compression, choose_probes(guide)
        pool = Population.join(state.history)
        fine = min(tolerance, TOLERANCE)
        if (
            recompress
            or abs(pool.log_likelihood.max() - compression.reference_log_likelihood) > 50
            or compression.representation_errors(probes).max() > max(2 * fine, tolerance / 3)
        ):
            best = self._sources([pool.take(np.argmax(pool.log_likelihood, keepdims=True))])
            compression = Compression(self.exact, Source(*best[0]), probes, fine)
        likelihood = MeshfreeLikelihood(compression, guide, tolerance, margin)
        return self._targeting(likelihood, state.history)

    def _explore(self, seeds: Array, beta: float) -> _State:
        """Run hot, growing the region as needed, until the population stops spreading or climbing."""
        self.progress("Exploring", 0.0)
        guide = self.coordinates.to_sources(seeds)[0]
        compression = Compression(self.exact, Source(*guide[0]), choose_probes(guide), TOLERANCE)
        likelihood = MeshfreeLikelihood(compression, guide, _ROUGH_TOLERANCE, 2 * _ROUGH_MARGIN)
        points = seeds[np.arange(_EXPLORERS) % len(seeds)]
        state = self._targeting(likelihood, [Population(points, *np.zeros((2, len(points))))])
        before, calm = np.inf, 0
        for stage in range(_MOST_STAGES):
            self.progress("Exploring", stage / (stage + 3))
            history = explore(state.target, self._without_stragglers(state.history, beta), beta, self.rng)
            state = state._replace(history=history)
            pool, sources = Population.join(history), self._sources(history)
            spreads = [np.std(chart.forward(pool.points)[0][:, :-1], axis=0) for chart in state.target.charts[:1]]
            now = np.append(np.log(spreads[0] + 1e-300), beta * pool.log_likelihood.mean() / 5)
            calm = calm + 1 if np.abs(now - before).max() < 0.12 else 0
            before = now
            at_edge = np.mean(state.likelihood.radius(sources) > 0.8) > 2e-3
            unresolved = np.mean(~state.likelihood.attempt(sources)[1]) > 0.05
            if at_edge or unresolved:
                state, calm = self._rebuild(state, sources, _ROUGH_TOLERANCE, _ROUGH_MARGIN, False), 0
            if calm and stage >= 2:
                break
        return state

    def _without_stragglers(self, history: list[Population], beta: float) -> list[Population]:
        """Walkers left hopelessly far below the others start again from where those are."""
        last = history[-1]
        height = beta * last.log_likelihood + last.log_prior
        lost = height < np.quantile(height, 0.75, method="higher") - 25
        rows = np.where(lost, self.rng.choice(np.flatnonzero(~lost), len(lost)), np.arange(len(lost)))
        return [*history[:-1], last.take(rows)]

    def _sample(self, state: _State, wanted: int) -> Samples:
        pool = Population.join(state.history[::-1])
        pool = pool.take(np.isfinite(pool.log_likelihood))
        history = [pool, pool.take(np.arange(WALKERS) % len(pool.points))]
        return sample(state.target, history, wanted, self.rng, lambda x: self.progress("Sampling", x))

    def _reweighted(self, posterior: Posterior, state: _State, name: str, wanted: int) -> Posterior:
        """Importance-resample with a slower likelihood, which the samples then follow."""
        other: Likelihood = self.exact if name == "exact" else state.likelihood.fallback
        efficiency = 1.0
        while True:
            # About one row for each effective sample that is needed, as each call is dear.
            share = min(1.0, 2 * wanted / efficiency / posterior.effective_samples)
            rows = self.rng.permutation(len(posterior.points))[: max(50, int(share * len(posterior.points)))]
            sources, values = self.coordinates.to_sources(posterior.points[rows])[0], np.empty(len(rows))
            for part in np.array_split(np.arange(len(rows)), 50):
                values[part] = other.evaluate(sources[part])
                self.progress(f"Reweighting with {name}", (part[-1] + 1) / len(rows))
            log_weights = values - posterior.log_likelihood[rows]
            efficiency = weight_efficiency(log_weights)
            if efficiency < 0.3:
                raise CheckError(
                    f"Reweighting with the {name} likelihood keeps only {efficiency:.0%} of the "
                    "samples, so the waveform cannot be interpolated here. Narrow the priors."
                )
            kept = resample(log_weights, len(rows), self.rng)
            correlated = 1 / posterior.effective_samples - 1 / len(posterior.points) + 1 / len(rows)
            effective = len(rows) / np.sum(np.bincount(kept) ** 2) / correlated
            if effective >= wanted:
                break
            posterior = _posterior(
                self._sample(state, int(1.2 * max(wanted, posterior.effective_samples) * wanted / effective)),
                state.likelihood, posterior.errors, posterior.rebuilds,
            )  # fmt: skip
        return replace(
            posterior,
            points=posterior.points[rows[kept]],
            log_likelihood=values[kept],
            effective_samples=float(effective),
            log_evidence=posterior.log_evidence + np.logaddexp.reduce(log_weights) - np.log(len(rows)),
            errors=Errors(0.0, 0.0 if name == "exact" else posterior.errors.quadrature),
            likelihood_name=name,
            reweighting_efficiency=efficiency,
        )


def _last_walkers(population: Population) -> list[Population]:
    return [population.take(slice(-8 * WALKERS, -WALKERS)), population.take(slice(-WALKERS, None))]


def _posterior(samples: Samples, meshfree: MeshfreeLikelihood, errors: Errors, rebuilds: int) -> Posterior:
    points, _, log_likelihood = samples.population
    return Posterior(
        points, log_likelihood, samples.effective, *samples.evidence, meshfree, errors, "meshfree", rebuilds
    )
