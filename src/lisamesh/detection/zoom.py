"""The end of stage 2: ever finer banks around a trigger, and last a pass over the sky."""

import numpy as np

from ..arrays import Array
from ..likelihood.fstatistic import FStatistic
from .local_bank import local_peaks
from .peaks import Landscape, Peak, distinct, search_box
from .whitened import WhitenedData

MINIMAL_MATCHES = (0.9, 0.97, 0.995, 0.999, 0.9999)
_ALWAYS, _WORTH_A_GRID = 0.995, 10.0  # a finer grid needs this much mismatch × SNR² to gain
# From near the pole, the two polarisations can make any pair of amplitudes in A and E.
POLE = (0.0, 1.3)
_RECENTRINGS = 3
_RIVALS = 5  # peaks that are handed on
_KEPT = 0.9  # of the best F, less a little for noise
_WORTH_A_BANK = 0.9  # of the best SNR so far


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
    whole = search_box(data.model.waveform)
    box = np.hstack([whole[:, :5], [POLE, POLE]])

    def measured(point: Array) -> tuple[Landscape, Peak]:
        landscape = Landscape(FStatistic(data.model, data.along_track(point, lowest), point), box)
        return landscape, Peak(point, float(landscape.heights(point[None])[0]))

    peaks = []
    for start in starts:
        landscape, peak = measured(np.clip(np.append(start, POLE), *box))
        peaks.append(peak)
        if peak.snr > _WORTH_A_BANK * max(peak.snr for peak in peaks):
            found = local_peaks(landscape.statistic, peak.point, MINIMAL_MATCHES[0], _RIVALS)
            # Far from its centre, a cut statistic can be much too high.
            peaks += (
                [measured(p)[1] for p, _ in found] if landscape.statistic.spectrum.cut else found
            )
    first, *rivals = distinct(peaks, np.inf)[:_RIVALS]
    landscape, best = measured(first.point)
    for dimensions, match in enumerate(MINIMAL_MATCHES[1:], 3):
        if match <= _ALWAYS or (1 - match) * best.snr**2 > _WORTH_A_GRID:
            best = _best_on_grids(landscape, best, match, min(dimensions, 4))
    sky = Landscape(landscape.statistic, whole).best_skies(best.point, 1)[0]
    rivals = [peak for peak in rivals if peak.value > _KEPT * first.value - 8]
    best = Peak(sky, float(landscape.heights(sky[None])[0]))
    return [best, *(Peak(np.append(point[:5], sky[5:]), value) for point, value in rivals)]
