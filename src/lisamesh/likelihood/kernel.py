"""The compiled likelihood of one source, and the loops that run it over a batch on a CPU."""

import math

import numpy as np

from ..arrays import Array, aligned, compiled, inlined
from ..meshfree.interpolant import interpolate
from ..physics.parameters import smooth_point
from ..physics.response import (
    CONSTANTS,
    LANES,
    WIDTH,
    polarisation_constants,
    respond,
    sky_constants,
    unpack,
)
from ..physics.trigonometry import ONE

_LEAST_SQUARE = np.float32(0.02)  # keeps its powers from subnormal numbers, which are slow
_STEP_SCALE = np.float32(2 * np.pi / 2.5)  # eight points err by (step / 2.5 rad)⁸


@inlined
def _cross_term(delta: Array, cross: Array, one: int, two: int, at: int) -> np.float32:
    real = delta[one] * delta[two] + delta[one + LANES] * delta[two + LANES]
    imag = delta[one] * delta[two + LANES] - delta[one + LANES] * delta[two]
    return cross[at] * real - cross[at + LANES] * imag


@inlined
def _cross_terms(delta: Array, cross: Array, harmonics: int, sums: Array) -> np.float32:
    """Σ Re(δ_h* V_hp δ_p) over pairs of harmonics p < h. Each lane has its own sum to the end."""
    size, at, total = len(delta) // harmonics, 0, np.float32(0)
    for lane in range(LANES):
        sums[lane] = 0
    for h in range(harmonics):
        for p in range(h):
            for first in range(0, size, WIDTH):
                one, two, at = max(h * size + first, 0), max(p * size + first, 0), max(at, 0)
                for i in range(LANES):
                    j, k = i + 2 * LANES, i + 4 * LANES
                    sums[i] += (
                        _cross_term(delta, cross, one + i, two + i, at + i)
                        + _cross_term(delta, cross, one + j, two + j, at + j)
                        + _cross_term(delta, cross, one + k, two + k, at + k)
                    )
                at += WIDTH
    for lane in range(LANES):
        total += sums[lane]
    return total


@inlined
def _unresolved(turns: Array, power: Array) -> np.float32:
    """Estimated SNR² of what the frequencies miss, from the phase steps between them."""
    total = np.float32(0)
    for i in range(len(power) - 1):
        step = _STEP_SCALE * (turns[i + 1] - turns[i])
        square = step * step
        square = square if square < ONE else ONE
        square = square if square > _LEAST_SQUARE else _LEAST_SQUARE
        square *= square
        square *= square
        total += power[i] * square * square
    return total


@inlined
def _wave_at(wave: Array, at: int) -> tuple:
    return wave[at], wave[at + LANES], wave[at + 2 * LANES]


@inlined
def score(source: Array, wave: Array, arrays: tuple, scratch: tuple) -> tuple[float, bool]:
    """ln L from a source's wave, and whether the frequencies resolve it."""
    origin, angular, table, slopes, reference, linear, diagonal, cross = arrays[:8]
    vectors, strengths, power = arrays[8:]
    constants, delta, phases, turns = scratch
    blocks = len(table)
    per_harmonic = blocks // len(angular)
    sky_constants(source, origin, constants)
    lagging = slopes.shape[1] > 0
    if lagging:
        phases[0] = phases[-1] = 0
        for block in range(blocks):
            for lane in range(LANES):
                phases[LANES * block + lane + 1] = wave[LANES * (3 * block + 2) + lane]
    for harmonic in range(len(angular)):
        polarisation_constants(source, angular, harmonic, constants)
        values = unpack(constants)
        for j in range(per_harmonic):
            # max tells the compiler that it is not negative.
            block = max(harmonic * per_harmonic + j, 0)
            first, at = LANES * block, 3 * LANES * block
            if not lagging:
                for lane in range(LANES):
                    own = _wave_at(wave, at + lane)
                    turns[first + lane] = respond(values, table, block, lane, own, None, delta)
                continue
            for lane in range(LANES):
                i, own = first + lane, _wave_at(wave, at + lane)
                lag = values[8] - slopes[0, i] * (own[2] - phases[i])
                lag -= slopes[1, i] * (phases[i + 2] - own[2])
                turns[i] = respond(values, table, block, lane, own, lag, delta)

    gain = loss = np.float32(0)
    for i in range(len(delta)):
        delta[i] = change = delta[i] - reference[i]
        gain += linear[i] * change
        loss += diagonal[i] * change * change
    if len(cross):
        loss += _cross_terms(delta, cross, len(angular), phases)
    for k in range(len(strengths)):
        along = np.float32(0)
        for i in range(len(delta)):
            along += vectors[k, i] * delta[i]
        loss += strengths[k] * along * along

    if loss < -1:  # far from the posterior, the correction for an end or a gap can overshoot
        return -np.inf, False
    missed = _unresolved(turns, power)
    resolved = math.sqrt(missed) + missed < 0.1 + 2e-3 * loss
    physical = 0 < source[4] < np.inf and 0 <= source[5] <= np.pi and abs(source[9]) <= np.pi / 2
    return origin[4] + (gain - loss), bool(resolved and physical and loss < np.inf)


@inlined
def score_meshfree(
    source: Array, interpolant: tuple, arrays: tuple, features: Array, wave: Array, scratch: tuple
) -> tuple[float, bool]:
    """As `score`, with the wave interpolated. Outside the region, ln L is -inf and not trusted."""
    if not interpolate(smooth_point(source), interpolant, features, wave):
        return -np.inf, False
    return score(source, wave, arrays, scratch)


def scratch_sizes(arrays: tuple) -> tuple[int, ...]:
    """Lengths of the single-precision scratch arrays that `score` needs."""
    blocks = len(arrays[2])
    return CONSTANTS, blocks * WIDTH, blocks * LANES + 2, blocks * LANES


def new_scratch(arrays: tuple) -> tuple[Array, ...]:
    return tuple(aligned(np.zeros(size), np.float32) for size in scratch_sizes(arrays))


@compiled
def sparse_batch(
    sources: Array, waves: Array, arrays: tuple, scratch: tuple, values: Array, trusted: Array
) -> None:
    for i in range(len(sources)):
        values[i], trusted[i] = score(sources[i], waves[i], arrays, scratch)


@compiled
def meshfree_batch(
    sources: Array,
    interpolant: tuple,
    arrays: tuple,
    features: Array,
    wave: Array,
    scratch: tuple,
    values: Array,
    trusted: Array,
) -> None:
    for i in range(len(sources)):
        values[i], trusted[i] = score_meshfree(
            sources[i], interpolant, arrays, features, wave, scratch
        )
