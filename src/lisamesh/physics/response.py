"""The rigid adiabatic response, written once and compiled for both precisions.

For light received at i from j, with n the unit vector from j to i, each link is

    η = -iπfL exp(-iπfL) (n·H·n) sinc[πfL (1 - k·n)] exp[-iπf k·(x_i + x_j)]

with the spacecraft where they are when frequency f arrives. For a source in which it arrives a
`lag` later than the table says, they move on in straight lines. All that does not depend on the
source is in a table. It is stored in blocks of LANES frequencies, one row after another, because
the compiler vectorises a loop only if its offsets are constants.
"""

import math
from functools import partial

import numpy as np

from ..arrays import Array, compiled, inlined
from ..threads import in_shares
from .detector import Detector
from .trigonometry import HALF, ONE, SINC_LIMIT, multiply, nearest_whole, phasor, sinc
from .waveforms import Waveform

LANES = 16
WIDTH = 6 * LANES  # of a block of results: real and imaginary parts of A, E and T
CONSTANTS = 13  # of a source
# First rows of: spacecraft 1 and 2 about the centre, the centre's drift, the velocities of those
# three, then the scalars.
_FIRST, _SECOND, DRIFT_ROW, _VELOCITIES = 0, 3, 6, 9
FREQUENCY_ROW, _INVERSE_LENGTH, _HALF_PHASE, _FACTORS = 18, 19, 22, 25
_BLOCKS_FOR_A_THREAD = 2000  # fewer take less time than handing them over
_VELOCITY_STEP = 10.0  # s


def highest_frequency(detector: Detector) -> float:
    """The response is valid up to this frequency [Hz]."""
    return SINC_LIMIT / (2 * np.pi * detector.orbit.light_time)


def to_blocks(rows: Array) -> Array:
    """(harmonics, rows, frequencies) to (harmonics × blocks, rows × LANES)."""
    harmonics, count, _ = rows.shape
    blocks = rows.reshape(harmonics, count, -1, LANES).swapaxes(1, 2)
    return np.ascontiguousarray(blocks).reshape(-1, count * LANES)


def angular_table(waveform: Waveform) -> Array:
    return np.array([(h.m, *h.plus, *h.cross) for h in waveform.harmonics], float)


class Response:
    """The response at fixed frequencies, whose count is a multiple of LANES.

    `delays`, shape (harmonics, frequencies), says when each arrives, in seconds after `time`.
    `gain`, shape (channels, frequencies), multiplies the result in place of the common factor.
    """

    def __init__(
        self,
        detector: Detector,
        waveform: Waveform,
        frequencies: Array,
        time: float,
        delays: Array,
        gain: Array,
    ) -> None:
        orbit = detector.orbit
        self.origin = np.append(orbit.centre(time), time)
        self.angular = angular_table(waveform)
        self.frequencies = frequencies
        tables = []
        for arrival in time + delays:
            positions = orbit.positions(np.array([arrival, arrival + _VELOCITY_STEP]))
            centre = positions.mean(axis=0)
            vectors = *(positions[:2] - centre), centre - self.origin[:3, None, None]
            now, later = np.concatenate(vectors).swapaxes(0, 1)
            lengths = np.linalg.norm((positions - np.roll(positions, -1, axis=0))[:, :, 0], axis=1)
            factors = detector.link_factors(frequencies, lengths) * gain[:, None]
            factors = np.stack([factors.real, factors.imag], axis=2).reshape(-1, len(frequencies))
            scalars = [frequencies[None], 1 / lengths, np.pi * frequencies * lengths]
            tables.append(np.concatenate([now, (later - now) / _VELOCITY_STEP, *scalars, factors]))
        self.table = to_blocks(np.array(tables))

    def __call__(self, sources: Array, lags: Array | None = None) -> Array:
        """What multiplies each harmonic, shape (sources, harmonics, channels, frequencies).

        It holds distance, angles, and the delay of the merger's arrival after `time`. `lags` [s]
        has shape (sources, harmonics, frequencies), and is zero by default.
        """
        shape = len(sources), len(self.table), LANES
        lags = np.zeros(shape) if lags is None else np.ascontiguousarray(lags).reshape(shape)
        out = np.empty((len(sources), len(self.angular), 3, len(self.frequencies)), complex)
        work = partial(_respond_all, self.origin, self.angular, self.table)
        least = _BLOCKS_FOR_A_THREAD // len(self.table) + 1
        in_shares(work, least, np.ascontiguousarray(sources), lags, out)
        return out


@inlined
def sky_constants(source: Array, origin: Array, out: Array) -> None:
    """Fill `out` with k, u and v, and with the arrival time after the origin's."""
    cos_lon, sin_lon = math.cos(source[8]), math.sin(source[8])
    cos_lat, sin_lat = math.cos(source[9]), math.sin(source[9])
    kx, ky, kz = -cos_lat * cos_lon, -cos_lat * sin_lon, -sin_lat
    out[0], out[1], out[2] = kx, ky, kz
    out[3], out[4] = sin_lon, -cos_lon
    out[5], out[6], out[7] = -sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat
    out[8] = (source[10] - origin[3]) + (kx * origin[0] + ky * origin[1] + kz * origin[2])


@inlined
def polarisation_constants(source: Array, angular: Array, harmonic: int, out: Array) -> None:
    """Fill out[9:13] with the complex factors of (u·n)² - (v·n)² and of (u·n)(v·n)."""
    m, cos_iota = angular[harmonic, 0], math.cos(source[5])
    plus = cross = 0.0
    for power in range(4, -1, -1):
        plus = plus * cos_iota + angular[harmonic, 1 + power]
        cross = cross * cos_iota + angular[harmonic, 6 + power]
    size = (math.sin(source[5]) if int(m) % 2 else 1.0) / source[4]
    spin = size * math.cos(m * source[7]), -size * math.sin(m * source[7])
    cos_psi, sin_psi = math.cos(2 * source[6]), math.sin(2 * source[6])
    out[9], out[10] = multiply(spin, (plus * cos_psi, cross * sin_psi))
    out[11], out[12] = multiply(spin, (2 * plus * sin_psi, -2 * cross * cos_psi))


@inlined
def unpack(c: Array) -> tuple:
    """The constants as values, which stay in registers through a loop."""
    return c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8], c[9], c[10], c[11], c[12]


@inlined
def project(
    c: tuple, table: Array, block: int, at: int, lag: float | None
) -> tuple[float, float, float]:
    """A vector of the table, along k, u and v."""
    x, y, z = table[block, at], table[block, at + LANES], table[block, at + 2 * LANES]
    if lag is not None:  # decided when compiling
        speed = at + _VELOCITIES * LANES
        x += lag * table[block, speed]
        y += lag * table[block, speed + LANES]
        z += lag * table[block, speed + 2 * LANES]
    return c[0] * x + c[1] * y + c[2] * z, c[3] * x + c[4] * y, c[5] * x + c[6] * y + c[7] * z


@inlined
def spacecraft(c: tuple, table: Array, block: int, lane: int, lag: float | None) -> tuple:
    """Where the three are about the centre, along k, u and v."""
    one = project(c, table, block, _FIRST * LANES + lane, lag)
    two = project(c, table, block, _SECOND * LANES + lane, lag)
    return one, two, (-one[0] - two[0], -one[1] - two[1], -one[2] - two[2])


@inlined
def _arm(c: tuple, table: Array, block: int, lane: int, arm: int, near: tuple, far: tuple) -> tuple:
    """The strain along one arm, and the sinc factors of its two links."""
    inverse_length = table[block, (_INVERSE_LENGTH + arm) * LANES + lane]
    half_phase = table[block, (_HALF_PHASE + arm) * LANES + lane]
    along_k = (near[0] - far[0]) * inverse_length
    along_u = (near[1] - far[1]) * inverse_length
    along_v = (near[2] - far[2]) * inverse_length
    plus, cross = along_u * along_u - along_v * along_v, along_u * along_v
    frequency = table[block, FREQUENCY_ROW * LANES + lane]
    strain = multiply(
        (c[9] * plus + c[11] * cross, c[10] * plus + c[12] * cross),
        phasor(-HALF * frequency * (near[0] + far[0])),
    )
    return strain, sinc(half_phase * (ONE - along_k)), sinc(half_phase * (ONE + along_k))


@inlined
def _share(table: Array, block: int, at: int, arm: tuple) -> tuple[float, float]:
    strain, inward, outward = arm
    real = table[block, at] * inward + table[block, at + 2 * LANES] * outward
    imaginary = table[block, at + LANES] * inward + table[block, at + 3 * LANES] * outward
    return multiply(strain, (real, imaginary))


@inlined
def _channel(table: Array, block: int, at: int, arms: tuple, wave: tuple) -> tuple[float, float]:
    a = _share(table, block, at, arms[0])
    b = _share(table, block, at + 4 * LANES, arms[1])
    c = _share(table, block, at + 8 * LANES, arms[2])
    return multiply(wave, (a[0] + b[0] + c[0], a[1] + b[1] + c[1]))


@inlined
def respond(
    c: tuple, table: Array, block: int, lane: int, wave: tuple, lag: float | None, out: Array
) -> float:
    """Write A, E and T of a wave at one frequency into `out`.

    `wave` is (a, b, turns), for (a + ib) exp(2πi turns). Returns the turns as they arrive.
    """
    one, two, three = spacecraft(c, table, block, lane, lag)
    arms = (
        _arm(c, table, block, lane, 0, one, two),
        _arm(c, table, block, lane, 1, two, three),
        _arm(c, table, block, lane, 2, three, one),
    )
    delay = c[8] + project(c, table, block, DRIFT_ROW * LANES + lane, lag)[0]
    turns = wave[2] - table[block, FREQUENCY_ROW * LANES + lane] * delay
    phased = multiply((wave[0], wave[1]), phasor(turns - nearest_whole(turns)))
    at = _FACTORS * LANES + lane
    a = _channel(table, block, at, arms, phased)
    e = _channel(table, block, at + 12 * LANES, arms, phased)
    t = _channel(table, block, at + 24 * LANES, arms, phased)
    at = max(WIDTH * block, 0) + lane
    out[at], out[at + LANES] = a
    out[at + 2 * LANES], out[at + 3 * LANES] = e
    out[at + 4 * LANES], out[at + 5 * LANES] = t
    return turns


@compiled
def _respond_all(
    origin: Array, angular: Array, table: Array, sources: Array, lags: Array, out: Array
) -> None:
    constants, parts = np.empty(CONSTANTS), np.empty(len(table) * WIDTH)
    per_harmonic = len(table) // len(angular)
    for i in range(len(sources)):
        sky_constants(sources[i], origin, constants)
        for block in range(len(table)):
            harmonic, first = block // per_harmonic, block % per_harmonic * LANES
            if first == 0:
                polarisation_constants(sources[i], angular, harmonic, constants)
            values = unpack(constants)
            for lane in range(LANES):
                respond(values, table, block, lane, (1.0, 0.0, 0.0), lags[i, block, lane], parts)
            for channel in range(3):
                for lane in range(LANES):
                    at = WIDTH * block + 2 * LANES * channel + lane
                    out[i, harmonic, channel, first + lane] = complex(parts[at], parts[at + LANES])
