"""Polynomial sines and cosines, which vectorise where the C library's do not. Good to 2e-7."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from ..arrays import Array, inlined

SINC_LIMIT = 6.6  # rad

# Single-precision constants leave single-precision arithmetic alone, and widen to meet doubles.
ONE, HALF = np.float32(1), np.float32(0.5)


def _even_series(function: Callable[[Array], Array], limit: float, terms: int) -> tuple:
    """c such that function(x) = function(0) + x² polyval(c, x²) for |x| < limit."""

    def reduced(square: Array) -> Array:
        return (function(np.sqrt(square)) - function(np.zeros(1))) / square

    fit = Chebyshev.interpolate(reduced, terms - 1, domain=[0, limit**2])
    return tuple(fit.convert(kind=Polynomial).coef[::-1].astype(np.float32))


_SINC = _even_series(lambda x: np.sinc(x / np.pi), SINC_LIMIT, 8)
_COS = _even_series(lambda turns: np.cos(2 * np.pi * turns), 0.5, 6)
_SIN_OVER_TURNS = _even_series(lambda turns: 2 * np.pi * np.sinc(2 * turns), 0.5, 6)
_TWO_PI = np.float32(2 * np.pi)


@inlined
def _series(constant: float, coefficients: tuple, square: float) -> float:
    total = coefficients[0]
    for i in range(1, len(coefficients)):
        total = total * square + coefficients[i]
    return constant + total * square


@inlined
def sinc(x: float) -> float:
    """sin(x) / x for |x| < SINC_LIMIT."""
    return _series(ONE, _SINC, x * x)


@inlined
def phasor(turns: float) -> tuple[float, float]:
    """Real and imaginary parts of exp(2πi turns), for |turns| ≤ 1/2."""
    square = turns * turns
    return _series(ONE, _COS, square), turns * _series(_TWO_PI, _SIN_OVER_TURNS, square)


@inlined
def nearest_whole(x: float) -> np.float32:
    """Through a 32-bit integer, which vectorises on a CPU and also compiles for a GPU."""
    return np.float32(np.int32(x + (HALF if x > 0 else -HALF)))


@inlined
def multiply(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    """The product of complex numbers held as pairs."""
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def phasors(phases: Array) -> Array:
    """exp(i phases) in single precision, which NumPy does many times faster in two parts."""
    phases = (phases - 2 * np.pi * np.round(phases / (2 * np.pi))).astype(np.float32)
    return np.stack([np.cos(phases), np.sin(phases)], axis=-1).view(np.complex64)[..., 0]
