"""One candidate merger: how it is followed up from its triggers, and refitted later."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..likelihood.fstatistic import FStatistic
from ..likelihood.harmonics import full_point_of
from ..physics.frames import SKY_MODES, Orientation, sky_mode_index
from ..physics.parameters import Source, from_smooth
from ..physics.waveforms import Waveform, dominant
from .chains import look_further, run_chains
from .families import (
    FAR_BEHIND,
    harmonic_landscape,
    has_harmonics_to_fit,
    over_all_shapes,
    with_harmonics,
)
from .harmonic_bank import are_alike
from .peaks import Landscape, Peak, distinct, search_box
from .significance import CONSISTENCY_BANDS
from .whitened import WhitenedData
from .zoom import zoom

_FURTHER_LOOKS = 2  # for a fit that leaves too much; a waveform that is wrong always will
_MORE_EFFORT = 4
_FAINT = 20.0  # SNR below which a false peak may leave too little to show


@dataclass(eq=False)
class Candidate:
    fit: Source
    peaks: Array  # best first: of the F-statistic, or with all 11 coordinates
    snr: float
    chi_squared: float
    is_cut: bool  # by an end of the data or a gap, near its merger
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    trigger_snr: float = 0.0
    group: int = 0  # of the bank, that holds the trigger's template
    false_alarm_rate: float | None = None
    residual_snr: float = 0.0
    rejection: str = ""  # why it is only a near miss
    further_looks: int = 0
    all_shapes_tried: bool = False  # with higher harmonics
    fits_poorly: bool = False

    @property
    def statistic(self) -> float:
        """The SNR whose background is known: the trigger's, unless the last fit has less."""
        return min(self.trigger_snr, self.snr)

    @property
    def time(self) -> float:
        """Of the merger at the constellation."""
        return float(self.peaks[0, 4])


def estimate(point: Array, snr: float) -> dict[str, Any]:
    """A stage's result, under the names of the posterior's columns."""
    mass_1, mass_2, spin_1, spin_2 = from_smooth(point[:4])
    values = {"chirp_mass": np.exp(point[0]), "mass_ratio": mass_2 / mass_1}
    values |= {"spin_1z": spin_1, "spin_2z": spin_2, "lisa_time": point[4], "snr": snr}
    if len(point) > 5:
        turned = np.cos(point[6]) < 0  # over a pole
        values["lisa_longitude"] = (point[5] + np.pi * turned) % (2 * np.pi)
        values["lisa_latitude"] = np.arcsin(np.sin(point[6]))
    return {name: float(value) for name, value in values.items()}


def summary(landscape: Landscape, peaks: list[Peak]) -> tuple[Source, Array, float, float, bool]:
    """The first fields of a `Candidate`."""
    best, points = peaks[0], np.array([peak.point for peak in peaks])
    chi_squared = landscape.statistic.inconsistency(best.point, CONSISTENCY_BANDS)
    return (
        landscape.source_at(best.point),
        points,
        best.snr,
        chi_squared,
        bool(landscape.statistic.spectrum.cut),
    )


def from_chains(
    data: WhitenedData, starts: list[Array], lowest: float, rng: np.random.Generator
) -> Candidate:
    landscape, peaks = run_chains(data, starts, lowest, search_box(data.model.waveform), rng)
    chains = estimate(peaks[0].point, peaks[0].snr) | {"sky_modes": _sky_mode_deficits(peaks)}
    return Candidate(*summary(landscape, distinct(peaks)), {"chains": chains})


def follow_up(
    data: WhitenedData, starts: Array, lowest: float, rng: np.random.Generator
) -> Candidate:
    """The finer banks and the chains, from `starts` of shape (n, 5) that hold above `lowest`."""
    zoomed = zoom(data, starts, lowest)
    candidate = from_chains(data, [peak.point for peak in zoomed], lowest, rng)
    candidate.stages = {"fine_bank": estimate(zoomed[0].point, zoomed[0].snr)} | candidate.stages
    return candidate


def _sky_mode_deficits(peaks: list[Peak]) -> list[float | None]:
    """How far each sky mode's highest F is below the best. None where there is no peak."""
    places = [estimate(peak.point, 0.0) for peak in peaks]
    longitude, latitude = np.array([(p["lisa_longitude"], p["lisa_latitude"]) for p in places]).T
    modes = sky_mode_index(longitude, latitude, Orientation(longitude[0], latitude[0], 0.0))
    deficits = np.array([peaks[0].value - peak.value for peak in peaks])
    return [
        float(deficits[modes == k].min()) if k in modes else None for k in range(len(SKY_MODES))
    ]


def landscape_about(
    residual: WhitenedData, fit: Source, peak: Array, box: Array, waveform: Waveform | None = None
) -> Landscape[FStatistic]:
    """Of (2,2), from data out of which the fit at this peak has been taken.

    It is of the family `waveform`, or else of the data's own, and its spectrum holds all harmonics.
    """
    waveform = waveform or residual.full_model.waveform
    spectrum = residual.along_track(peak, waveform=waveform)
    signal = residual.full_model.spectrum(fit, spectrum.frequencies, spectrum.time)
    model = replace(residual.model, waveform=dominant(waveform))
    return Landscape(FStatistic(model, spectrum.with_signal(signal), peak[:7]), box)


def refit(residual: WhitenedData, candidate: Candidate, enough: float) -> float:
    """Climb the peaks again, and return the gain in ln L. Under `enough`, the old fit stays."""
    box, model = search_box(residual.model.waveform), residual.full_model
    landscape = landscape_about(residual, candidate.fit, candidate.peaks[0], box)
    spectrum, starts = landscape.statistic.spectrum, candidate.peaks[:, :7]
    harmonics, peaks = has_harmonics_to_fit(model.waveform, spectrum), []
    if not harmonics or candidate.peaks.shape[1] == 7:
        peaks = [landscape.climb(starts[0], enough / 10)]
        peaks += [landscape.climb(point, rival=peaks[0].value) for point in starts[1:]]
    # The first fit of a chirp that is cut had only an approximate statistic.
    rough = spectrum.cut and not candidate.further_looks
    misfit = not harmonics and landscape.statistic.excess(distinct(peaks)[0].point) > 0
    if rough or (misfit and candidate.further_looks < _FURTHER_LOOKS):
        candidate.further_looks += 1
        landscape, peaks = look_further(landscape, starts[0])
    best: tuple[Landscape, list[Peak]] = landscape, peaks
    if harmonics:
        old, start = full_point_of(candidate.fit, model.detector.orbit), residual.limits[0]
        if candidate.peaks.shape[1] > 7:
            full = harmonic_landscape(model, start, landscape, old)
            best = full, [full.climb(point) for point in candidate.peaks]
        doubted = candidate.fits_poorly or (
            candidate.snr < _FAINT and not candidate.all_shapes_tried
        )
        peaks, effort = distinct(best[1]), _MORE_EFFORT if doubted else 1
        # A sky that was chosen while the masses were still far out must be chosen again.
        moved = peaks[0].value > candidate.snr**2 / 2 + FAR_BEHIND
        if afresh := moved or not candidate.all_shapes_tried:
            best = with_harmonics(model, start, landscape, peaks, effort=effort)
        if not candidate.all_shapes_tried:
            about, before = partial(landscape_about, residual, candidate.fit, box=box), best[1][0]
            best = over_all_shapes(model, start, about, *best, effort)
            # After a move to another peak, the bank is tried about that one too.
            candidate.all_shapes_tried = bool(are_alike(best[1][0].point, before.point))
    fit, points, candidate.snr, candidate.chi_squared, candidate.is_cut = summary(
        best[0], distinct(best[1])
    )
    if harmonics:
        gain = max(candidate.snr**2 / 2 - best[0].heights(old[None])[0], enough * afresh)
    else:
        earlier, after = (
            spectrum.log_likelihood(model.spectrum(source, spectrum.frequencies, spectrum.time))
            for source in (candidate.fit, fit)
        )
        gain = after - earlier
    if gain >= enough:
        candidate.fit, candidate.peaks = fit, points
    return gain
