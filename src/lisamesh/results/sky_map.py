"""Multi-order HEALPix sky maps with distance layers, in the FITS layout that ligo.skymap reads."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy_healpix import healpix_to_xyz
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr

from ..arrays import Array
from .derived import to_icrs
from .records import FORMAT_VERSION, SourceResult
from .sky import SQUARE_DEGREES, Mixture, SkyDensity, unit_vectors

_FIRST_ORDER, _PIXELS = 3, 8000  # the coarsest pixels, and roughly how many finer ones to aim at
_REACH = 4.5  # standard deviations
_THINNEST, _SLENDER, _LONGEST_LINE = 1e-6, 50, 1000  # rad; and lengths over widths
_MATCHED_LEVELS = (0.5, 0.9, 0.98)
_UNITS = {"PROBDENSITY": "sr-1", "DISTMU": "Mpc", "DISTSIGMA": "Mpc", "DISTNORM": "Mpc-2"}


def _drawable(mixture: Mixture) -> Mixture:
    """A fixed coordinate makes a line, which needs some width to be covered by few pixels."""
    long, short = np.maximum(mixture.widths.T, _THINNEST)
    length = long[long > _SLENDER * short].sum()
    short = np.maximum(short, np.minimum(long / _SLENDER, length / _LONGEST_LINE))
    return mixture._replace(widths=np.column_stack([long, short]))


def _pixels(mixture: Mixture) -> tuple[Array, Array, Array]:
    """NUNIQ indices, centres and areas [sr] of pixels that resolve every component."""
    long, short = mixture.widths.T
    needed = short * np.clip(np.sqrt(64 * long / short / (_PIXELS * mixture.weights)), 0.2, 1.2)
    order, nested, leaves = _FIRST_ORDER, np.arange(12 * 4**_FIRST_ORDER), []
    while len(nested):
        area = np.pi / 3 / 4**order
        centres = np.column_stack(healpix_to_xyz(nested, 2**order, order="nested"))
        unresolved = Mixture(*(field[needed < np.sqrt(area)] for field in mixture))
        offsets = (unresolved.offsets(b, np.sqrt(area) / 3) for b in unresolved.batches(centres))
        split = np.concatenate([(x * x + y * y < _REACH**2).any(axis=0) for x, y in offsets])
        leaves.append((4 * 4**order + nested[~split], centres[~split], np.full(sum(~split), area)))
        order, nested = order + 1, (4 * nested[split, None] + np.arange(4)).ravel()
    uniq, centres, areas = map(np.concatenate, zip(*leaves, strict=True))
    return uniq, centres, areas


def _calibrated(sky: SkyDensity, densities: Array, areas: Array) -> Array:
    """The densities, scaled smoothly so that credible regions hold their share of the samples."""
    order = np.argsort(-densities)
    area, mass = (np.append(0, np.cumsum(part[order])) for part in (areas, densities * areas))
    inside = np.interp([sky.area(level) / SQUARE_DEGREES for level in _MATCHED_LEVELS], area, mass)
    knots, kept = np.unique([0, mass[-1], *inside], return_index=True)
    levels = np.array([0, 1, *_MATCHED_LEVELS])[kept]
    slope = PchipInterpolator(knots, levels).derivative()((mass[1:] + mass[:-1]) / 2)
    scaled = np.empty_like(densities)
    scaled[order] = np.sort(densities[order] * np.maximum(slope, 0.1))[::-1]
    return scaled


def _distance_moments(mixture: Mixture, samples: Array, distances: Array, at: Array) -> Array:
    """Mean and mean square of the distance at each point. In a component, the mean is a plane."""

    def terms(points: Array) -> tuple[Array, Array]:
        parts, (x, y) = mixture.parts(points), np.clip(mixture.offsets(points), -3, 3)
        return parts / (parts.sum(axis=0) + mixture.floor), np.stack([np.ones_like(x), x, y], 1)

    shares, basis = terms(samples)
    weighted = basis * shares[:, None]
    normal = weighted @ basis.swapaxes(1, 2) + np.diag([1e-300, 1, 1])
    planes = np.linalg.solve(normal, (weighted @ distances)[..., None]).swapaxes(1, 2)
    variances = np.sum(shares * (distances - (planes @ basis)[:, 0]) ** 2, 1) / normal[:, 0, 0]
    moments, overall = [], np.array([[distances.mean()], [np.mean(distances**2)]])
    for batch in mixture.batches(at):
        shares, basis = terms(batch)
        means = np.clip((planes @ basis)[:, 0], distances.min(), distances.max())
        own = np.sum(shares * np.array([means, means**2 + variances[:, None]]), axis=1)
        moments.append(own + overall * (1 - shares.sum(axis=0)))
    return np.hstack(moments)


def distance_ansatz(mean: Array, deviation: Array) -> tuple[Array, Array, Array]:
    """μ, σ and the norm of p(r) = norm r² N(r; μ, σ), for r > 0, that has these moments."""

    def integrals(z: Array) -> list[Array]:
        """∫ xⁿ N(x; z, 1) dx over x > 0, for n = 2, 3 and 4."""
        values = [ndtr(z), z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi)]
        for n in (2, 3, 4):
            values.append(z * values[-1] + (n - 1) * values[-2])
        return values[2:]

    second, third, fourth = integrals(grid := np.sinh(np.linspace(-2.5, 11, 2000)))
    z = np.interp(-deviation / mean, -np.sqrt(fourth * second / third**2 - 1), grid)
    second, third, _ = integrals(z)
    sigma = mean * second / third
    return z * sigma, sigma, 1 / (sigma**2 * second)


def write_sky_map(path: Path, source: SourceResult) -> None:
    sky, samples = source.sky, source.posterior_samples
    mixture = _drawable(sky.mixture)
    uniq, centres, areas = _pixels(mixture)
    some, distances = samples[:20000], samples["luminosity_distance"]
    points = unit_vectors(*to_icrs(some["ecliptic_longitude"], some["ecliptic_latitude"]))
    mean, square = _distance_moments(mixture, points, some["luminosity_distance"], centres)
    densities = mixture.density(centres)
    # A line's regions have been widened, so they cannot have the posterior's own areas.
    if mixture.weights @ (mixture.widths > 1.5 * sky.mixture.widths).any(axis=1) < 0.05:
        densities = _calibrated(sky, densities, areas)
    layers = (
        densities / (densities @ areas),
        *distance_ansatz(mean, np.sqrt(np.abs(square - mean**2))),
    )
    table = fits.BinTableHDU.from_columns(
        [fits.Column("UNIQ", "K", array=uniq)]
        + [
            fits.Column(n, "D", u, array=a)
            for (n, u), a in zip(_UNITS.items(), layers, strict=True)
        ]
    )
    table.header.update(
        PIXTYPE="HEALPIX",
        ORDERING="NUNIQ",
        COORDSYS="C",
        MOCORDER=(int(uniq.max()).bit_length() - 3) // 2,
        INDXSCHM="EXPLICIT",
        OBJECT=source.id,
        CREATOR="lisamesh",
        FORMATV=(FORMAT_VERSION, "lisamesh's format version"),
        DISTMEAN=(distances.mean(), "Mpc"),
        DISTSTD=(distances.std(), "Mpc"),
        LOGBSN=(source.log_evidence, "ln Z against noise alone"),
        AREA50=(sky.area(0.5), "deg2"),
        AREA90=(sky.area(0.9), "deg2"),
    )
    table.writeto(path)
