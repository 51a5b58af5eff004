"""Data in the frequency domain, with what is needed to overlap them with one chirp."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from ..arrays import Array
from ..physics.response import LANES


class Cut(NamedTuple):
    """The data's end, as the evenly spaced highest frequencies of a `Spectrum` see it.

    The whitening filter is causal, so ending the data just ends the whitened signal.
    """

    turn: Array  # the filter's phase at those frequencies, and a shift to their segment's start
    share: float  # of the segment that comes before the end

    @property
    def band(self) -> slice:
        return slice(-len(self.turn), None)

    def kept(self, whitened: Array) -> Array:
        """The part of these spectra on `band` that comes before the end."""
        size = fft.next_fast_len(2 * len(self.turn))
        series = fft.ifft(whitened * self.turn, size)
        series *= np.clip(self.share * size + 0.5 - np.arange(size), 0, 1)
        return fft.fft(series)[..., : len(self.turn)] * self.turn.conj()


class Spectrum(NamedTuple):
    """(d|h) = Re Σ overlap h*, and (h|h) = Σ weight |h|² less what comes after a `cut`."""

    frequencies: Array  # increasing
    overlap: Array  # shape (3, frequencies), for an h whose time origin is `time`
    weight: Array
    time: float
    cut: Cut | None = None

    def above(self, frequency: float) -> "Spectrum":
        first = min(np.searchsorted(self.frequencies, frequency), len(self.frequencies) - LANES)
        kept = slice(max(first, 0), None)
        f, cut = self.frequencies[kept], self.cut
        cut = cut and cut._replace(turn=cut.turn[-len(f) :])
        return Spectrum(f, self.overlap[:, kept], self.weight[:, kept], self.time, cut)

    def _weighted(self, signal: Array) -> Array:
        root = np.sqrt(self.weight)
        whitened = root * signal
        if self.cut:
            whitened[:, self.cut.band] = self.cut.kept(whitened[:, self.cut.band])
        return root * whitened

    def with_signal(self, signal: Array) -> "Spectrum":
        """A subtracted signal put back. Errors in the weights then vanish at that signal."""
        return self._replace(overlap=self.overlap + self._weighted(signal))

    def log_likelihood(self, signal: Array) -> float:
        return float(np.vdot(signal, self.overlap - self._weighted(signal) / 2).real)
