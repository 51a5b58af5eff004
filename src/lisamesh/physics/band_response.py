"""The response averaged over bands of frequency, with the constellation held still in each.

A link whose light meets the wave at the delays a and b has the transfer function

    sinc[πf (b - a)] exp[-iπf (a + b)] = [exp(-2πifa) - exp(-2πifb)] / [2πif (b - a)].

Its mean from f₁ to f₂ is [G(b) - G(a)] / (b - a), where

    G(τ) = [Ein(2πif₂τ) - Ein(2πif₁τ)] / [2πi (f₂ - f₁)],    Ein(ix) = γ + ln|x| - Ci|x| + i Si(x).

Ein has no singularity, so G is summed as its power series. For a wave along the link, b = a, and
the mean is G'(a), the mean of exp(-2πifa).
"""

import cmath
import math

import numpy as np
from scipy.special import factorial

from ..arrays import Array, compiled, inlined
from .detector import XYZ_TO_AET, Detector
from .response import (
    CONSTANTS,
    DRIFT_ROW,
    FREQUENCY_ROW,
    LANES,
    Response,
    polarisation_constants,
    project,
    sky_constants,
    spacecraft,
    unpack,
)
from .waveforms import Waveform

_TERMS = 72  # enough up to the response's highest frequency
_LONGEST_DELAY = 2 + 3**-0.5  # in arm lengths
_ALONG_THE_LINK = 1e-6  # b - a, in arm lengths, below which the limit is the more accurate


def band_carrier(detector: Detector, frequencies: Array) -> Array:
    """What turns the detector's common factor into the part that is not averaged."""
    return np.exp(1j * np.pi * frequencies * detector.orbit.light_time)


class BandResponse:
    """For the (2,2) harmonic. `delays` says when each band arrives, in seconds after `time`."""

    def __init__(
        self, detector: Detector, waveform: Waveform, edges: Array, time: float, delays: Array
    ) -> None:
        self.centres = (edges[1:] + edges[:-1]) / 2
        spare = (0, -len(delays) % LANES)
        centres, delays = np.pad(self.centres, spare, "edge"), np.pad(delays, spare, "edge")
        held = Response(detector, waveform, centres, time, delays[None], np.ones((3, 1)))

        light_time, powers = detector.orbit.light_time, np.arange(1, _TERMS + 1)
        x = 2 * np.pi * light_time * edges[:, None]
        series = np.diff(x**powers, axis=0) / np.diff(x, axis=0) / (powers * factorial(powers))
        needed = np.sum(series * _LONGEST_DELAY**powers > 1e-14, axis=1)
        series *= (-1) ** (powers // 2)
        self.arrays = held.origin, held.angular, held.table, light_time, x[:, 0], series, needed

    def __call__(self, sources: Array) -> tuple[Array, Array]:
        """The factors, shape (sources, bands, 3), and each merger's delay after `time` [s].

        They hold distance, angles and the constellation's drift, but not that delay.
        """
        factors = np.empty((len(sources), len(self.centres), 3), complex)
        delays = np.empty(len(sources))
        _average_all(np.ascontiguousarray(sources), self.arrays, factors, delays)
        return factors, delays


@inlined
def _integrals(series: Array, band: int, terms: int, work: Array) -> None:
    """Rows 1 and 2 of `work` become the real and imaginary parts of G at the delays in row 0."""
    for i in range(work.shape[1]):
        work[1, i] = work[2, i] = 0.0
    for pair in range(terms // 2, -1, -1):
        real, imaginary = series[band, 2 * pair], series[band, 2 * pair + 1]
        for i in range(work.shape[1]):
            square = work[0, i] * work[0, i]
            work[1, i] = work[1, i] * square + real
            work[2, i] = work[2, i] * square + imaginary
    for i in range(work.shape[1]):
        work[1, i] *= work[0, i]
        work[2, i] *= work[0, i] * work[0, i]


@inlined
def _link_mean(work: Array, a: int, b: int, low: float, high: float) -> complex:
    apart = work[0, b] - work[0, a]
    if abs(apart) > _ALONG_THE_LINK:
        return complex(work[1, b] - work[1, a], work[2, b] - work[2, a]) * (1 / apart)
    delay = work[0, a] + apart / 2
    return cmath.exp(-0.5j * (low + high) * delay) * np.sinc((high - low) * delay / (2 * np.pi))


@inlined
def _round_trip(work: Array, home: int, far: int, low: float, high: float) -> complex:
    out = _link_mean(work, home, 3 + far, low, high)
    return out + _link_mean(work, 3 + far, 6 + home, low, high)


@inlined
def _strain(c: tuple, near: tuple, far: tuple) -> complex:
    u, v = near[1] - far[1], near[2] - far[2]
    return complex(c[9], c[10]) * (u * u - v * v) + complex(c[11], c[12]) * (u * v)


@inlined
def band_constants(source: Array, arrays: tuple, constants: Array) -> tuple:
    """What `average` needs of a source. Item 8 is its merger's delay after the response's time."""
    sky_constants(source, arrays[0], constants)
    polarisation_constants(source, arrays[1], 0, constants)
    return unpack(constants)


@inlined
def average(c: tuple, arrays: tuple, delay: float, work: Array, out: Array) -> None:
    """Write each band's A, E and T into `out`, with `delay` applied at the band's centre.

    `work` is scratch space of shape (3, 12).
    """
    _, _, table, light_time, x, series, needed = arrays
    for band in range(len(series)):
        block, lane = band // LANES, band % LANES
        one, two, three = spacecraft(c, table, block, lane, None)
        for trips in range(3):
            work[0, 3 * trips] = one[0] / light_time + trips
            work[0, 3 * trips + 1] = two[0] / light_time + trips
            work[0, 3 * trips + 2] = three[0] / light_time + trips
        _integrals(series, band, needed[band], work)
        low, high = x[band], x[band + 1]
        a, b, d = _strain(c, one, two), _strain(c, two, three), _strain(c, three, one)
        michelson = (
            d * _round_trip(work, 0, 2, low, high) - a * _round_trip(work, 0, 1, low, high),
            a * _round_trip(work, 1, 0, low, high) - b * _round_trip(work, 1, 2, low, high),
            b * _round_trip(work, 2, 1, low, high) - d * _round_trip(work, 2, 0, low, high),
        )
        drift = project(c, table, block, DRIFT_ROW * LANES + lane, None)[0]
        angle = -2 * np.pi * table[block, FREQUENCY_ROW * LANES + lane] * (delay + drift)
        turn = complex(math.cos(angle), math.sin(angle)) * (1 / light_time**2)
        for channel in range(3):
            total = 0j
            for home in range(3):
                total += XYZ_TO_AET[channel, home] * michelson[home]
            out[band, channel] = turn * total


@compiled
def _average_all(sources: Array, arrays: tuple, factors: Array, delays: Array) -> None:
    constants, work = np.empty(CONSTANTS), np.zeros((3, 12))
    for i in range(len(sources)):
        c = band_constants(sources[i], arrays, constants)
        average(c, arrays, 0.0, work, factors[i])
        delays[i] = c[8]
