"""Find the narrow lines of Galactic binaries in a record."""

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.special import gammainccinv

from ..arrays import Array
from ..physics.constants import DAY
from .correction import Lines
from .covariance import Weighting
from .periodograms import periodograms
from .record import TdiRecord

LONGEST_SEGMENT = 6 * DAY  # a line's Doppler shift is about as wide as this resolves
_SHORTEST_SEGMENT = DAY / 2  # less resolves none
_LEAKED = 1e-3  # Hz; below it, and in T, a gap's edges spread more power than there is noise
_FEWEST_SEGMENTS = 8  # end to end
_BLOCK = 64  # frequencies that share a floor
_CHANCE = 1e-3  # that noise lifts a frequency over the threshold
_VARIATION = 3.0  # of a line's mean power over that in its faintest third of the data
_SLOPE = 1.15  # allows for a floor that is not level across its block


def _blocks(values: Array) -> Array:
    spare = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % _BLOCK)]
    return np.pad(values, spare, "symmetric").reshape(*values.shape[:-1], -1, _BLOCK)


def _above_floor(ratios: Array, modes: float) -> Array:
    """The ratios over their floor where that is more than noise would give, and 1 elsewhere."""
    blocks, limit = _blocks(ratios), gammainccinv(modes, _CHANCE) / modes
    floor = np.median(blocks, axis=1, keepdims=True)
    for _ in range(4):
        floor = np.mean(blocks, axis=1, keepdims=True, where=blocks <= limit * floor)
    excess = (blocks / floor).ravel()[: len(ratios)]
    if excess.max() < _SLOPE * gammainccinv(modes, _CHANCE / len(ratios)) / modes:
        return np.ones(len(ratios))
    return np.where(maximum_filter1d(excess, 3) > limit, np.maximum(excess, 1), 1)


def lines_above_floor(spacing: float, ratios: Array, modes: Array) -> Lines:
    """`ratios` to a smooth spectrum has a row for each channel, of means over that many modes."""
    factors = np.array([_above_floor(*row) for row in zip(ratios, modes, strict=True)])
    if np.all(factors == 1):
        return Lines()
    return Lines(spacing, factors * gaussian_filter1d(1 / factors, _BLOCK, axis=1))


def find_lines(record: TdiRecord, smooth: Weighting) -> Lines:
    """From Welch's spectrum. A and E share their lines, because the constellation turns."""
    size = min(int(LONGEST_SEGMENT / record.step), record.size // _FEWEST_SEGMENTS)
    size = fft.prev_fast_len(size, real=True)
    if size * record.step < max(_SHORTEST_SEGMENT, 4 * _BLOCK / smooth.high):
        return Lines()
    unit = smooth.spectra(np.array([smooth.low]))[0, 0]
    _, f, power = periodograms(np.nan_to_num(record.channels), record.step, size, unit, smooth.high)
    if len(record.missing):  # a segment that is mostly gap would blur the lines
        starts = size // 2 * np.arange(power.shape[1])
        lost = np.diff(np.searchsorted(record.missing, [starts, starts + size]), axis=0)[0]
        power = power[:, lost <= max(size / 4, np.median(lost))]
    held = np.maximum(f, smooth.low / 2)
    bare = smooth.noise.spectra(held, smooth.detector, 0.01) * smooth.correction(held)
    power /= (bare / unit).astype(np.float32)[:, None]
    # Each segment is taken against its own floor, so that a burst cannot pass for many lines.
    blocks = _blocks(power)
    blocks /= np.median(blocks, axis=-1, keepdims=True) / np.log(2) + 1e-30
    parts = np.array_split(blocks.reshape(*power.shape[:2], -1)[..., : len(f)], 3, axis=1)
    thirds = np.array([part.mean(axis=1, dtype=float) for part in parts]) + 1e-30
    thirds[:, :2] = thirds[:, :2].mean(axis=1, keepdims=True)
    # A line is there all the time. A slow chirp moves on.
    steady = 1 + _VARIATION * np.maximum(thirds.min(axis=0) - 1, 0)
    ratios = np.minimum(thirds.mean(axis=0), steady)
    # Where the weights have a floor, at the nulls and in T, the noise's detail does not matter.
    ratios[(f < smooth.low) | (bare < 0.9 * smooth.spectra(held))] = 1
    if len(record.missing):
        ratios[2] = ratios[:, f < _LEAKED] = 1
    return lines_above_floor(f[1], ratios, np.array([2, 2, 1]) * power.shape[1] / 1.1)


def without_lines(record: TdiRecord, lines: Lines) -> Array:
    """The channels divided by the lines' factor. Their mean power is then the smooth spectrum."""
    period = fft.next_fast_len(record.size + int(lines.memory / record.step), real=True)
    spectra = fft.rfft(np.nan_to_num(record.channels), period)
    spectra /= lines(fft.rfftfreq(period, record.step))
    filtered = fft.irfft(spectra, period, overwrite_x=True)[:, : record.size]
    filtered[:, record.missing] = np.nan
    return filtered
