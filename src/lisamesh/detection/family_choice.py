"""Which waveform family describes a file's sources."""

from dataclasses import replace

import numpy as np

from ..physics.waveforms import Waveform, fastest, waveform_named
from .candidates import landscape_about
from .families import in_family
from .matched_filter import LOUDEST_NOISE, LOUDEST_RESIDUAL
from .peaks import search_box
from .sifting import Sifter

FIRST_FAMILY, _OTHER_FAMILIES = "IMRPhenomD", ("IMRPhenomXAS", "IMRPhenomXHM")
_CLEARLY_BETTER = 20.0  # in ln L


def choose_family(sifter: Sifter) -> dict[str, float]:
    """Take the family that fits the sources together best, if it does so clearly.

    Returns each one's gain in ln L over the present family.
    """
    levels = np.full(len(sifter.filter.bank), LOUDEST_NOISE)
    left = (sifter.left_by(source, levels)["snr"].max(initial=0) for source in sifter.sources)
    if not any(snr > LOUDEST_RESIDUAL for snr in left):
        return {}
    families = map(waveform_named, _OTHER_FAMILIES)
    residual, present = sifter.residual, sifter.residual.waveform
    fits: dict[Waveform, list] = {family: [] for family in (present, *families)}
    for source in sifter.sources:
        point, widest = source.peaks[0, :7], max(fits, key=fastest)
        data = residual.whitened_along(point, first_fit=True, waveform=widest)
        earlier = landscape_about(data, source.fit, point, search_box(present), widest)
        for family, found in fits.items():
            model = replace(data.model, waveform=family)
            landscape, peaks = in_family(model, data.limits[0], earlier, source.peaks[:, :7])
            found.append((landscape.source_at(peaks[0].point), peaks))
    totals = {family: sum(p[0].value for _, p in found) for family, found in fits.items()}
    gains = {family: total - totals[present] for family, total in totals.items()}
    best = max(gains, key=gains.__getitem__)
    # The bins cost each family a little, in proportion to the SNR².
    if gains[best] > _CLEARLY_BETTER + 1e-5 * sum(source.snr**2 for source in sifter.sources):
        residual.waveform = best
        for source, (fit, peaks) in zip(sifter.sources, fits[best], strict=True):
            source.fit, source.peaks = fit, np.array([peak.point for peak in peaks])
            residual.subtract(source, fit)
        sifter.forget()
    return {family.name: gain for family, gain in gains.items()}
