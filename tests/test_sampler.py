"""The sampler on distributions whose moments and evidence are known."""

import numpy as np
import pytest
from scipy import stats

from lisamesh.sampling.diagnostics import (
    NormalScores,
    drift,
    effective_mode_samples,
    effective_samples,
)
from lisamesh.sampling.mixture import Mixture
from lisamesh.sampling.moves import EigenJump, UniformJump, metropolis
from lisamesh.sampling.sampler import Sweep, cool, explore, sample
from lisamesh.sampling.target import Population
from lisamesh.threads import managed_threads

PRIOR_VOLUME = 40.0**3 * 2 * np.pi


class Plain:
    periods, sheets = np.array([0, 0, 0, 2 * np.pi]), 1
    blocks, curved = (np.arange(2), np.arange(2, 4)), np.arange(2)

    def forward(self, points):
        return np.column_stack([points, np.zeros(len(points))]), np.zeros(len(points))

    def inverse(self, y):
        return y[:, :-1], np.zeros(len(y))


class Known:
    """A thin banana, two unequal modes far apart, and an angle that peaks on its seam."""

    charts = (Plain(),)

    def evaluate(self, points):
        x, y, z, angle = points.T
        modes = np.logaddexp(
            np.log(0.8) + stats.norm.logpdf(z, 5, 0.1), np.log(0.2) + stats.norm.logpdf(z, -5, 0.3)
        )
        density = (
            stats.norm.logpdf(x)
            + stats.norm.logpdf(y, x**2, 0.05)
            + modes
            + stats.vonmises.logpdf(angle, 4)
        )
        return Population(
            points, np.where(abs(points).max(axis=1) < 20, -np.log(PRIOR_VOLUME), -np.inf), density
        )

    def mirror(self, points, rng):
        return points * [1, 1, -1, 1]

    def modes(self, points):
        return points[:, 2] > 0

    def observables(self, points):
        return np.column_stack([points[:, :3], np.sin(points[:, 3]), np.cos(points[:, 3])])

    def draw(self, count, rng):
        x, left = rng.normal(size=count), rng.random(count) < 0.2
        z = np.where(left, rng.normal(-5, 0.3, count), rng.normal(5, 0.1, count))
        return np.column_stack(
            [x, rng.normal(x**2, 0.05), z, rng.vonmises(0, 4, count) % (2 * np.pi)]
        )


def assert_distributed(points, effective):
    x, y, z, angle = points[:: -(-len(points) // int(effective))].T
    assert stats.kstest(x, "norm").pvalue > 1e-4
    assert stats.kstest((y - x**2) / 0.05, "norm").pvalue > 1e-4
    assert stats.kstest((angle + np.pi) % (2 * np.pi) - np.pi, stats.vonmises(4).cdf).pvalue > 1e-4
    assert np.mean(z < 0) == pytest.approx(0.2, abs=4 * 0.4 / np.sqrt(len(z)))


def test_every_move_leaves_the_distribution_alone():
    rng, target = np.random.default_rng(0), Known()
    badly_fitted = target.draw(2000, rng) * [1, 1.05, 1, 1]
    for move in Sweep(target, [target.evaluate(badly_fitted)] * 2, 1.0, 6, rng).moves:
        start = population = target.evaluate(target.draw(4000, rng))
        for _ in range(12):
            population = metropolis(target, population, move, 1.0, rng)
        assert np.any(population.points != start.points)
        assert_distributed(population.points, 4000)


@pytest.mark.parametrize("side", [5, -5])
def test_samples_and_evidence_from_a_start_in_either_mode(side):
    rng, target, beta = np.random.default_rng(1), Known(), 0.25
    history = [target.evaluate(rng.normal([0, 0, side, 1], 0.02, (512, 4)))]
    for _ in range(5):
        history = explore(target, history, beta, rng)
    while beta < 1:
        history, beta = cool(history, beta, rng)
        history = explore(target, history, beta, rng)
    samples = sample(target, history, 10_000, rng)
    assert samples.effective >= 10_000
    assert_distributed(samples.population.points, samples.effective)
    assert samples.evidence.error < 0.02
    assert samples.evidence.log_value == pytest.approx(
        -np.log(PRIOR_VOLUME), abs=4 * samples.evidence.error
    )


def test_a_mixture_draws_sheets_as_its_density_says():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000) + rng.choice([-8, 8], 4000)
    mixture = Mixture(np.column_stack([x, 2 * (x > 0)]), 3, 4, rng)
    drawn, grid = mixture.draw(20_000, rng), np.linspace(0, 30, 3001)
    shares = [np.exp(mixture.log_density(np.c_[grid, k + 0 * grid])).sum() / 100 for k in range(3)]
    counted = [np.mean((drawn[:, 0] > 0) & (drawn[:, 1] == k)) for k in range(3)]
    np.testing.assert_allclose(counted, shares, atol=0.01)
    assert shares[2] > 20 * shares[0] > 0
    either = np.exp(mixture.log_density(np.c_[grid, 0 * grid], any_sheet=True)).sum() / 100
    assert either == pytest.approx(sum(shares), rel=1e-4)


def test_effective_samples_of_an_autoregressive_chain():
    rng, memory, chains = np.random.default_rng(2), 0.8, np.empty((400, 2000, 1))
    chains[0] = rng.normal(size=(2000, 1))
    for step in range(1, 400):
        chains[step] = memory * chains[step - 1] + np.sqrt(1 - memory**2) * rng.normal(
            size=(2000, 1)
        )
    assert effective_samples(chains) == pytest.approx(
        chains.size * (1 - memory) / (1 + memory), rel=0.1
    )
    assert drift(chains) < 4 < drift(chains + np.linspace(0, 0.1, 400)[:, None, None])


def test_walkers_stuck_in_modes_count_once_each():
    rng = np.random.default_rng(3)
    chains = rng.normal(size=(200, 500, 1)) + 100 * rng.integers(2, size=(500, 1))
    assert effective_samples(chains) == pytest.approx(500, rel=0.01)


def test_a_small_mode_that_nobody_leaves_is_not_converged():
    stuck = np.tile(np.arange(1000) < 20, (100, 1))
    mixing = np.random.default_rng(4).random((100, 1000)) < 0.02
    assert effective_mode_samples(stuck) < 4000 < 100_000 < effective_mode_samples(mixing)


@pytest.mark.parametrize(
    "move", [EigenJump(np.diag([1, 0.3, 0.1, 0])), UniformJump(np.r_[0.3, 0.3, 0.3, 0])]
)
def test_the_searchs_jumps_leave_the_distribution_alone(move):
    rng, target = np.random.default_rng(0), Known()
    x, z = rng.normal(size=4000), rng.normal(5, 0.1, 4000)
    start = population = target.evaluate(np.c_[x, rng.normal(x**2, 0.05), z, 0 * z])
    for _ in range(40):
        population = metropolis(target, population, move, 1.0, rng)
    x, y, z, _ = population.points.T
    assert np.mean(np.any(population.points != start.points, axis=1)) > 0.9
    assert min(stats.kstest(v, "norm").pvalue for v in (x, (y - x**2) / 0.05, (z - 5) / 0.1)) > 1e-3


def test_a_few_far_walkers_do_not_rule_the_effective_samples():
    chains = np.random.default_rng(5).normal(size=(50, 1000, 1))
    chains[:, :2] += 30
    scores = NormalScores(chains[:10].reshape(-1, 1))
    assert effective_samples(chains) < 2000
    assert effective_samples(np.array([scores(step) for step in chains])) > 20_000
    assert scores(np.array([[-1.0], [0], [1]]))[:, 0] == pytest.approx([-1, 0, 1], abs=0.05)


def test_a_mixture_covers_tails_better_when_it_knows_the_target():
    rng = np.random.default_rng(6)

    def banana(count):
        x, y = rng.normal(size=(2, count))
        return np.c_[x, x**2 + 0.05 * y, 0 * x], -(x**2 + y**2) / 2

    (fitted, known), (unseen, heights) = banana(5000), banana(50_000)
    plain, told = (
        np.quantile(heights - Mixture(fitted, 1, 12, rng, given).log_density(unseen), 0.995)
        for given in (None, known)
    )
    assert told < plain - 0.2


def test_samples_do_not_depend_on_the_number_of_threads():
    def drawn(threads):
        rng, target = np.random.default_rng(7), Known()
        target.charts = [*target.charts] * 3
        with managed_threads(threads):
            return sample(target, [target.evaluate(target.draw(2000, rng))], 1000, rng).population

    np.testing.assert_array_equal(drawn(1).points, drawn(2).points)
