"""The F-statistic: the (2,2) likelihood, maximised over distance, inclination, psi and phase.

The signal is linear in the complex amplitudes of its two circular polarisations,

    a± = [(1 ± cos ι) / 2]² exp(-2i phase ± 2i psi) / distance,

which leaves a point of seven coordinates: the four of `to_smooth`, then the time, longitude and
latitude in the LISA frame.
"""

from abc import ABC, abstractmethod
from functools import lru_cache, partial

import numpy as np

from ..arrays import Array
from ..physics.frames import all_columns, source_from_columns
from ..physics.orbits import Orbit
from ..physics.parameters import Source, from_smooth, to_smooth
from ..physics.response import LANES, Response
from ..physics.signal import SignalModel
from ..physics.unwrapping import chirps
from ..physics.waveforms import Waveform
from .spectrum import Cut, Spectrum

_BINS = 192
_LEAST_SEEN = 1e-4  # share of a combination of bins that is taken to be in the data


def _seen_part(cut: Cut, whitened: Array, starts: Array) -> tuple[Array, Array]:
    """The root of the Gram matrix of a whitened carrier's normalised bins, and its inverse."""
    labels = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(whitened)))[cut.band]
    touched = np.arange(labels[0], len(starts))
    pieces = (labels == touched[:, None]) * whitened[cut.band].astype(np.complex64)
    gram = np.eye(len(starts), dtype=complex)
    lost = whitened[cut.band].conj() * (pieces - cut.kept(pieces))
    gram[labels[0] :, labels[0] :] -= np.add.reduceat(lost, np.searchsorted(labels, touched), 1).T
    values, vectors = np.linalg.eigh(gram[labels[0] :, labels[0] :])
    roots = np.array([np.eye(len(starts), dtype=complex)] * 2)
    for root, power in zip(roots, (0.5, -0.5), strict=True):
        scaled = vectors * np.maximum(values, _LEAST_SEEN) ** power
        root[labels[0] :, labels[0] :] = (scaled @ vectors.conj().T).T
    return roots[0], roots[1]


def _ratio(waveform: Waveform, frequencies: Array, reference: Array, intrinsic: bytes) -> Array:
    return waveform(np.frombuffer(intrinsic), frequencies)[0] / reference


def point_of(source: Source, orbit: Orbit) -> Array:
    """The seven coordinates of one source, or of each in a batch."""
    columns = all_columns(source, orbit)
    place = [columns[name] for name in ("lisa_time", "lisa_longitude", "lisa_latitude")]
    return np.concatenate([to_smooth(source.intrinsic), np.transpose(place)], axis=-1)


def bin_starts(frequencies: Array) -> Array:
    edges = np.geomspace(frequencies[0], frequencies[-1], _BINS + 1)[:-1]
    return np.unique(np.searchsorted(frequencies, edges))


class BinnedStatistic(ABC):
    """A log likelihood that is a sum of squares."""

    model: SignalModel
    spectrum: Spectrum
    frequencies: Array  # of the bins
    _data: Array

    @abstractmethod
    def residuals(self, points: Array) -> Array:
        """The whitened data less the best template at each point, as real numbers."""

    @abstractmethod
    def sources(self, points: Array) -> Array:
        """The best source at each point, shape (n, 11)."""

    def value(self, residuals: Array) -> Array:
        """ln L, which at a peak is half the squared SNR."""
        return (np.vdot(self._data, self._data).real - np.sum(residuals**2, axis=-1)) / 2

    def excess(self, point: Array) -> float:
        """The SNR² that the fit leaves in A and E, over the noise's by five standard deviations."""
        left = self.residuals(point[None]).reshape(3, -1)[:2]
        modes = np.count_nonzero(self._data.reshape(3, -1)[:2])
        return float(np.sum(left**2) - 2 * modes - 10 * np.sqrt(modes))

    def inconsistency(self, point: Array, bands: int) -> float:
        """Allen's χ², for 2 (bands - 1) degrees of freedom: is the SNR spread as the fit's is?"""
        residual = self.residuals(point[None]).view(complex).reshape(-1, len(self.frequencies))
        fit = self._data.reshape(residual.shape) - residual
        power = np.sum(np.abs(fit) ** 2, axis=0)
        band = (bands * (np.cumsum(power) - power / 2) / (power.sum() + 1e-300)).astype(int)
        starts = np.unique(np.minimum(band, bands - 1), return_index=True)[1]
        overlaps = np.add.reduceat(np.sum(fit.conj() * residual, axis=0), starts)
        return float(np.sum(np.abs(overlaps) ** 2 / (np.add.reduceat(power, starts) + 1e-300)))


class FStatistic(BinnedStatistic):
    """Holds for points whose waveforms differ slowly in frequency from the one at `centre`."""

    def __init__(self, model: SignalModel, spectrum: Spectrum, centre: Array) -> None:
        self.model, self.spectrum = model, spectrum
        intrinsic, time, all_frequencies = from_smooth(centre[:4]), centre[4], spectrum.frequencies
        carrier = model.waveform(intrinsic, all_frequencies)[0]
        carrier *= model.detector.common_factor(all_frequencies)
        carrier *= np.exp(-2j * np.pi * all_frequencies * (time - spectrum.time))
        if cut := spectrum.cut:  # the bins' steps would spread a loud merger back into the data
            root = np.sqrt(spectrum.weight[0, cut.band])
            carrier[cut.band] = cut.shortened(root * carrier[cut.band]) / root
        starts = bin_starts(all_frequencies)
        power = spectrum.weight * np.abs(carrier) ** 2
        power += 1e-30 * power.max()
        binned = np.add.reduceat(power, starts, axis=1)
        frequencies = np.add.reduceat(power[0] * all_frequencies, starts) / binned[0]
        data = np.add.reduceat(spectrum.overlap * carrier.conj(), starts, axis=1) / np.sqrt(binned)

        spare = (0, -len(starts) % LANES)  # filled with weightless bins
        self._seen = None
        if cut:
            sizes = np.repeat(binned[0], np.diff(starts, append=len(carrier)))
            whitened = np.sqrt(power[0] / sizes) * np.exp(1j * np.angle(carrier))
            seen, inverse = _seen_part(cut, whitened, starts)
            self._seen, data = np.pad(seen, spare), data @ inverse
        self.frequencies = np.pad(frequencies, spare, "edge")
        self._data = np.pad(data, ((0, 0), spare)).ravel()
        amplitude, phase, delays = (
            part[0] for part in chirps(model.waveform, intrinsic[None], self.frequencies)
        )
        self.chirp = amplitude[0] + 1e-15 * amplitude.max(), phase[0]
        reference = self.chirp[0] * np.exp(1j * phase[0])
        gain = np.pad(np.sqrt(binned), ((0, 0), spare))
        # Steps across the sky or in time leave masses and spins as they were.
        self._ratio = lru_cache(256)(partial(_ratio, model.waveform, self.frequencies, reference))
        self._response = Response(
            model.detector, model.waveform, self.frequencies, time, delays, gain
        )

    def _face_on(self, points: Array) -> Source:
        columns = dict(zip(Source._fields, from_smooth(points[:, :4]).T, strict=False))
        columns.update(
            zip(("lisa_time", "lisa_longitude", "lisa_latitude"), points.T[4:], strict=True)
        )
        fixed = {"luminosity_distance": 1.0, "iota": 0.0, "phase": 0.0, "lisa_psi": 0.0}
        return source_from_columns(columns | fixed, self.model.detector.orbit)._replace(psi=0.0)

    def _polarisations(self, source: Source) -> Array:
        """The response to each circular one, shape (sources, 2, channels, bins)."""
        both = np.repeat(source.batch, 2, axis=0)
        both[1::2, Source._fields.index("iota")] = np.pi
        return self._response(both)[:, 0].reshape(len(both) // 2, 2, 3, -1)

    def _sums(self, point: Array) -> tuple[Array, Array]:
        """Each bin's overlaps of the two polarisations with the data and with each other."""
        basis, data = self._polarisations(self._face_on(point[None]))[0], self._data.reshape(3, -1)
        basis /= np.abs(basis).max()
        seen = basis
        if self._seen is not None:
            seen, data = basis @ self._seen @ self._seen.conj().T, data @ self._seen.conj().T
        return np.sum(basis.conj() * data, axis=1), np.einsum("pcb,qcb->pqb", basis.conj(), seen)

    def density(self, centre: Array) -> Array:
        """Each bin's share of the SNR²."""
        power = np.maximum(np.trace(self._sums(centre)[1]).real, 0)
        return power / power.sum()

    def over_time(self, centre: Array, ratios: Array, shifts: Array) -> Array:
        """F for waveforms that are `ratios` times the centre's, at each of these delays [s]."""
        overlaps, grams = self._sums(centre)
        turns = np.exp(2j * np.pi * np.outer(self.frequencies, shifts))
        kernels = (overlaps[..., None] * turns).astype(np.complex64)
        one, two = ratios.conj() @ kernels
        (a, b), (c, d) = np.tensordot(grams, np.abs(ratios) ** 2, (2, 1))[..., None]
        a, cross, d = a.real, (b + c.conj()) / 2, d.real
        top = d * np.abs(one) ** 2 + a * np.abs(two) ** 2 - 2 * (one.conj() * cross * two).real
        return top / np.maximum(a * d - np.abs(cross) ** 2, 1e-3 * np.abs(a * d) + 1e-300) / 2

    def _signals(self, source: Source, response: Array) -> Array:
        """Whitened, shape (sources, polarisations, channels × bins)."""
        ratio = np.array([self._ratio(row.tobytes()) for row in source.intrinsic])
        basis = response * ratio[:, None, None]
        if self._seen is not None:
            basis = basis.reshape(-1, len(self._seen)) @ self._seen
        return basis.reshape(*response.shape[:2], -1)

    def at_best_distance(self, source: Source) -> tuple[Array, Array]:
        """That distance and the `residuals` there, with all other parameters as they are given."""
        signals = self._signals(source, self._response(source.batch))[:, 0]
        norms = np.sum(np.abs(signals) ** 2, axis=1)
        scales = np.maximum((signals.conj() @ self._data).real / norms, 1e-12)
        residuals = self._data - scales[:, None] * signals
        return source.luminosity_distance / scales, residuals.view(float)

    def _solve(self, points: Array) -> tuple[Source, Array, Array]:
        source = self._face_on(points)
        basis = self._signals(source, self._polarisations(source))
        conjugate = basis.conj()
        gram = conjugate @ basis.swapaxes(1, 2)
        gram += (1e-12 * gram[:, :1, :1] + 1e-300) * np.eye(2)
        amplitudes = np.linalg.solve(gram, conjugate @ self._data[:, None]).swapaxes(1, 2)
        return source, amplitudes[:, 0], self._data - (amplitudes @ basis)[:, 0]

    def residuals(self, points: Array) -> Array:
        return self._solve(points)[2].view(float)

    def sources(self, points: Array) -> Array:
        source, amplitudes, _ = self._solve(points)
        right, left = np.sqrt(np.abs(amplitudes.T)) + 1e-150
        plus, minus = np.angle(amplitudes.T)
        return source._replace(
            luminosity_distance=np.minimum((right + left) ** -2.0, 1e12),
            iota=np.arccos((right - left) / (right + left)),
            psi=(plus - minus) / 4 % np.pi,
            phase=-(plus + minus) / 4 % (2 * np.pi),
        ).batch
