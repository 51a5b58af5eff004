"""The banded likelihood: each band's overlaps and norms are interpolated over masses and spins.

Every step from the nodes to z(t) is linear, so the bases of the SVDs and the splines in time are
multiplied out in advance.
"""

import cmath
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.interpolate import CubicSpline

from ..arrays import Array, compiled
from ..errors import CheckError
from ..meshfree.fitting import interpolant_through
from ..meshfree.interpolant import Interpolant, fill_features
from ..meshfree.region import Region
from ..physics.band_response import average, band_constants
from ..physics.parameters import Source, from_smooth, smooth_point, to_smooth
from ..physics.response import CONSTANTS
from ..physics.shifts import best_shift
from ..physics.unwrapping import chirps
from ..settings import BandedSettings
from .band_nodes import place_nodes
from .bands import Bands, PhaseSeparable
from .exact import ExactLikelihood

_DEGREE = 7  # of the polynomial beside the radial basis functions
_SPLINE_SAMPLES = 10
_TOLERANCE = 3e-3  # in ln L, for the spline and for the interpolant's own SVD
_MOST_TIMES, _MOST_BYTES = 4000, 2 << 30


class _Patch(NamedTuple):
    interpolant: Interpolant
    tables: tuple


class BandedLikelihood(PhaseSeparable):
    """It covers the `guide` sources, within `bounds` on the coordinates of `to_smooth`.

    Sources outside its patches or its times are handed to the direct sum.
    """

    def __init__(
        self,
        exact: ExactLikelihood,
        reference: Source,
        guide: Array,
        bounds: Array,
        settings: BandedSettings,
    ) -> None:
        self.direct_sum = bands = Bands(exact, reference, settings.bands, settings.spacing)
        self.orbit, self.settings = bands.orbit, settings
        self.patches = [
            _build_patch(bands, region, nodes, settings)
            for region, nodes in place_nodes(bands, guide, bounds, settings)
        ]

    def covers(self, intrinsic: Array) -> Array:
        points = to_smooth(intrinsic)
        return np.any([patch.interpolant.region.holds(points) for patch in self.patches], axis=0)

    def interpolated(self, sources: Array) -> tuple[Array, Array]:
        """As `overlaps`, but with an infinite norm outside the patches and times."""
        overlaps, norms = np.zeros(len(sources), complex), np.full(len(sources), np.inf)
        sources, response = np.ascontiguousarray(sources), self.direct_sum.response.arrays
        for interpolant, tables in self.patches:
            _banded_batch(sources, interpolant.arrays, tables, response, overlaps, norms)
        return overlaps, norms

    def attempt(self, sources: Array) -> tuple[Array, Array]:
        """ln L, and for each source whether it is covered."""
        overlaps, norms = self.interpolated(sources)
        return overlaps.real - norms / 2, np.isfinite(norms)

    def overlaps(self, sources: Array) -> tuple[Array, Array]:
        overlaps, norms = self.interpolated(sources)
        if (outside := ~np.isfinite(norms)).any():
            overlaps[outside], norms[outside] = self.direct_sum.overlaps(sources[outside])
        return overlaps, norms


def _aligned(bands: Bands, intrinsic: Array) -> tuple[Array, Array]:
    """Each node's delay [s], phase at zero frequency [rad] and ln amplitude against the reference.

    Also the longest time [s] by which each coarse frequency then arrives apart from the reference.
    """
    rows = slice(None, None, 8)
    f, density = bands.coarse[rows], bands.density[rows] / bands.density[rows].sum()
    amplitude, phase, time = (part[:, 0] for part in chirps(bands.waveform, intrinsic, f))
    own_amplitude, own_phase, own_time = (part[0, 0, rows] for part in bands.chirp)
    delay, phase, _ = best_shift(phase - own_phase, f, density)
    sizes = (amplitude / (own_amplitude + 1e-6 * own_amplitude.max())) ** 2 @ density
    shifts = np.column_stack([delay, phase + 2 * np.pi * (density @ f) * delay, np.log(sizes) / 2])
    apart = np.abs(time - own_time - delay[:, None]).max(axis=0) * (own_amplitude > 0)
    return shifts, np.interp(bands.coarse, f, apart)


def _build_patch(bands: Bands, region: Region, nodes: Array, settings: BandedSettings) -> _Patch:
    intrinsic, reference = from_smooth(nodes), bands.reference
    shifts, apart = _aligned(bands, intrinsic)
    window = settings.time_window + 1.2 * np.abs(shifts[:, 0]).max()
    f, data, weights, own = bands.quadrature(window + apart)
    carrier = bands.waveform(reference.intrinsic, f)[0]
    waves = np.array([bands.waveform(row, f)[0] for row in intrinsic])
    delay, phase, size = shifts.T[..., None]
    waves *= np.exp(2j * np.pi * f * delay - 1j * (phase + np.angle(carrier)) - size)
    norms = np.stack([np.abs(waves[:, rows]) ** 2 @ weights[:, rows].T for rows in own], axis=1)

    # Without its band's central frequency a series is slow, so that few times hold it.
    sizes = np.abs(bands.response(reference.batch)[0][0]).max(axis=1) + 1e-300
    loudness = sizes**2 * norms.mean(axis=0).sum(axis=1)
    fourth = np.abs(loudness) @ (np.pi * np.diff(bands.edges)) ** 4 / (5 * 384)
    count = int(np.clip(2 * window * (fourth / _TOLERANCE) ** 0.25, _SPLINE_SAMPLES, _MOST_TIMES))
    step = 2 * window / count
    times = step * (np.arange(count + _SPLINE_SAMPLES - 1) - _SPLINE_SAMPLES // 2 + 1) - window

    shares, bases = [], []
    for rows, centre in zip(own, bands.response.centres, strict=True):
        turns = np.exp(-2j * np.pi * np.outer(f[rows] - centre, times))
        for channel in data:
            left, right = _leading_vectors(waves[:, rows] * channel[rows], turns, settings.rank)
            shares.append(left)
            bases.append(right)

    # Each output is scaled by what it does to ln L.
    snr = np.sqrt(abs(loudness.sum()))
    parts = [
        (shifts, 10 * snr * np.array([2 * np.pi * bands.density @ bands.coarse, 1, 1])),
        (norms.reshape(len(nodes), -1), np.repeat(sizes**2, 3)),
        (
            np.hstack(shares).view(float),
            np.repeat(sizes, 3).repeat([2 * len(b) for b in bases]) / np.sqrt(len(times)),
        ),
    ]
    values, scales = (np.hstack(side) for side in zip(*parts, strict=True))
    interpolant = interpolant_through(region, nodes, values, _DEGREE, scales, _TOLERANCE)

    if 64 * count * interpolant.rank * len(bases) * settings.patches > _MOST_BYTES:
        raise CheckError(
            "The banded likelihood would need over 2 GiB. Lower banded.time_window or "
            "banded.patches, narrow the priors, or use the default likelihood."
        )
    shift_basis, norm_basis, rest = np.split(interpolant.basis, [3, 3 + norms[0].size], axis=1)
    pieces = np.split(rest.copy().view(complex), np.cumsum([len(b) for b in bases])[:-1], axis=1)
    series = np.stack([(piece @ basis).T for piece, basis in zip(pieces, bases, strict=True)], -1)
    cubics = _cubics(np.ascontiguousarray(series).view(float))
    tables = shift_basis.copy(), norm_basis.copy(), cubics, -window, step
    return _Patch(interpolant, tables)


def _leading_vectors(left: Array, right: Array, rank: int) -> tuple[Array, Array]:
    """The SVD of left @ right, cut to `rank`: each row's coefficients, and the basis vectors."""
    across, triangle = linalg.qr(right.T, mode="economic")
    product = left @ triangle.T
    vectors = linalg.svd(linalg.qr(product, mode="r")[0][: product.shape[1]])[2][:rank]
    return product @ vectors.conj().T, vectors @ across.T


def _cubics(series: Array) -> Array:
    """For each step, the cubic of the spline through the ten samples about it, highest first."""
    middle = _SPLINE_SAMPLES // 2 - 1
    weights = CubicSpline(np.arange(_SPLINE_SAMPLES), np.eye(_SPLINE_SAMPLES)).c[:, middle]
    steps = range(len(series) - _SPLINE_SAMPLES + 1)
    cubics = np.empty((len(steps), 4, *series.shape[1:]))
    for i in steps:
        cubics[i] = np.tensordot(weights, series[i : i + _SPLINE_SAMPLES], 1)
    return cubics


@compiled
def _combine(shares: Array, rows: Array, out: Array) -> None:
    """Add shares @ rows to `out`, four rows at a time, which saves three stores in four."""
    whole = len(rows) // 4 * 4
    for k in range(0, whole, 4):
        a, b, c, d = shares[k], shares[k + 1], shares[k + 2], shares[k + 3]
        for i in range(len(out)):
            out[i] += a * rows[k, i] + b * rows[k + 1, i] + c * rows[k + 2, i] + d * rows[k + 3, i]
    for k in range(whole, len(rows)):
        for i in range(len(out)):
            out[i] += shares[k] * rows[k, i]


@compiled
def _banded_batch(
    sources: Array,
    interpolant: tuple,
    tables: tuple,
    response: tuple,
    overlaps: Array,
    norms: Array,
) -> None:
    """Fill in the sources that this patch covers and that have no norm yet."""
    coefficients, (shift_basis, norm_basis, cubics, first, step) = interpolant[5], tables
    rank, terms = coefficients.shape
    features, shares, constants = np.empty(terms + 4), np.empty(rank), np.empty(CONSTANTS)
    shift, squares, z = np.empty(3), np.empty(norm_basis.shape[1]), np.empty(cubics.shape[3])
    work, factors = np.zeros((3, 12)), np.empty((len(squares) // 3, 3), np.complex128)
    for i in range(len(sources)):
        source = sources[i]
        if norms[i] < np.inf or not fill_features(smooth_point(source), interpolant, features):
            continue
        for k in range(rank):
            total = 0.0
            for j in range(terms):
                total += coefficients[k, j] * features[j]
            shares[k] = total
        shift[:] = squares[:] = z[:] = 0.0
        _combine(shares, shift_basis, shift)
        c = band_constants(source, response, constants)
        time = c[8] + shift[0]
        place = (time - first) / step
        if not (0 <= place < len(cubics) and source[4] > 0):
            continue
        for power in range(4):
            z *= place % 1
            _combine(shares, cubics[int(place), power], z)
        _combine(shares, norm_basis, squares)
        average(c, response, time, work, factors)
        overlap, norm = 0j, 0.0
        for j, factor in enumerate(factors.ravel()):
            overlap += factor * complex(z[2 * j], z[2 * j + 1])
            norm += (factor.real**2 + factor.imag**2) * squares[j]
        size = cmath.exp(complex(shift[2], shift[1]))
        overlaps[i], norms[i] = size * overlap, abs(size) ** 2 * norm
