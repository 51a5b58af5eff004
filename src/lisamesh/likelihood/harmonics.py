"""A binned likelihood of all harmonics, in the form that least squares needs.

A point is the F-statistic's seven coordinates, then ι, ln distance, lisa_psi and phase.
"""

from functools import lru_cache

import numpy as np

from ..arrays import Array
from ..physics.frames import all_columns, source_from_columns
from ..physics.orbits import Orbit
from ..physics.parameters import Source, from_smooth
from ..physics.response import LANES, Response
from ..physics.signal import SignalModel
from ..physics.unwrapping import emissions
from .fstatistic import BinnedStatistic, bin_starts, point_of
from .spectrum import Spectrum

_NAMES = ("lisa_time", "lisa_longitude", "lisa_latitude", "iota", "distance", "lisa_psi", "phase")
_MOST_EQUAL = -0.02  # ln(mass ratio) of the carriers; at equal masses odd harmonics have no phase


def full_point_of(source: Source, orbit: Orbit) -> Array:
    psi = all_columns(source, orbit)["lisa_psi"]
    rest = source.iota, np.log(source.luminosity_distance), psi, source.phase
    return np.concatenate([point_of(source, orbit), np.transpose(rest)], axis=-1)


class HarmonicStatistic(BinnedStatistic):
    """Holds near the masses and spins of `centre`. The data start at `start`, and have no cut."""

    def __init__(self, model: SignalModel, spectrum: Spectrum, centre: Array, start: float) -> None:
        self.model, self.spectrum, f, time = model, spectrum, spectrum.frequencies, centre[4]
        intrinsic = from_smooth(np.minimum(centre[:4], [np.inf, _MOST_EQUAL, 1, 1]))
        starts = bin_starts(f)

        def carriers_at(frequencies: Array) -> Array:
            strain = model.waveform(intrinsic, frequencies)
            floor = 1e-5 * np.abs(strain).max(axis=0) + 1e-40
            return (np.abs(strain) + floor) * np.exp(1j * np.angle(strain))

        carriers = carriers_at(f) * model.detector.common_factor(f)
        carriers *= np.exp(-2j * np.pi * f * (time - spectrum.time))
        power = spectrum.weight[0] * np.sum(np.abs(carriers) ** 2, axis=0) + 1e-300
        means = np.add.reduceat(power * f, starts) / np.add.reduceat(power, starts)
        delays = emissions(model.waveform, intrinsic[None], means)[1][0]
        carriers *= np.repeat(time + delays > start, np.diff(starts, append=len(f)), axis=1)

        # Shapes are (channels, bins, harmonics, ...).
        products = carriers.conj()[:, None] * carriers
        gram = np.array([np.add.reduceat(products * w, starts, axis=-1) for w in spectrum.weight])
        gram = gram.transpose(0, 3, 1, 2)
        sizes = np.einsum("cbhh->cbh", gram).real
        self._root = np.linalg.cholesky(
            gram + (1e-9 * sizes + 1e-30)[..., None] * np.eye(len(carriers))
        )
        overlaps = np.add.reduceat(spectrum.overlap[:, None] * carriers.conj(), starts, axis=-1)
        self._data = np.linalg.solve(self._root, overlaps.swapaxes(1, 2)[..., None])[..., 0]
        self._data = self._data.swapaxes(1, 2).ravel()

        reference, spare = carriers_at(means), (0, -len(means) % LANES)
        self._ratio = lru_cache(256)(
            lambda row: model.waveform(np.frombuffer(row), means) / reference
        )
        self._response = Response(
            model.detector, model.waveform, np.pad(means, spare, "edge"), time,
            np.pad(delays, ((0, 0), spare), "edge"), np.ones((3, 1)),
        )  # fmt: skip
        self.frequencies = means

    def sources(self, points: Array) -> Array:
        columns = dict(zip(Source._fields, from_smooth(points[:, :4]).T, strict=False))
        columns |= zip(_NAMES, points.T[4:], strict=True)
        columns["luminosity_distance"] = np.exp(columns.pop("distance"))
        return source_from_columns(columns, self.model.detector.orbit).batch

    def rescaled(self, points: Array) -> Array:
        """The points at their best distances."""
        data = self._data.view(float)
        signals = data - self.residuals(points)
        factors = np.maximum(signals @ data / np.sum(signals**2, axis=1), 1e-3)
        return points - np.outer(np.log(factors), np.arange(points.shape[1]) == 8)

    def residuals(self, points: Array) -> Array:
        sources = self.sources(points)
        ratios = np.array([self._ratio(row[:4].tobytes()) for row in sources])
        signals = self._response(sources)[..., : len(self.frequencies)] * ratios[:, :, None]
        whitened = signals.transpose(2, 3, 0, 1) @ self._root.conj()
        return (self._data - whitened.transpose(2, 0, 3, 1).reshape(len(points), -1)).view(float)
