"""The meshfree likelihood: the waveform is interpolated over masses and spins."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array, aligned
from ..meshfree.fitting import fit_interpolant
from ..meshfree.region import Region, farthest_points
from ..physics.frames import direction
from ..physics.harmonics import Seam
from ..physics.parameters import MASS_RANGE, SMALLEST_MASS_RATIO, Source, from_smooth, to_smooth
from ..threads import in_shares
from . import kernel
from .compression import Compression
from .sparse import LocalLikelihood, SparseLikelihood, flat_waves

# In the coordinates of `to_smooth`. Only the waveform limits the region; a prior does not.
MODELLED_BOX = np.array(
    [
        [np.log(MASS_RANGE[0] / 2), np.log(SMALLEST_MASS_RATIO) - 1e-9, -1.0, -1.0],
        [np.log(MASS_RANGE[1]), 1e-9, 1.0, 1.0],
    ]
)
PROBES = 64
_ROUGH = 0.05  # a tolerance from which calling LAL at the jumps costs more than it is worth
_GOOD_TO_REWEIGHT = 0.08  # higher harmonics have ripples that large fits do not follow either
_VALUES_FOR_A_THREAD = 100_000  # of waves; fewer take less time than handing them over


def choose_probes(guide: Array, count: int = PROBES) -> Array:
    """A few of these sources that span them all: the extremes, the rare sky modes, the bulk."""
    source = Source(*guide.T)
    sky = direction(source.ecliptic_longitude, source.ecliptic_latitude).T
    spread = Region.around(to_smooth(guide[:, :4]), MODELLED_BOX, 1).whiten(to_smooth(guide[:, :4]))
    extremes = farthest_points(
        np.hstack([spread, sky, np.cos(source.iota)[:, None]]), count - count // 4
    )
    return np.vstack([guide[extremes], guide[:: max(1, 4 * len(guide) // count)][: count // 4]])


def _at_smooth(seam: Seam, smooth: Array) -> Array:
    return seam(from_smooth(smooth))


class MeshfreeLikelihood(LocalLikelihood):
    """Accurate to `tolerance`, in units of SNR, where the `guide` sources are.

    Its region is `margin` times as large as they need. The same arguments give the same values.
    """

    def __init__(
        self, compression: Compression, guide: Array, tolerance: float, margin: float
    ) -> None:
        self.compression = compression
        self.fallback: SparseLikelihood = SparseLikelihood(compression)
        self.orbit = compression.exact.orbit
        self.guide, self.tolerance, self.margin = guide, tolerance, margin
        points = np.unique(to_smooth(guide[:, :4]), axis=0)
        region, rng = Region.around(points, MODELLED_BOX, margin), np.random.default_rng(0)
        if len(points) < 200:  # as when masses and spins are fixed
            points = np.vstack([points, Region.around(points, MODELLED_BOX, 1).draw(200, rng)])
        snr = np.sqrt(compression.power + 1e-12 * compression.power.max())
        self.interpolant = fit_interpolant(
            lambda smooth: flat_waves(compression.waves(from_smooth(smooth))),
            region,
            points,
            flat_waves(np.stack([snr, snr, 2 * np.pi * snr], axis=1)[None])[0],
            tolerance,
            rng,
            flat_waves(compression.shifts()),
            _GOOD_TO_REWEIGHT * (len(compression.power) > 1),
            [partial(_at_smooth, seam) for seam in compression.exact.model.waveform.seams],
        )
        if tolerance > _ROUGH:
            self.interpolant = replace(self.interpolant, marks=None)
        self._spare: list[tuple] = []  # scratch arrays that no call is using
        self._rows_for_a_thread = _VALUES_FOR_A_THREAD // self.scratch_sizes()[1] + 1

    def radius(self, sources: Array) -> Array:
        """How far out in the region each source is: 0 at its centre and 1 at its edge."""
        return self.interpolant.region.radius(to_smooth(sources[:, :4]))

    def scratch_sizes(self) -> tuple[int, int]:
        """Lengths of the kernel's `features` and `wave`."""
        return self.interpolant.coefficients.shape[1] + 4, self.interpolant.basis.shape[1]

    def _new_scratch(self) -> tuple:
        features, wave = map(np.zeros, self.scratch_sizes())
        rest = kernel.new_scratch(self.compression.arrays)
        return aligned(features, float), aligned(wave, np.float32), rest

    def _score(self, sources: Array, values: Array, trusted: Array) -> None:
        try:
            scratch = self._spare.pop()
        except IndexError:  # each thread needs its own
            scratch = self._new_scratch()
        tables = self.interpolant.arrays, self.compression.arrays
        kernel.meshfree_batch(sources, *tables, *scratch, values, trusted)
        self._spare.append(scratch)

    def attempt(self, sources: Array) -> tuple[Array, Array]:
        values, trusted = np.empty(len(sources)), np.empty(len(sources), bool)
        sources = np.ascontiguousarray(sources)
        in_shares(self._score, self._rows_for_a_thread, sources, values, trusted)
        return self.mended(sources, values, trusted)

    def mended(self, sources: Array, values: Array, trusted: Array) -> tuple[Array, Array]:
        """The kernel's results, with sparse in their place where the waveform jumps."""
        if self.interpolant.marks is not None:
            torn = np.flatnonzero(np.isfinite(values))
            torn = torn[self.interpolant.is_torn(to_smooth(sources[torn, :4]))]
            values[torn], trusted[torn] = self.fallback.attempt(sources[torn])
        return values, trusted
