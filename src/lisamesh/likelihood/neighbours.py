"""Other mergers and glitches that overlap a source, whose fits were subtracted but are not exact.

To first order such a fit errs along its derivatives J. Marginalising over that error adds
J Jᵀ to the noise covariance, with J scaled to the prior's widths.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg

from ..arrays import Array
from ..data.covariance import Weighting
from ..physics.constants import HOUR, SOLAR_MASS
from ..physics.parameters import Source, chirp_mass
from ..physics.signal import SignalModel, last_frequency_seen
from ..physics.waveforms import frequency_at, time_to_merger

_STEPS = np.array([1e-7, 1e-7, *[1e-5] * 8, 1e-6])  # in units of the widths
_MOST_FREQUENCIES = 40_000


def source_derivatives(signal: Callable[[Source], Array], source: Source) -> Array:
    """J, with a row for each parameter."""
    widths = [source.mass_1, source.mass_2, 0.5, 0.5, source.luminosity_distance, *[1.0] * 5, 1e4]
    centre, rows = source.batch[0], []
    centre[5], centre[9] = np.clip(centre[5], 1e-4, 3.1414), np.clip(centre[9], -1.5707, 1.5707)
    for step, move in zip(_STEPS, np.diag(_STEPS * widths), strict=True):
        rows.append((signal(Source(*centre + move)) - signal(Source(*centre - move))) / (2 * step))
    return np.array(rows)


def coupling(
    model: SignalModel, weighting: Weighting, pair: tuple[Source, Source], span: tuple[float, float]
) -> float:
    """The greatest correlation between any two parameters' errors, one from each source.

    Holding one source fixed narrows the other's posterior by at most a factor √(1 - coupling²).
    """
    chirps = [chirp_mass(source.mass_1, source.mass_2) for source in pair]
    times = [source.coalescence_time for source in pair]
    first = [frequency_at(max(t - span[0], HOUR), c) for t, c in zip(times, chirps, strict=True)]
    ends = [
        min(
            model.waveform.last_frequency / ((source.mass_1 + source.mass_2) * SOLAR_MASS),
            frequency_at(t - span[1], c) if last_frequency_seen(t - span[1], c)[0] < 1 else np.inf,
        )
        for source, t, c in zip(pair, times, chirps, strict=True)
    ]
    low, high = max(min(first), 0.7 * weighting.low), min(max(ends), weighting.high)
    if high <= low:
        return 0.0
    # The frequencies are as dense as the two arrival times are far apart.
    coarse = np.geomspace(low, high, 1000)
    gaps = np.subtract(*(t - time_to_merger(coarse, c) for t, c in zip(times, chirps, strict=True)))
    shared = (coarse > 0.9 * max(first)) & (coarse < 1.1 * min(ends))
    needed = np.cumsum((3 * (np.abs(gaps) + HOUR) * shared + 200 / coarse) * np.gradient(coarse))
    count = int(min(needed[-1], _MOST_FREQUENCIES))
    f = np.interp(np.linspace(needed[0], needed[-1], count), needed, coarse)
    root = np.sqrt(4 * weighting(f) * weighting.used * np.gradient(f))
    bases = []
    for source, start, end in zip(pair, first, ends, strict=True):
        rows = source_derivatives(partial(model.spectrum, frequencies=f, origin=times[0]), source)
        rows = (rows * root * ((f >= start) & (f <= end))).reshape(len(rows), -1).view(float)
        bases.append(_orthonormal(rows, rows))
    return float(np.linalg.norm(bases[0] @ bases[1].T, 2))


def _orthonormal(rows: Array, weighted: Array) -> Array:
    """L⁻¹ weighted, where L Lᵀ = 1 + rows weightedᵀ."""
    values, vectors = linalg.eigh(rows @ weighted.T)
    return (vectors / np.sqrt(1 + np.maximum(values, 0))).T @ weighted


def marginalised(
    inverse_covariance: Callable[[Array], Array], rows: Array
) -> Callable[[Array], Array]:
    """(N + J Jᵀ)⁻¹ by Woodbury's formula. Each of the `rows` of Jᵀ is a series of A, E and T."""
    weighted = np.array([inverse_covariance(row).ravel() for row in rows])
    basis = _orthonormal(rows.reshape(len(rows), -1), weighted)

    def apply(series: Array) -> Array:
        return inverse_covariance(series) - (basis @ series.ravel() @ basis).reshape(series.shape)

    return apply
