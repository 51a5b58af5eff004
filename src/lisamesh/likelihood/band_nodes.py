"""Where the banded likelihood has its nodes: in a box or inside a contour, cut into patches.

Points are in the coordinates of `to_smooth`.
"""

from itertools import pairwise, product

import numpy as np

from ..arrays import Array
from ..meshfree.region import Region, farthest_points
from ..physics.parameters import from_smooth, to_chirp_times, to_smooth
from ..physics.shifts import best_shift
from ..physics.unwrapping import chirps
from ..settings import BandedSettings
from .bands import Bands

_ROOM = 1.5  # times the guide's extent, at least
_MARGIN = 1.3  # of a patch's ellipsoid over its nodes
_CANDIDATES = 4  # for each node
_MOST_ROUNDS = 20


def _box(centre: Array, guide: Array, half_width: float) -> Array:
    """Chirp mass moves θ₀ by `half_width`, and mass ratio θ₃, unless the guide needs more."""
    theta_0, theta_3 = to_chirp_times(centre)
    ratios = np.tile(centre, (4001, 1))
    ratios[:, 1] = np.linspace(centre[1] - 1, 0, len(ratios))
    near = ratios[np.abs(to_chirp_times(ratios)[:, 1] - theta_3) <= half_width, 1]
    box = np.array([centre, centre])
    box[:, 0] += 0.6 * half_width / theta_0 * np.array([-1, 1])
    box[:, 1] = near.min(initial=centre[1]), near.max(initial=centre[1])
    wide = centre + _ROOM * (np.array([guide.min(axis=0), guide.max(axis=0)]) - centre)
    return np.array([np.minimum(box[0], wide[0]), np.maximum(box[1], wide[1])])


def mismatches(bands: Bands, points: Array) -> Array:
    """With the reference, at the best time and phase."""
    rows = slice(None, None, 16)
    f, density = bands.coarse[rows], bands.density[rows] / bands.density[rows].sum()
    amplitude, phase, _ = (part[:, 0] for part in chirps(bands.waveform, from_smooth(points), f))
    rest = best_shift(phase - bands.chirp.phase[0, 0, rows], f, density).rest
    amplitude /= bands.chirp.amplitude[0, 0, rows] + 1e-6 * bands.chirp.amplitude.max()
    return 1 - np.abs(amplitude * np.exp(1j * rest) @ density) / np.sqrt(amplitude**2 @ density)


def _inside_contour(
    bands: Bands, guide: Array, bounds: Array, match: float, count: int, rng: np.random.Generator
) -> Array:
    """Drawn from an ellipsoid that grows until it holds the contour, which holds the guide."""
    inside = guide[farthest_points(Region.around(guide, bounds, 1).whiten(guide), count // 4)]
    furthest = mismatches(bands, inside).max() + 1e-12
    limit = max(1 - match, furthest)
    for _ in range(_MOST_ROUNDS):
        region = Region.around(inside, bounds, max(np.sqrt(limit / furthest), 1.4))
        errors = mismatches(bands, drawn := region.draw(count, rng))
        inside = np.vstack([inside, drawn[errors < limit]])
        furthest = errors[errors < limit].max(initial=furthest)
        if len(inside) > count and region.radius(inside).max() < 0.85:
            break
    return inside


def place_nodes(
    bands: Bands, guide: Array, bounds: Array, settings: BandedSettings
) -> list[tuple[Region, Array]]:
    """Each patch's region and nodes. They cover the `guide` sources, within the prior's bounds."""
    rng, count = np.random.default_rng(0), _CANDIDATES * settings.nodes * settings.patches
    centre = np.clip(to_smooth(bands.reference.intrinsic), *bounds)
    guide = np.clip(to_smooth(guide[:, :4]), *bounds)
    spinning = np.any(bounds[1, 2:] > bounds[0, 2:])
    if settings.region == "contour" or (settings.region is None and spinning):
        box, pool = bounds, _inside_contour(bands, guide, bounds, settings.match, count, rng)
    else:
        box = np.clip(_box(centre, guide, settings.chirp_times), *bounds)
        pool = np.vstack([list(product(*box.T)), rng.uniform(box[0], box[1], (count, 4))])

    patches, axis = [], int(np.argmax(np.ptp(pool, axis=0) > 1e-9))
    cuts = np.quantile(pool[:, axis], np.linspace(0, 1, settings.patches + 1))
    cuts[[0, -1]] = box[:, axis]
    for low, high in pairwise(cuts):
        own = box + [[-1e-9], [1e-9]]  # fixed masses do not survive rounding
        own[:, axis] = low - 1e-9, high + 1e-9
        points = pool[(pool[:, axis] >= low) & (pool[:, axis] <= high)]
        region = Region.around(points, own, _MARGIN)
        nodes = points[farthest_points(region.whiten(points), settings.nodes)]
        patches.append((region, np.unique(nodes, axis=0)))
    return patches
