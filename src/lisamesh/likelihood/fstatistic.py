"""The F-statistic: the (2,2) likelihood, maximised over distance, inclination, psi and phase.

The signal is linear in the complex amplitudes of its two circular polarisations,

    a± = [(1 ± cos ι) / 2]² exp(-2i phase ± 2i psi) / distance,

which leaves a point of seven coordinates: the four of `to_smooth`, then the time, longitude and
latitude in the LISA frame.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..physics.frames import source_from_columns
from ..physics.parameters import Source, from_smooth
from ..physics.response import LANES, Response
from ..physics.signal import SignalModel
from ..physics.waveforms import chirps

_BINS = 192


class Spectrum(NamedTuple):
    """Data at increasing frequencies: (d|h) = Re Σ overlap h*, and (h|h) = Σ weight |h|²."""

    frequencies: Array
    overlap: Array  # shape (3, frequencies), for an h whose time origin is `time`
    weight: Array
    time: float

    def above(self, frequency: float) -> "Spectrum":
        first = min(np.searchsorted(self.frequencies, frequency), len(self.frequencies) - LANES)
        kept = slice(max(first, 0), None)
        return Spectrum(
            self.frequencies[kept], self.overlap[:, kept], self.weight[:, kept], self.time
        )


class FStatistic:
    """Holds for points whose waveforms differ slowly in frequency from the one at `centre`."""

    def __init__(self, model: SignalModel, spectrum: Spectrum, centre: Array) -> None:
        self.model, self.spectrum = model, spectrum
        intrinsic, time, all_frequencies = from_smooth(centre[:4]), centre[4], spectrum.frequencies
        carrier = model.waveform(intrinsic, all_frequencies)[0]
        carrier *= model.detector.common_factor(all_frequencies)
        carrier *= np.exp(-2j * np.pi * all_frequencies * (time - spectrum.time))
        edges = np.geomspace(all_frequencies[0], all_frequencies[-1], _BINS + 1)[:-1]
        starts = np.unique(np.searchsorted(all_frequencies, edges))
        power = spectrum.weight * np.abs(carrier) ** 2
        power += 1e-30 * power.max()
        binned = np.add.reduceat(power, starts, axis=1)
        frequencies = np.add.reduceat(power[0] * all_frequencies, starts) / binned[0]
        data = np.add.reduceat(spectrum.overlap * carrier.conj(), starts, axis=1) / np.sqrt(binned)

        spare = (0, -len(starts) % LANES)  # filled with weightless bins
        self._frequencies = np.pad(frequencies, spare, "edge")
        self._data = np.pad(data, ((0, 0), spare)).ravel()
        amplitude, phase, delays = (
            part[0] for part in chirps(model.waveform, intrinsic[None], self._frequencies)
        )
        self._reference = (amplitude[0] + 1e-15 * amplitude.max()) * np.exp(1j * phase[0])
        gain = np.pad(np.sqrt(binned), ((0, 0), spare))
        self._response = Response(
            model.detector, model.waveform, self._frequencies, time, delays, gain
        )

    def _face_on(self, points: Array) -> Source:
        columns = dict(zip(Source._fields, from_smooth(points[:, :4]).T, strict=False))
        columns.update(
            zip(("lisa_time", "lisa_longitude", "lisa_latitude"), points.T[4:], strict=True)
        )
        fixed = {"luminosity_distance": 1.0, "iota": 0.0, "phase": 0.0, "lisa_psi": 0.0}
        return source_from_columns(columns | fixed, self.model.detector.orbit)._replace(psi=0.0)

    def _solve(self, points: Array) -> tuple[Source, Array, Array]:
        source = self._face_on(points)
        strains: dict[bytes, Array] = {}
        for row in source.intrinsic:
            if row.tobytes() not in strains:
                strains[row.tobytes()] = self.model.waveform(row, self._frequencies)[0]
        ratio = np.array([strains[row.tobytes()] for row in source.intrinsic]) / self._reference
        both = np.repeat(source.batch, 2, axis=0)
        both[1::2, Source._fields.index("iota")] = np.pi
        basis = self._response(both)[:, 0].reshape(len(points), 2, 3, -1) * ratio[:, None, None]
        basis = basis.reshape(len(points), 2, -1)
        conjugate = basis.conj()
        gram = conjugate @ basis.swapaxes(1, 2)
        gram += (1e-12 * gram[:, :1, :1] + 1e-300) * np.eye(2)
        amplitudes = np.linalg.solve(gram, conjugate @ self._data[:, None]).swapaxes(1, 2)
        return source, amplitudes[:, 0], self._data - (amplitudes @ basis)[:, 0]

    def residuals(self, points: Array) -> Array:
        """The whitened data less the best template at each point, as real numbers."""
        return self._solve(points)[2].view(float)

    def value(self, residuals: Array) -> Array:
        """F, which is the maximised ln L and half the squared SNR."""
        return (np.vdot(self._data, self._data).real - np.sum(residuals**2, axis=-1)) / 2

    def sources(self, points: Array) -> Array:
        """The best source at each point, shape (n, 11)."""
        source, amplitudes, _ = self._solve(points)
        right, left = np.sqrt(np.abs(amplitudes.T)) + 1e-150
        plus, minus = np.angle(amplitudes.T)
        return source._replace(
            luminosity_distance=np.minimum((right + left) ** -2.0, 1e12),
            iota=np.arccos((right - left) / (right + left)),
            psi=(plus - minus) / 4 % np.pi,
            phase=-(plus + minus) / 4 % (2 * np.pi),
        ).batch
