"""The end of stage 2: ever finer banks around a trigger, and last a pass over the sky."""

import numpy as np

from ..arrays import Array
from ..likelihood.fstatistic import FStatistic
from .peaks import SEARCH_BOX, Landscape, Peak, distinct
from .whitened import WhitenedData

MINIMAL_MATCHES = (0.9, 0.97, 0.995)
# From near the pole, the two polarisations can make any pair of amplitudes in A and E.
_POLE = (0.0, 1.3)
_RECENTRINGS = 3
_KEPT = 0.93  # of the best SNR; a lower start gets no finer bank


def _best_on_grids(landscape: Landscape, peak: Peak, match: float, dimensions: int) -> Peak:
    for _ in range(_RECENTRINGS):
        points = landscape.grid(peak, match, dimensions)
        heights = landscape.heights(points)
        gain = heights.max() / max(peak.value, 1e-9) - 1
        if gain > 0:
            peak = Peak(points[np.argmax(heights)], float(heights.max()))
        if gain < 1 - match:
            break
    return peak


def zoom(data: WhitenedData, starts: Array, lowest: float) -> list[Peak]:
    """From `starts` of shape (n, 5), on the frequencies above `lowest`. The best is first."""
    box = np.hstack([SEARCH_BOX[:, :5], [_POLE, _POLE]])
    fits = []
    for start in starts:
        point = np.clip(np.append(start, _POLE), *box)
        landscape = Landscape(FStatistic(data.model, data.along_track(point, lowest), point), box)
        fits.append((Peak(point, float(landscape.heights(point[None])[0])), landscape))
    for match in MINIMAL_MATCHES:
        finest = match == MINIMAL_MATCHES[-1]
        fits.sort(key=lambda fit: -fit[0].value)
        for index, (peak, landscape) in enumerate(fits[:1] if finest else fits):
            if peak.snr >= _KEPT * fits[0][0].snr:
                fits[index] = _best_on_grids(landscape, peak, match, 3 + finest), landscape
    peaks = []
    for index, (peak, landscape) in enumerate(fits):
        if not index:
            sky = Landscape(landscape.statistic, SEARCH_BOX).best_skies(peak.point, 1)[0][5:]
        point = np.append(peak.point[:5], sky)
        peaks.append(Peak(point, float(landscape.heights(point[None])[0])))
    return distinct(peaks, np.inf)
