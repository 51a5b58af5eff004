"""The noise, measured from a record: a smooth spectrum, lines, and a slow drift in time.

S(f, t) = model(f) × smooth(f) × lines(f) × drift(f, t)
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import RectBivariateSpline
from scipy.ndimage import median_filter
from scipy.special import gammainccinv

from ..arrays import Array
from ..physics.constants import DAY
from ..physics.parameters import Source, chirp_mass
from ..physics.waveforms import time_to_merger
from .correction import Correction, Lines
from .covariance import Weighting, inpainted
from .gaps import runs
from .lines import find_lines, without_lines
from .periodograms import periodograms, piece_between_gaps, piece_size
from .record import TdiRecord
from .simulation import draw_noise
from .smoothing import smooth_log_power

_CELL_WIDTH, _SMOOTH_WIDTH = 0.07, 0.2  # in ln f
_CELLS_PER_BAND = 5  # a band's level drifts as one
_DRIFT_STEP, _DRIFT_WIDTH = 3 * DAY, 22 * DAY
_BURST_CHANCE, _BURST_MARGIN = 1e-4, 1.3
_SHRINK = 4  # of the pieces, at most, to fit between gaps
_LONGEST_FILL, _REFILLS = 0.4, 2  # in cycles of the band's lowest frequency; and rounds
_CAP = 1.5  # times the level at high frequencies
_FAINTEST = 0.1  # of the median; less is the work of a filter, which took the signal out as well


@dataclass(frozen=True, eq=False)
class NoiseEstimate:
    """The long-term weighting, and ln(drift) on a grid of shape (3, frequencies, times)."""

    weighting: Weighting
    frequencies: Array = field(default_factory=lambda: np.array([1e-5, 1.0]))
    times: Array = field(default_factory=lambda: np.array([0.0, 1.0]))
    log_drift: Array = field(default_factory=lambda: np.zeros((3, 2, 2)))

    @cached_property
    def _splines(self) -> list[RectBivariateSpline]:
        axes, order = (np.log(self.frequencies), self.times), min(3, len(self.frequencies) - 1)
        return [RectBivariateSpline(*axes, grid, kx=order, ky=1) for grid in self.log_drift]

    def drift(self, frequencies: Array, times: Array) -> Array:
        """The spectra at these times over the long-term ones; the two arguments broadcast."""
        x, t = np.broadcast_arrays(np.log(frequencies), times)
        return np.exp([spline.ev(x, t) for spline in self._splines])

    def along(self, source: Source) -> Weighting:
        """With each frequency's noise taken at the time when this source emits it."""
        correction = self.weighting.correction
        f, chirp = correction.frequencies, chirp_mass(source.mass_1, source.mass_2)
        drift = self.drift(f, source.coalescence_time - time_to_merger(f, chirp))
        local = replace(correction, factors=correction.factors * drift)
        return replace(self.weighting, correction=local)

    @cached_property
    def capped(self) -> "NoiseEstimate":
        """Without drift, and without what stands above the level at high frequencies.

        A slow chirp that is still in the data passes for noise. In that noise its early part counts
        for so little that a wrong fit seems good.
        """
        correction = self.weighting.correction
        level = _CAP * max(correction.factors[0, -1], 1)
        lower = replace(
            correction, factors=np.minimum(correction.factors, [[level], [level], [np.inf]])
        )
        return NoiseEstimate(replace(self.weighting, correction=lower))


class _Cells:
    """Power over the model's, in cells of shape (3, times, frequencies) that leave out bursts."""

    def __init__(self, channels: Array, step: float, model: Weighting) -> None:
        size = piece_size(channels, step, model.low, _SHRINK)
        unit = model.spectra(np.array([model.low]))[0, 0]
        self.times, f, power = periodograms(channels, step, size, unit, model.high)
        bins = np.flatnonzero(f >= max(0.7 * model.low, 1.5 * f[1]))
        bins = bins[model.is_clear_of_nulls(f[bins])]
        f = f[bins]
        ratios = power[..., bins] / (model.noise.spectra(f, model.detector) / unit)[:, None]
        # At low frequencies a cell is two bins wide.
        place = np.log(f + 2 * (f[1] - f[0]) / _CELL_WIDTH) / _CELL_WIDTH
        starts = np.unique((place - place[0]).astype(int), return_index=True)[1]
        self.widths = np.diff(starts, append=len(f))
        self.x = np.add.reduceat(np.log(f), starts) / self.widths
        self.power = np.add.reduceat(ratios, starts, axis=-1) / self.widths
        self.modes = np.where(np.isnan(self.power), 0, self.widths / 2)
        self.power = np.nan_to_num(self.power)
        self.bands = np.arange(0, max(len(starts) - 2, 1), _CELLS_PER_BAND)
        self._drop_bursts()

    def in_bands(self, level: Array | float = 1.0) -> tuple[Array, Array]:
        """The sums of power / level and of the modes, shape (3, times, bands)."""
        parts = self.power * self.modes / level, self.modes
        total, modes = (np.add.reduceat(part, self.bands, axis=-1) for part in parts)
        return total, modes

    def _drop_bursts(self) -> None:
        total, modes = self.in_bands()
        full = np.maximum(modes.max(axis=1, keepdims=True), 1)
        whole = modes[0, :, 0] > 0
        usual = np.median(total[:, whole], axis=1, keepdims=True)
        power = np.where(whole[:, None], total, usual) / full
        reach = int(min(10 * DAY / (self.times[1] - self.times[0]), len(self.times) / 2))
        typical = np.apply_along_axis(median_filter, 1, power, 2 * reach + 1, mode="mirror")
        limit = _BURST_MARGIN * gammainccinv(full, _BURST_CHANCE) / gammainccinv(full, 0.5)
        quiet = power <= limit * typical
        self.modes *= np.repeat(quiet, np.diff(self.bands, append=len(self.x)), axis=-1)

    def long_term(self, at: Array) -> Array:
        """ln(power) against ln f, shape (3, len(at)). A and E share theirs."""
        total, modes = (self.power * self.modes).sum(axis=1), self.modes.sum(axis=1)
        curves = []
        for rows in (slice(2), slice(2, 3)):
            count = modes[rows].sum(axis=0)
            mean = total[rows].sum(axis=0) / np.maximum(count, 1e-9)
            curve = smooth_log_power(self.x, mean, count, _SMOOTH_WIDTH, at, free_level=True)
            curves.append(curve)
        curves[0] = np.maximum(curves[0], np.median(curves[0]) + np.log(_FAINTEST))
        curves[1] = np.maximum(curves[1], np.median(curves[0]) + np.log(_FAINTEST))
        return np.array(curves)[[0, 0, 1]]

    def log_drift(self, at: Array) -> Array:
        """Shape (3, bands, len(at))."""
        starts = np.unique(self.times // _DRIFT_STEP, return_index=True)[1]
        times = np.add.reduceat(self.times, starts) / np.diff(starts, append=len(self.times))
        total, modes = (
            np.add.reduceat(part, starts, axis=1).swapaxes(1, 2).reshape(-1, len(starts))
            for part in self.in_bands(np.exp(self.long_term(self.x))[:, None])
        )
        curves = [
            smooth_log_power(times, power, count, _DRIFT_WIDTH, at)
            for power, count in zip(total / np.maximum(modes, 1e-9), modes, strict=True)
        ]
        return np.reshape(np.maximum(curves, np.log(_FAINTEST)), (3, -1, len(at)))


def _filled(record: TdiRecord, weighting: Weighting) -> TdiRecord:
    """With short gaps filled by a draw of this noise, given the data around them."""
    draw = draw_noise(record, np.random.default_rng(0), weighting.spectra)
    to_nyquist = replace(weighting, high=1 / record.step)
    channels = draw + inpainted(to_nyquist, record.step, record.channels - draw)
    for first, stop in zip(*runs(record.missing), strict=True):
        if (stop - first) * record.step * weighting.low > _LONGEST_FILL:
            channels[:, first:stop] = np.nan
    return replace(record, channels=channels)


def estimate_noise(record: TdiRecord, model: Weighting, resolve_lines: bool) -> NoiseEstimate:
    """Lines need long segments, which loud mergers spoil. Unresolved, they raise the level."""

    def corrected(cells: _Cells, lines: Lines) -> Weighting:
        x = np.linspace(cells.x[0], cells.x[-1] + _CELL_WIDTH / 2, 100)
        return replace(model, correction=Correction(np.exp(x), np.exp(cells.long_term(x)), lines))

    if not piece_between_gaps(record.channels, record.step, model.low, _SHRINK):
        # What is filled in follows the last estimate, so each round goes only part of the way.
        holed, record = record, _filled(record, model)
        for _ in range(_REFILLS):
            cells = _Cells(record.channels, record.step, model)
            record = _filled(holed, corrected(cells, Lines()))
    cells, lines = _Cells(record.channels, record.step, model), Lines()
    if resolve_lines:
        lines = find_lines(record, corrected(cells, lines))
        if np.any(lines.factors != 1):
            cells = _Cells(without_lines(record, lines), record.step, model)
    duration = record.end - record.start
    times = np.linspace(0, duration, int(duration / _DRIFT_STEP) + 2)
    centres = np.add.reduceat(cells.x, cells.bands) / np.diff(cells.bands, append=len(cells.x))
    # The outermost bands are repeated, so that the drift levels off towards the edges.
    x = np.concatenate([centres[:1] - 1, centres, centres[-1:] + 1])
    log_drift = np.pad(cells.log_drift(times), ((0, 0), (1, 1), (0, 0)), "edge")
    return NoiseEstimate(corrected(cells, lines), np.exp(x), record.start + times, log_drift)
