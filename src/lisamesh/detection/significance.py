"""How often noise alone gives a trigger, and whether a fit looks like the signal it claims."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import elementwise
from scipy.special import chdtri

from ..arrays import Array
from ..physics.constants import YEAR
from .bank import Group
from .matched_filter import LEVELS

CONSISTENCY_BANDS = 12
_REGION_EDGES = (1e5, 1e6, 1e7)  # in chirp mass; late mergers are a region of their own
_SCALES = np.linspace(1, 1.3, 61)  # of the tail's SNR², against that of Gaussian noise
_SCALE_PRIOR = 0.03
_CLUSTER = 3.0  # samples that pass a level together
_COUNTED = 0.55  # at least, of the templates' samples at the lower level; a group counts once
_MISMATCH = 0.05  # share of a fit's SNR² that may be misplaced by a waveform's errors
# and of a loud one's, which may precess. A glitch that loud is told by its direction.
_LOUD_MISMATCH, _LOUD = 0.2, 100.0
_ROUGH_MISMATCH = 0.5  # and of a first fit's, which may still be on a false peak


def _log_tail(power: Array | float) -> Array:
    """ln of the chance that χ² with four degrees of freedom exceeds this."""
    return np.log1p(power / 2) - power / 2


class Background:
    """The rate of noise triggers, counted at two low levels and extended by a χ² tail.

    Each region of the bank gets an equal share of the false alarms, so that the many light
    templates do not raise the threshold for the few heavy ones.
    """

    def __init__(self, bank: Sequence[Group], counts: Array, duration: float) -> None:
        labels = [-1 if g.late else np.searchsorted(_REGION_EDGES, g.chirp_mass) for g in bank]
        regions, self._region = np.unique(np.array(labels), return_inverse=True)
        self._scales, self._log_rates = np.empty((2, len(regions)))
        low, high = (_log_tail(level / _SCALES) for level in LEVELS)
        for region in range(len(regions)):
            samples, quiet, above_low, above_high = counts[self._region == region].sum(axis=0)
            odds = np.exp(high - low)
            fit = above_high * np.log(odds) + (above_low - above_high) * np.log1p(-odds)
            best = np.argmax(fit / _CLUSTER - ((_SCALES - 1) / _SCALE_PRIOR) ** 2 / 2)
            # With few samples, or none with noise in them, the Gaussian rate takes over.
            expected = np.exp(low[0])
            share = max((above_low + 10) / (quiet + 10 / expected), 0.3 * expected)
            # Too many at the lower level means that the noise is louder than stated.
            best = max(best, np.searchsorted(low[:-1], np.log(share / _COUNTED)))
            rate = len(regions) * share * max(samples, 1) * YEAR / duration
            self._scales[region], self._log_rates[region] = _SCALES[best], np.log(rate) - low[best]

    def _log_rate(self, snr: Array, regions: Array) -> Array:
        return self._log_rates[regions] + _log_tail(snr**2 / self._scales[regions])

    def rate(self, snr: float, group: int) -> float:
        """False alarms in a year, over the whole bank, that are at least this significant."""
        return float(np.exp(self._log_rate(np.array(snr), self._region[group])))

    def thresholds(self, rate: float) -> Array:
        """For each group, the SNR that has this false-alarm rate."""

        def excess(snr: Array, regions: Array) -> Array:
            return self._log_rate(snr, regions.astype(int)) - np.log(rate)

        regions = np.arange(len(self._scales))
        return elementwise.find_root(excess, (0.0, 60.0), args=(regions,)).x[self._region]


def is_consistent(chi_squared: float, snr: float, final: bool = True) -> bool:
    """A true signal in Gaussian noise fails once in a million times."""
    mismatch = (_LOUD_MISMATCH if snr > _LOUD else _MISMATCH) if final else _ROUGH_MISMATCH
    return chi_squared < chdtri(2 * (CONSISTENCY_BANDS - 1), 1e-6) + mismatch * snr**2
