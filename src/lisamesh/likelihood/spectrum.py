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
    fall: float  # share of the segment in which a wave can be ended without leaving the band

    @property
    def band(self) -> slice:
        return slice(-len(self.turn), None)

    def _windowed(self, whitened: Array, middle: float, width: float) -> Array:
        size = fft.next_fast_len(len(self.turn) + min(len(self.turn), 2000))
        ramp = np.clip((middle * size - np.arange(size)) / max(width * size, 1) + 0.5, 0, 1)
        turn = self.turn.astype(whitened.dtype)
        series = fft.ifft(whitened * turn, size)
        series *= np.sin(np.pi / 2 * ramp) ** 2
        return fft.fft(series, overwrite_x=True)[..., : len(turn)] * turn.conj()

    def kept(self, whitened: Array) -> Array:
        """The part of these spectra on `band` that comes before the end."""
        return self._windowed(whitened, self.share, 0.0)

    def shortened(self, whitened: Array) -> Array:
        """The same in the data, but ended smoothly soon after them, before it grows much louder."""
        return self._windowed(whitened, self.share + self.fall, self.fall)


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
