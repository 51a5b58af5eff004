"""A bank of mergers with all their harmonics, for a source whose (2,2) fit these may have misled.

Each harmonic has a free amplitude in A and in E. On a grid that is even in ln f, a change of total
mass only moves a template along the grid, so one table of shapes serves every mass.
"""

from functools import cache

import numpy as np

from ..arrays import Array
from ..likelihood.spectrum import Spectrum
from ..physics.constants import SOLAR_MASS
from ..physics.parameters import from_smooth, to_smooth
from ..physics.signal import SignalModel
from ..physics.waveforms import Waveform
from .peaks import Peak
from .shapes import spread_shapes

MERGER_BAND = 0.022, 0.25  # frequency × total mass
_SHAPES, _SMALLEST_RATIO, _MASS = 400, 0.045, 1e6
_STEP, _MASS_STRIDE, _MOST_SHIFT = 0.02, 2, 40  # in ln f; the last two in such steps
_DELAYS = np.arange(-70, 71, 2.5)  # in total masses
_APART = np.array([0.25, 0.6, 0.7])  # in ln(chirp mass), ln(mass ratio) and the primary's spin
_BINS = int(np.log(MERGER_BAND[1] / MERGER_BAND[0]) / _STEP)


@cache
def _table(waveform: Waveform) -> tuple[Array, Array]:
    """The shapes' masses and spins, and their harmonics on the grid."""
    ratios, spins = spread_shapes(_SHAPES, _SMALLEST_RATIO)
    intrinsic = np.column_stack([_MASS / (1 + ratios), _MASS * ratios / (1 + ratios), spins])
    steps = np.arange(-_MOST_SHIFT, _BINS + _MOST_SHIFT) + 0.5
    frequencies = MERGER_BAND[0] / (_MASS * SOLAR_MASS) * np.exp(_STEP * steps)
    table = np.array([waveform(row, frequencies) for row in intrinsic])
    return intrinsic, (table / (np.abs(table).max(axis=2, keepdims=True) + 1e-300)).astype(
        np.complex64
    )


def merger_peaks(model: SignalModel, spectrum: Spectrum, point: Array, count: int) -> list[Peak]:
    """The best templates that are unlike each other, within a factor 2 of this point's mass."""
    mass = from_smooth(point[:4])[:2].sum()
    f, seconds = spectrum.frequencies, mass * SOLAR_MASS
    place = np.log(f * seconds / MERGER_BAND[0]) / _STEP
    binning = (np.floor(place)[:, None] == np.arange(_BINS)).astype(np.float32)
    response = model.detector.common_factor(f)
    response *= np.exp(-2j * np.pi * f * (point[4] - spectrum.time))
    weight = (spectrum.weight[0] * np.abs(response) ** 2) @ binning
    scale = np.sqrt(weight.max()) + 1e-300
    centres = MERGER_BAND[0] * np.exp(_STEP * (np.arange(_BINS) + 0.5))
    data = (spectrum.overlap[:2] * response.conj() / scale) @ binning
    data = data.T[:, :, None] * np.exp(2j * np.pi * np.outer(centres, _DELAYS))[:, None]
    data, weight = (
        data.reshape(_BINS, -1).astype(np.complex64),
        (weight / scale**2).astype(np.float32),
    )

    intrinsic, table = _table(model.waveform)
    shifts, powers = np.arange(-_MOST_SHIFT, _MOST_SHIFT + 1, _MASS_STRIDE), []
    for shift in shifts + _MOST_SHIFT:
        templates = table[..., shift : shift + _BINS].conj()
        gram = ((templates * weight) @ templates.conj().swapaxes(1, 2)).astype(complex)
        gram += (1e-3 * gram + 1e-12) * np.eye(table.shape[1])
        unit = np.linalg.inv(np.linalg.cholesky(gram)).astype(np.complex64) @ templates
        overlaps = (unit.reshape(-1, _BINS) @ data).reshape(len(table), -1, len(_DELAYS))
        powers.append(np.sum(overlaps.real**2 + overlaps.imag**2, axis=1))
    values, delays = np.max(powers, axis=2).ravel() / 2, _DELAYS[np.argmax(powers, axis=2).ravel()]
    smooth = np.tile(to_smooth(intrinsic), (len(shifts), 1))
    smooth[:, 0] += np.log(mass / _MASS) + _STEP * shifts.repeat(len(table))
    peaks = []
    for _ in range(count):
        best = np.argmax(values)
        found = np.r_[smooth[best], point[4] + seconds * delays[best], point[5:7]]
        peaks.append(Peak(found, float(values[best])))
        values[are_alike(smooth, found)] = -np.inf
    return peaks


def are_alike(points: Array, point: Array) -> Array:
    return np.all(np.abs(points[..., :3] - point[:3]) < _APART, axis=-1)
