"""The part of a change in the waveform that a change of time, phase or distance could mimic."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..physics.shifts import best_shift
from .meshfree import MeshfreeLikelihood
from .sparse import flat_waves


class Alignment:
    """Delay [s], phase [rad] at `frequency`, and amplitude of (2,2) against its carrier."""

    def __init__(self, likelihood: MeshfreeLikelihood) -> None:
        self._compression = compression = likelihood.compression
        share = compression.power[0] / compression.power[0].sum()
        self.frequency = share @ compression.frequencies
        delay, phase, _ = best_shift(2 * np.pi * np.eye(len(share)), compression.frequencies, share)
        readers = np.zeros((3, len(compression.power), 3, len(share)))
        readers[0, 0, 2], readers[1, 0, 2], readers[2, 0, 0] = delay, phase, share
        self._readers, whole = readers[:, 0], likelihood.interpolant
        coefficients = flat_waves(readers) @ whole.basis.T @ whole.coefficients
        self._interpolant = replace(whole, coefficients=coefficients, basis=np.eye(3))

    def __call__(self, smooth: Array) -> Array:
        """Shape (3, n), as interpolated at points of `to_smooth`; NaN outside the region."""
        return self._interpolant(smooth).T

    def of_waveform(self, intrinsic: Array) -> Array:
        """The same from the waveform itself, given masses and spins."""
        parts = np.array_split(intrinsic, len(intrinsic) // 512 + 1)
        waves = (self._compression.waves(part, dominant_only=True)[:, 0] for part in parts)
        return np.hstack([np.einsum("rpf,npf->rn", self._readers, wave) for wave in waves])
