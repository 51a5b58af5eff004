"""Array helpers, and the one way in which we compile."""

from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

_LINE = 64  # bytes
# Not fastmath=True: kernels must see NaN, so that bad input is never trusted.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
}
# Counting references to arrays would take half of a likelihood's time.
_UNCOUNTED: dict[str, Any] = {"_nrt": False}


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a kernel that Python calls, and keep the result on disk."""
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel. It must not allocate, so that it also runs on a GPU."""
    return numba.njit(forceinline=True, **_OPTIONS, **_UNCOUNTED)(function)


def aligned(values: Array, kind: DTypeLike) -> Array:
    """A copy that starts on a cache line, with as much unused room on each side.

    The compiler's test for overlapping arrays reaches past their ends. If it meets another array
    there, the loop runs as scalar code, six times slower.
    """
    size = values.size * np.dtype(kind).itemsize
    room = np.empty(3 * size + _LINE, np.uint8)
    first = size + -(room.ctypes.data + size) % _LINE
    copy = room[first : first + size].view(kind).reshape(values.shape)
    copy[...] = values
    return copy


def structured(columns: Mapping[str, Array]) -> Array:
    """Columns of doubles as one structured array."""
    rows = np.stack(list(columns.values()), axis=-1, dtype=float)
    return rows.view([(name, float) for name in columns])[..., 0]
