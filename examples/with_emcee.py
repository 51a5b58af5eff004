"""Sample one sky mode of a run's first source with emcee: python with_emcee.py OUT"""

import sys

import emcee
import numpy as np

import lisamesh

BOUNDS = {
    **{"chirp_mass": (1e4, 1e9), "mass_ratio": (0.05, 1), "luminosity_distance": (100, 5e7)},
    **dict.fromkeys(("spin_1z", "spin_2z"), (-0.99, 0.99)),
    **{"iota": (0, np.pi), "lisa_latitude": (-np.pi / 2, np.pi / 2)},
    **dict.fromkeys(("lisa_time", "lisa_longitude", "lisa_psi", "phase"), (-np.inf, np.inf)),
}


def sample(source, walkers=128, steps=3000):
    """A dictionary of columns. The prior is isotropic, and uniform in the rest."""
    log_likelihood, (low, high) = source.likelihood(), np.array(list(BOUNDS.values())).T

    def log_posterior(points):
        inside = np.all((points > low) & (points < high), axis=1)
        table, values = (
            dict(zip(BOUNDS, points[inside].T, strict=True)),
            np.full(len(points), -np.inf),
        )
        isotropic = np.log(np.sin(table["iota"]) * np.cos(table["lisa_latitude"]))
        values[inside] = log_likelihood(table) + isotropic
        return values

    rng = np.random.default_rng(1)
    widths = [1e-4 * min(source.samples[name].std(), 1) for name in BOUNDS]
    start = rng.normal([source.best_fit[name] for name in BOUNDS], widths, (walkers, len(BOUNDS)))
    sampler = emcee.EnsembleSampler(walkers, len(BOUNDS), log_posterior, vectorize=True)
    sampler.run_mcmc(start, steps, skip_initial_state_check=True)
    return dict(zip(BOUNDS, sampler.get_chain(discard=steps // 3, flat=True).T, strict=True))


if __name__ == "__main__":
    for name, values in sample(lisamesh.load_results(sys.argv[1]).sources[0]).items():
        print(f"{name:<20} {values.mean():.9g} ± {values.std():.3g}")
