"""Time lisabeta's heterodyned likelihood. It has no call for a batch."""

from itertools import cycle

import numpy as np
from lisabeta.lisa import lisa, pyLISAnoise
from problem import Problem, fewest_nodes, microseconds

NAMES = "m1", "m2", "chi1", "chi2", "dist", "inc", "psi", "phi", "lambda", "beta", "Deltat"
CHANNELS = "TDIA", "TDIE", "TDIT"


def named(row):
    return dict(zip(NAMES, row.tolist(), strict=True))


def main():
    problem = Problem()
    frequencies, tests = problem.frequencies, [named(row) for row in problem.tests]
    model = {"approximant": problem.waveform, "minf": 1e-4, "maxf": 0.1, "t0": 0.0}
    model |= {"TDI": "TDIAET", "TDIrescaled": True, "LISAconst": "Proposal"}
    model["LISAnoise"] = {"InstrumentalNoise": "SciRDv1", "WDbackground": False, "WDduration": 0.0}

    def signal_of(row):
        channels = lisa.smbh_generate_AET_signal(
            named(row), frequencies, output_modes=False, **model
        )
        return np.array([channels[name] for name in CHANNELS])

    spectra = pyLISAnoise.evaluate_AET_psd(frequencies, TDIT=True, **model)
    spectra = np.array([spectra[name] for name in CHANNELS])
    noise = problem.noise(spectra)

    def build(nodes):
        data = dict(zip(CHANNELS, noise, strict=True), freq=frequencies)
        return lisa.LikelihoodLISASMBH_LinearResiduals(
            named(problem.truth), ngrid=nodes, nchan=3, data=data, data_noise_only=True, **model
        )

    exact = problem.plain_sums(signal_of, signal_of(problem.truth) + noise, spectra)
    likelihood, nodes, error = fewest_nodes(
        build, lambda built: np.array([built.lnL(source) for source in tests]), exact
    )
    sources = cycle(tests)
    cost = microseconds(lambda: likelihood.lnL(next(sources)))
    problem.write(nodes=nodes, error=error, single=cost, batch=cost)


if __name__ == "__main__":
    main()
