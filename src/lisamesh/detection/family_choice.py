"""Which waveform family describes a file's sources."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..likelihood.exact import ExactLikelihood
from ..physics.parameters import Source
from ..physics.waveforms import Waveform, dominant, waveform_named
from .candidates import Candidate, landscape_about
from .families import (
    FAR_BEHIND,
    has_harmonics_to_fit,
    in_family,
    over_all_shapes,
    retimed,
    with_harmonics,
)
from .peaks import Landscape, Peak, distinct, search_box
from .residual import Residual
from .sifting import Sifter

FIRST_FAMILY = "IMRPhenomD"  # the search's, until the choice is made
_DEFAULT, _OTHERS = "IMRPhenomXHM", (FIRST_FAMILY, "IMRPhenomXAS", "IMRPhenomHM")
_WIDEST_OF_FIRST = "IMRPhenomHM"  # has the first family's (2,2), and the most harmonics
# In ln L. If the default is right, noise favours another by this much once in 30,000 times.
_CLEARLY_BETTER, _BINNING_ERROR = 8.0, 1e-5  # the second is a share of the SNR²
_SEEN = 4.0  # SNR
_OUT_OF_THE_RACE = 40.0  # behind the leader, scaled up by the SNR² that is still to come


class _Fit(NamedTuple):
    source: Source
    peaks: list[Peak]
    value: float  # ln L
    all_shapes_tried: bool


def _fits(residual: Residual, source: Candidate, families: Sequence[Waveform]) -> Iterator[_Fit]:
    """Each on the same spectrum. Effort goes only into those that could turn out best."""
    widest, box = waveform_named(_DEFAULT), search_box(residual.waveform)
    data = residual.whitened_along(source.peaks[0], first_fit=True, waveform=widest)
    earlier = landscape_about(
        data, source.fit, source.peaks[0], box, waveform_named(_WIDEST_OF_FIRST)
    )
    bare: dict[Waveform, tuple[Landscape, list[Peak]]] = {}
    for alone in dict.fromkeys(map(dominant, families)):
        bare[alone] = in_family(alone, earlier, source.peaks[:, :7])
    clean, (first, top) = -np.inf, max(bare.values(), key=lambda found: found[1][0].value)
    if first.statistic.excess(top[0].point) < 0:  # a fit that leaves nothing is hard to beat
        clean = top[0].value
    explored: Array | None = None
    about, start = partial(landscape_about, data, source.fit, box=box), data.limits[0]
    for family in families:
        (landscape, peaks), model = bare[dominant(family)], replace(data.model, waveform=family)
        thorough = False
        if has_harmonics_to_fit(family, earlier.statistic.spectrum):
            if family != widest and explored is not None:
                # Strong harmonics mislead the (2,2) fit, and the default family has got past that.
                points = retimed(family, about(explored[0], waveform=widest).statistic, explored)
                landscape, peaks = about(points[0], waveform=family), [Peak(p, 0.0) for p in points]
            landscape, peaks = with_harmonics(model, start, landscape, peaks, clean)
            if thorough := family == widest and peaks[0].value > clean - FAR_BEHIND:
                own = partial(about, waveform=family)
                landscape, peaks = over_all_shapes(model, start, own, landscape, peaks)
                explored = np.array([peak.point[:7] for peak in peaks])
                if landscape.statistic.excess(peaks[0].point) < 0:
                    clean = max(clean, peaks[0].value)
        fit, gain = landscape.source_at(peaks[0].point), 0.0
        if len(family.harmonics) > 1 and earlier.statistic.spectrum.cut:
            fit, gain = _harmonics_unfitted(residual, source, family, fit)
        yield _Fit(fit, distinct(peaks), peaks[0].value + gain, thorough)


def _harmonics_unfitted(
    residual: Residual, source: Candidate, family: Waveform, fit: Source
) -> tuple[Source, float]:
    """For a cut merger's (2,2) fit: the copy whose harmonics suit the data, and their gain in ln L.

    Such a fit gives their size only roughly, so that is free. Unless they are seen, it is at least
    half.
    """
    exact = ExactLikelihood.around(
        residual.with_source(source), residual.noise.along(fit), family, fit
    )
    bare = replace(exact.model, waveform=dominant(family)).series(fit, exact.grid)
    left, copies = exact.weighted_data - exact.inverse_covariance(bare), []
    for turn in np.pi / 2 * np.arange(4):
        copy = fit._replace(psi=(fit.psi + turn) % np.pi, phase=(fit.phase + turn) % (2 * np.pi))
        rest = exact.template(copy) - bare
        overlap, norm = np.sum(rest * left), np.sum(rest * exact.inverse_covariance(rest)) + 1e-9
        size = overlap / norm if overlap > _SEEN * np.sqrt(norm) else max(overlap / norm, 0.5)
        copies.append((copy, float(size * overlap - size**2 * norm / 2)))
    return max(copies, key=lambda pair: pair[1])


def choose_family(sifter: Sifter) -> dict[str, float]:
    """Subtract the sources in the default family, unless another fits them clearly better.

    Returns each family's ln L less the chosen one's, over the sources to which it was fitted.
    """
    residual, default = sifter.residual, waveform_named(_DEFAULT)
    sources = sorted(sifter.sources, key=lambda source: -source.snr)
    fits: dict[Waveform, list[_Fit]] = {waveform_named(name): [] for name in (_DEFAULT, *_OTHERS)}
    racing, powers = list(fits), np.cumsum([source.snr**2 for source in sources])

    def total(family: Waveform, count: int) -> float:
        return sum(fit.value for fit in fits[family][:count])

    def score(family: Waveform, count: int) -> float:
        handicap = _CLEARLY_BETTER + _BINNING_ERROR * sum(powers[count - 1 : count])
        return total(family, count) - handicap * (family != default)

    for count, source in enumerate(sources, 1):
        if racing == [residual.waveform]:
            break
        for family, fit in zip(racing, _fits(residual, source, racing), strict=True):
            fits[family].append(fit)
        least = (
            max(score(f, count) for f in racing) - _OUT_OF_THE_RACE * powers[-1] / powers[count - 1]
        )
        racing = [family for family in racing if score(family, count) >= least]
    best = max(racing, key=lambda family: score(family, len(fits[family])))
    if best != residual.waveform:
        residual.waveform = best
        for source, fit in zip(sources, fits[best], strict=True):
            source.fit, source.all_shapes_tried = fit.source, fit.all_shapes_tried
            source.peaks = np.array([peak.point for peak in fit.peaks])
            residual.subtract(source, source.fit)
        sifter.forget()
    tried = {family: len(own) for family, own in fits.items() if own}
    return {f.name: total(f, count) - total(best, count) for f, count in tried.items()}
