"""The sparse likelihood: LAL's waveform for each source, at the compression's frequencies."""

from abc import abstractmethod

import numpy as np

from ..arrays import Array
from ..physics.parameters import Source, require_physical
from ..physics.response import to_blocks
from . import kernel
from .base import Likelihood
from .compression import Compression


class LocalLikelihood(Likelihood):
    """A likelihood that holds near a reference, and hands other sources to a slower one."""

    fallback: Likelihood

    @abstractmethod
    def attempt(self, sources: Array) -> tuple[Array, Array]:
        """ln L with no fallback, and for each source whether it can be trusted."""

    def evaluate(self, sources: Array) -> Array:
        values, trusted = self.attempt(sources)
        if np.count_nonzero(trusted) < len(trusted):  # quicker than `all` on a few rows
            values[~trusted] = self.fallback.evaluate(sources[~trusted])
        return values


def flat_waves(waves: Array) -> Array:
    """(n, harmonics, 3, frequencies) to one row a source, in the kernel's layout."""
    return to_blocks(waves.reshape(-1, *waves.shape[2:])).reshape(len(waves), -1)


class SparseLikelihood(LocalLikelihood):
    def __init__(self, compression: Compression) -> None:
        self.compression, self.fallback = compression, compression.exact
        self.orbit = compression.exact.orbit

    def attempt(self, sources: Array) -> tuple[Array, Array]:
        require_physical(Source(*sources.T)._asdict())
        arrays, sources = self.compression.arrays, np.ascontiguousarray(sources)
        values, trusted = np.empty(len(sources)), np.empty(len(sources), bool)
        for first in range(0, len(sources), 512):
            rows = slice(first, first + 512)
            waves = flat_waves(self.compression.waves(sources[rows, :4])).astype(np.float32)
            scratch = kernel.new_scratch(arrays)
            kernel.sparse_batch(sources[rows], waves, arrays, scratch, values[rows], trusted[rows])
        return values, trusted
