"""Time BBHx's heterodyned likelihood, and a run of Eryn on it without noise or spins."""

import time

import numpy as np
from bbhx.likelihood import HeterodynedLikelihood
from bbhx.utils.constants import PC_SI
from bbhx.utils.transform import LISA_to_SSB, SSB_to_LISA
from bbhx.waveformbuild import BBHWaveformFD
from eryn.ensemble import EnsembleSampler
from eryn.moves import StretchMove
from eryn.prior import ProbDistContainer, uniform_dist
from lisatools.detector import EqualArmlengthOrbits
from lisatools.sampling.moves.skymodehop import SkyMove
from lisatools.sensitivity import AET1SensitivityMatrix
from problem import Problem, fewest_nodes, microseconds

WALKERS, THINNING, SKY_JUMPS = 128, 10, 0.1
BATCHES = 64, 256, 1024


class MendedOrbits(EqualArmlengthOrbits):
    """BBHx 1.2.3 applies the delay to LISA twice, and gives each link the next arm's direction.

    Unless the orbits undo that, its posterior is not ours, and lacks the mirror sky mode.
    """

    @property
    def x_base(self):
        return super().x_base - np.mean(super().x_base, axis=1)[:, None]

    @property
    def n_base(self):
        arms = np.roll(super().x_base, -2, axis=1) - np.roll(super().x_base, -1, axis=1)
        directions, links = super().n_base, [self.LINKS.index(link) for link in (12, 23, 31)]
        directions[:, links] = arms / np.linalg.norm(arms, axis=2)[..., None]
        return directions


def arguments(rows):
    """BBHx's twelve, as rows. A reference frequency of zero stands for the amplitude's peak."""
    *intrinsic, distance, iota, psi, phase, longitude, latitude, merger = np.atleast_2d(rows).T
    rest = phase, 0 * phase, iota, longitude, latitude, psi, merger
    return np.array([*intrinsic, 1e6 * PC_SI * distance, *rest])


def to_walkers(rows):
    """Chirp mass, mass ratio, distance, cos ι, phase, and then time and sky in LISA's frame.

    Eryn does not wrap angles, so the phase, whose period is π, is kept about zero.
    """
    one, two, _, _, distance, iota, psi, phase, longitude, latitude, merger = rows.T
    merger, longitude, latitude, psi = SSB_to_LISA(merger, longitude, latitude, psi)
    phase = (phase + np.pi / 2) % np.pi - np.pi / 2
    angles = longitude % (2 * np.pi), np.sin(latitude), psi % np.pi
    chirp = (one * two) ** 0.6 / (one + two) ** 0.2
    return np.column_stack([chirp, two / one, distance, np.cos(iota), phase, merger, *angles])


def from_walkers(walkers):
    chirp, ratio, distance, cosine, phase, merger, longitude, sine, psi = walkers.T
    merger, longitude, latitude, psi = LISA_to_SSB(merger, longitude, np.arcsin(sine), psi)
    one = chirp * (1 + ratio) ** 0.2 / ratio**0.6
    rest = distance, np.arccos(cosine), psi, phase, longitude, latitude, merger
    return np.column_stack([one, one * ratio, 0 * one, 0 * one, *rest])


def sampled(likelihood, problem):
    """Shape (steps, walkers, 9). The walkers start in the posterior, so none is discarded."""
    centre, start = to_walkers(problem.truth[None])[0], to_walkers(problem.samples)
    start = start[np.abs(start[:, 4]) < np.pi / 4][:WALKERS]  # one of the copies in ψ and phase
    ranges = [np.multiply(centre[0], (0.9, 1.1)), (0.1, 1), (3e3, 1e5), (-1, 1)]
    ranges += [(-np.pi / 2, np.pi / 2), np.add(centre[5], (-2e3, 2e3))]
    ranges += [(0, 2 * np.pi), (-1, 1), (0, np.pi)]
    jump = SkyMove(ind_map={"cosinc": 3, "lam": 6, "sinbeta": 7, "psi": 8}, which="both")
    sampler = EnsembleSampler(
        WALKERS,
        len(ranges),
        lambda walkers: likelihood.get_ll(arguments(from_walkers(walkers))),
        ProbDistContainer({axis: uniform_dist(*ends) for axis, ends in enumerate(ranges)}),
        moves=[(StretchMove(), 1 - SKY_JUMPS), (jump, SKY_JUMPS)],
        vectorize=True,
    )
    sampler.run_mcmc(start[None, :, None], problem.steps // THINNING, thin_by=THINNING)
    return sampler.get_chain()["model_0"][:, 0, :, 0]


def main():
    problem, cpu = Problem(), {"force_backend": "cpu"}
    frequencies, tests = problem.frequencies, arguments(problem.tests)
    generator = BBHWaveformFD({"run_phenomd": True}, {"orbits": MendedOrbits(**cpu)}, **cpu)
    sensitivity = AET1SensitivityMatrix(frequencies, model="scirdv1")
    spectra = np.real(sensitivity.sens_mat)

    def signal_of(row):
        return generator(*arguments(row), freqs=frequencies, direct=True, squeeze=True)

    def heterodyned(data, nodes):
        return HeterodynedLikelihood(
            generator, frequencies, data, arguments(problem.truth)[:, 0], nodes,
            template_gen_kwargs={}, reference_gen_kwargs={}, sens_mat=sensitivity, **cpu,
        )  # fmt: skip

    def tuned(data):
        exact = problem.plain_sums(signal_of, data, spectra)
        return fewest_nodes(lambda n: heterodyned(data, n), lambda it: it.get_ll(tests), exact)

    signal = signal_of(problem.truth)
    likelihood, nodes, error = tuned(signal + problem.noise(spectra))

    def cost(size):
        batch = arguments(problem.samples[:size])
        return microseconds(lambda: likelihood.get_ll(batch), size)

    figures = {"nodes": nodes, "error": error, "single": cost(1), "batch": min(map(cost, BATCHES))}
    nodes, began = tuned(signal)[1], time.process_time()
    np.random.seed(0)  # noqa: NPY002, since Eryn draws from NumPy's global generator
    np.save(f"{problem.stem}.npy", sampled(heterodyned(signal, nodes), problem))
    problem.write(**figures, sampling_seconds=time.process_time() - began)


if __name__ == "__main__":
    main()
