"""The meshfree kernel on an NVIDIA GPU, one source to a thread."""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from ..arrays import Array
from ..errors import InputError
from . import kernel
from .meshfree import MeshfreeLikelihood
from .sparse import LocalLikelihood

_THREADS_PER_BLOCK = 128


@cache
def _compile(features: int, wave: int, constants: int, delta: int, phases: int, turns: int) -> Any:
    """One kernel for each set of scratch sizes, because a thread's own arrays have fixed shapes."""

    @cuda.jit
    def batch(
        sources: Array, interpolant: tuple, arrays: tuple, values: Array, trusted: Array
    ) -> None:
        i: int = cuda.grid(1)  # type: ignore[call-arg]
        if i < len(sources):
            scratch = (
                cuda.local.array(constants, np.float32),
                cuda.local.array(delta, np.float32),
                cuda.local.array(phases, np.float32),
                cuda.local.array(turns, np.float32),
            )
            values[i], trusted[i] = kernel.score_meshfree(
                sources[i],
                interpolant,
                arrays,
                cuda.local.array(features, np.float64),
                cuda.local.array(wave, np.float32),
                scratch,
            )

    return batch


class GpuLikelihood(LocalLikelihood):
    rows_at_once = 1 << 18

    def __init__(self, meshfree: MeshfreeLikelihood) -> None:
        if not cuda.is_available():
            raise InputError("No CUDA GPU can be used. Install lisamesh[gpu], or use device='cpu'.")
        self.orbit, self.fallback, self._mended = meshfree.orbit, meshfree.fallback, meshfree.mended
        arrays = meshfree.compression.arrays
        self._kernel = _compile(*meshfree.scratch_sizes(), *kernel.scratch_sizes(arrays))
        self._tables = [
            tuple(cuda.to_device(array) for array in group)
            for group in (meshfree.interpolant.arrays, arrays)
        ]

    def launch(self, sources: Any) -> tuple[Any, Any]:
        """The kernel, for sources that are already on the GPU. The results stay there."""
        values, trusted = (cuda.device_array(len(sources), kind) for kind in (float, bool))
        blocks = -(-len(sources) // _THREADS_PER_BLOCK)
        self._kernel[blocks, _THREADS_PER_BLOCK](sources, *self._tables, values, trusted)
        return values, trusted

    def attempt(self, sources: Array) -> tuple[Array, Array]:
        values, trusted = self.launch(cuda.to_device(np.ascontiguousarray(sources)))
        return self._mended(sources, values.copy_to_host(), trusted.copy_to_host())
