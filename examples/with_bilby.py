"""Sample a few parameters of a run's first source with bilby: python with_bilby.py OUT"""

import sys

import bilby

import lisamesh


class LisaLikelihood(bilby.Likelihood):
    def __init__(self, source):
        super().__init__()
        self.function = source.likelihood()

    def log_likelihood(self, parameters):
        return float(self.function(parameters)[0])


def sample(source, free=("chirp_mass", "luminosity_distance"), outdir="bilby_out"):
    """With uniform priors on the `free` parameters, and the others at the best fit."""
    names = "chirp_mass mass_ratio spin_1z spin_2z luminosity_distance iota psi phase lisa_time"
    names += " ecliptic_longitude ecliptic_latitude"
    priors = {name: source.best_fit[name] for name in names.split()}
    for name in free:
        priors[name] = bilby.prior.Uniform(source.samples[name].min(), source.samples[name].max())
    options = {"sampler": "dynesty", "sample": "unif", "nlive": 300, "check_point": False}
    return bilby.run_sampler(LisaLikelihood(source), priors, outdir=outdir, seed=1, **options)


if __name__ == "__main__":
    print(sample(lisamesh.load_results(sys.argv[1]).sources[0]).posterior.describe())
