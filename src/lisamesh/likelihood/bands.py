"""The banded model, in which the response is one complex number in each band and channel.

With C that number, z the overlap of the bare waveform with the data, and σ² its norm,

    (d|h) = Re Σ C z(t),    (h|h) = Σ |C|² σ².
"""

from abc import abstractmethod
from itertools import pairwise

import numpy as np
from scipy import fft
from scipy.special import i0e

from ..arrays import Array
from ..errors import CheckError
from ..meshfree.quadrature import ORDER, Panels
from ..physics.band_response import BandResponse, band_carrier
from ..physics.frames import lisa_time
from ..physics.parameters import Source, require_physical
from ..physics.response import LANES, Response
from ..physics.unwrapping import chirps
from .base import Likelihood
from .exact import ExactLikelihood

_TOP = 0.1  # Hz, where evenly spaced bands end, whatever the source
_COARSE_POINTS = 64 * LANES
_PANEL_PHASE = 2.0  # rad across a panel, which its points then follow to 2e-7


class PhaseSeparable(Likelihood):
    """A (2,2) likelihood whose overlap z is known as a complex number, z ∝ exp(-2i phase)."""

    @abstractmethod
    def overlaps(self, sources: Array) -> tuple[Array, Array]:
        """z, whose real part is (d|h), and (h|h)."""

    def evaluate(self, sources: Array) -> Array:
        overlap, norm = self.overlaps(sources)
        return overlap.real - norm / 2

    @property
    def over_phase(self) -> Likelihood:
        """The same, marginalised over a uniform phase."""
        return _OverPhase(self)


class _OverPhase(Likelihood):
    def __init__(self, whole: PhaseSeparable) -> None:
        self.whole, self.orbit = whole, whole.orbit

    def evaluate(self, sources: Array) -> Array:
        return marginalised_over_phase(*self.whole.overlaps(sources))


def marginalised_over_phase(overlap: Array, norm: Array) -> Array:
    """ln I₀(|z|) - (h|h)/2, the log of the likelihood's mean over all phases."""
    return np.log(i0e(np.abs(overlap))) + np.abs(overlap) - norm / 2


class Bands(PhaseSeparable):
    """The model summed over every frequency. The bands arrive when the reference's do."""

    def __init__(self, exact: ExactLikelihood, reference: Source, count: int, spacing: str) -> None:
        model, grid, weighting = exact.model, exact.grid, exact.weighting
        if len(model.waveform.harmonics) > 1 or not model.detector.has_equal_arms:
            raise CheckError(
                "The banded likelihood needs equal arms and one harmonic. Use meshfree."
            )
        self.waveform, self.orbit, self.reference = model.waveform, exact.orbit, reference
        self.time = float(lisa_time(reference, exact.orbit))
        if self.time > grid.end:
            raise CheckError("The banded likelihood needs a merger in the data. Use meshfree.")
        low, high = model.band(reference.intrinsic, self.time, grid)
        bins = grid.bins(max(low, 0.5 * weighting.low), min(high, 1.1 * weighting.high))
        self.frequencies = f = grid.frequencies[bins]
        self.coarse = np.geomspace(f[0], f[-1], _COARSE_POINTS)
        self.chirp = chirps(self.waveform, reference.intrinsic[None], self.coarse)
        delays = self.chirp.time[0, 0]

        strain = self.waveform(reference.intrinsic, f)[0]
        self._phase = np.exp(1j * np.angle(strain))
        gain = model.gain(f, grid) * band_carrier(model.detector, f)
        gain *= grid.switch(self.time + np.interp(f, self.coarse, delays))
        gain *= np.exp(-2j * np.pi * f * (self.time - grid.start))

        def transform(weighted: Array) -> Array:
            return fft.rfft(weighted, grid.period)[:, bins].conj() * 2 / (grid.period * grid.step)

        self._data = transform(exact.weighted_data) * gain
        # Taken through N⁻¹ along the reference's track, the weights know the ends, gaps and lines.
        size = np.abs(strain) + 1e-5 * np.abs(strain[0]) * (f / f[0]) ** (-7 / 6)
        track = gain * size * self._phase
        weighted = exact.inverse_covariance(grid.to_series(track * np.ones((3, 1)), bins))
        self._weights = (transform(weighted) * track).real / size**2

        power = weighting(self.coarse) * weighting.used * self.coarse
        power *= np.abs(model.gain(self.coarse, grid) * self.chirp.amplitude[0, 0]) ** 2
        power *= (self.time + delays > grid.start) & (self.time + delays < grid.end)
        on_coarse = Response(
            model.detector, self.waveform, self.coarse, self.time, delays[None], np.ones((3, 1))
        )(reference.batch)[0, 0]
        density = np.sum(power * np.abs(on_coarse) ** 2, axis=0)
        self.density = density / density.sum()
        if spacing == "snr":
            # All links share a delay, whose error is the same all over the posterior.
            varying = on_coarse * band_carrier(model.detector, self.coarse)
            edges = _edges_by_snr(self.coarse, power, varying, count)
        else:
            edges = np.geomspace(weighting.low, _TOP, count + 1)
        # Bands that the signal does not reach are left out, and the first takes in the soft edge.
        first, last = max(np.searchsorted(edges, f[0]) - 1, 0), np.searchsorted(edges, f[-1])
        self.edges = edges[first : last + 1]
        self._starts = np.append(0, np.searchsorted(f, self.edges[1:-1]))
        arrivals = np.interp(np.sqrt(self.edges[1:] * self.edges[:-1]), self.coarse, delays)
        self.response = BandResponse(model.detector, self.waveform, self.edges, self.time, arrivals)

    def overlaps(self, sources: Array) -> tuple[Array, Array]:
        require_physical(Source(*sources.T)._asdict())
        f, sizes = self.frequencies, np.diff(self._starts, append=len(self.frequencies))
        overlaps, norms = np.empty(len(sources), complex), np.empty(len(sources))
        for i, source in enumerate(sources):
            factors, delay = self.response(source[None])
            signal = self.waveform(source[:4], f)[0] * np.exp(-2j * np.pi * f * delay)
            signal = np.repeat(factors[0].T, sizes, axis=1) * signal
            overlaps[i] = np.sum(self._data * signal)
            norms[i] = np.sum(self._weights * np.abs(signal) ** 2)
        return overlaps, norms

    def quadrature(self, reach: Array) -> tuple[Array, Array, Array, list[slice]]:
        """A few frequencies, their weights in z and in σ², and which belong to each band.

        They hold for waveforms, divided by the reference's phase, that arrive within `reach`
        seconds of it at each of the `coarse` frequencies.
        """
        f = self.frequencies
        limits = np.concatenate([f[:1], self.edges[1:-1], f[-1:]])
        widths = _PANEL_PHASE / (2 * np.pi * np.interp(limits[:-1], self.coarse, reach))
        counts = np.ceil(np.diff(limits) / np.minimum(widths, limits[:-1] / 25)).astype(int)
        places = np.append(0, np.cumsum(counts))
        edges = np.interp(np.arange(places[-1] + 1), places, limits)
        shares = np.sin(np.pi * (np.arange(ORDER) + 0.5) / (2 * ORDER)) ** 2
        points = (edges[:-1, None] + np.outer(np.diff(edges), shares)).ravel()
        basis = Panels(edges, points, np.ones(len(points))).on(f)
        own = [slice(*ends) for ends in pairwise(ORDER * places)]
        return points, basis.collect(self._data * self._phase), basis.collect(self._weights), own


def _edges_by_snr(f: Array, power: Array, response: Array, count: int) -> Array:
    """Edges that leave the least SNR in the model's error.

    A band errs by its SNR² × (the response's change across it)² / 12. The sum is least when the
    edges' density is the cube root of the SNR² density times the response's squared slope.
    """
    density = np.cbrt(np.sum(power * np.abs(np.gradient(response, axis=1)) ** 2, axis=0))
    total = np.cumsum(density + 1e-6 * density.max())
    return np.interp(np.linspace(total[0], total[-1], count + 1), total, f)
