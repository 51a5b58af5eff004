"""A dense bank about one fit: every shape, at the masses that keep it within a few radians.

It covers the fit's whole ridge, and the ridges beside it whose inspiral is a cycle out.
"""

import numpy as np

from ..arrays import Array
from ..likelihood.fstatistic import FStatistic
from ..physics.parameters import to_smooth
from ..physics.shifts import best_shift
from ..physics.trigonometry import phasors
from .peaks import Peak
from .shapes import Draws, shapes_of

_MASS_STEPS, _TIME_STEPS = np.arange(-7, 8), np.arange(-12, 13)
_LARGEST_MASS_STEP = 0.04  # in its log; a short signal's mass is set by more than its phase
_APART = 0.9  # match, under which two templates count as different peaks
_OTHER_SHAPE = 1.0  # distance in ln(mass ratio) and spins


def local_peaks(
    statistic: FStatistic, point: Array, minimal_match: float, count: int, by_shape: bool = False
) -> list[Peak]:
    """The best templates that are unlike each other, at the sky position of the centre, `point`.

    They differ in their waveforms, or else `by_shape`, which spreads them along one ridge.
    """
    f, (amplitude, phase), shapes = (
        statistic.frequencies,
        statistic.chirp,
        shapes_of(statistic.model.waveform, 1e5),
    )
    density = statistic.density(point)
    offsets = f - density @ f
    bandwidth = np.sqrt(density @ offsets**2)
    step = np.sqrt(4 * (1 - minimal_match))  # r.m.s. phase [rad] between neighbours

    def aligned(draws: Draws) -> tuple[Array, Array, Array]:
        """Amplitude and phase against the centre's, and the delay [s] that lines them up."""
        amplitudes, phases = shapes(draws, f)
        delays, _, rest = best_shift(phases - phase, f, density)
        return amplitudes / amplitude, rest, -delays

    which = np.arange(len(shapes.ratios))
    masses = np.exp(point[0]) / shapes.chirp_shares
    for _ in range(3):  # Gauss-Newton steps in ln(mass)
        here = aligned(Draws(which, masses))[1]
        change = (aligned(Draws(which, masses * 1.0001))[1] - here) / 1e-4
        stiffness = change**2 @ density + (step / _LARGEST_MASS_STEP) ** 2 / 100
        masses = masses * np.exp(np.clip(-(here * change) @ density / stiffness, -0.15, 0.15))
    spacing = np.minimum(step / np.sqrt(stiffness), _LARGEST_MASS_STEP)
    masses = masses[:, None] * np.exp(np.outer(spacing, _MASS_STEPS))
    draws = Draws(np.repeat(which, len(_MASS_STEPS)), masses.ravel())

    amplitudes, phases, delays = aligned(draws)
    amplitudes /= np.sqrt(amplitudes**2 @ density)[:, None] + 1e-300
    ratios = phasors(phases) * np.minimum(amplitudes, 1e3).astype(np.float32)
    shifts = _TIME_STEPS * step / (2 * np.pi * bandwidth)
    values = statistic.over_time(point, ratios, shifts)
    best_shifts, values = shifts[values.argmax(axis=1)], values.max(axis=1)
    order = np.argsort(-values)[: len(values) // 10]
    waves = ratios[order] * phasors(np.outer(-2 * np.pi * best_shifts[order], offsets))
    smooth = to_smooth(shapes.intrinsic(Draws(*(part[order] for part in draws))))
    times = point[4] + (delays + best_shifts)[order]
    peaks: list[Peak] = []
    left = np.ones(len(order), bool)
    while left.any() and len(peaks) < count:
        row = np.argmax(left)
        if by_shape:
            left &= np.linalg.norm(smooth[:, 1:] - smooth[row, 1:], axis=1) > _OTHER_SHAPE
        else:
            left &= np.abs(waves @ (waves[row].conj() * density)) < _APART
        left[row] = False
        peaks.append(Peak(np.r_[smooth[row], times[row], point[5:]], float(values[order[row]])))
    return peaks
