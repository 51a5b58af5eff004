"""Data in the frequency domain, with what is needed to overlap them with one chirp."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from ..arrays import Array
from ..physics.response import LANES


class Cut(NamedTuple):
    """The data's ends and gaps, as the evenly spaced highest frequencies of a `Spectrum` see them.

    The whitening filter is causal, so ending the data just ends the whitened signal. At their start
    and after a gap the filter also has to settle, which this leaves out.
    """

    turn: Array  # the filter's phase at those frequencies, and a shift to their segment's start
    present: Array  # from 0 to 1, for each of the segment's samples
    fall: float  # share of the segment in which a wave can be ended without leaving the band

    @property
    def band(self) -> slice:
        return slice(-len(self.turn), None)

    @property
    def _shares(self) -> Array:
        """The times at which a band's series is sampled, as shares of the segment."""
        size = fft.next_fast_len(len(self.turn) + min(len(self.turn), 2000))
        return np.arange(size) / size

    def _windowed(self, whitened: Array, window: Array) -> Array:
        turn = self.turn.astype(whitened.dtype)
        series = fft.ifft(whitened * turn, len(window))
        series *= window
        return fft.fft(series, overwrite_x=True)[..., : len(turn)] * turn.conj()

    def kept(self, whitened: Array) -> Array:
        """The part of these spectra on `band` that is in the data."""
        count, shares = len(self.present), self._shares
        edges = count * (np.append(shares, 1) - shares[1] / 2)
        so_far = np.interp(edges, np.arange(count) + 0.5, np.cumsum(self.present))
        return self._windowed(whitened, np.diff(so_far) / np.diff(edges))

    def shortened(self, whitened: Array) -> Array:
        """The same in the data, but ended smoothly soon after them, before it grows much louder."""
        end = 1 - np.argmax(self.present[::-1] > 0) / len(self.present)
        ramp = np.clip((end - self._shares) / self.fall + 1.5, 0, 1)
        return self._windowed(whitened, np.sin(np.pi / 2 * ramp) ** 2)


class Spectrum(NamedTuple):
    """(d|h) = Re Σ overlap h*, and (h|h) = Σ weight |h|² less what a `cut` takes out."""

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
