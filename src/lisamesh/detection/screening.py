"""Tell glitches from mergers, and mask the glitches. docs/artefacts.md gives the rules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.covariance import weighted_once
from ..data.glitches import without_glitches
from ..data.record import TdiRecord
from ..likelihood.exact import ExactLikelihood
from ..likelihood.fstatistic import FStatistic
from ..physics.constants import DAY, SOLAR_MASS
from ..physics.waveforms import waveform_named
from .bursts import Burst, find_bursts, fit_on_one_link, lies_along
from .candidates import Candidate, follow_up
from .families import in_family, with_harmonics
from .glitch_fits import fit_glitch
from .matched_filter import TRIGGER
from .peaks import Landscape, search_box
from .residual import Residual
from .whitened import WhitenedData

FAINTEST_BURST = 6.7  # SNR of a tile; noise gives one in a year or two
FAINTEST_GLITCH = 7.5
_QUIET = 6.0  # SNR that noise seldom gives near any one place
_LOUD = 20.0  # SNR that no line gives in a tile
_OFF_ARM_MARGIN = 1.5  # in SNR², by which a burst that is not on one arm must beat a merger
# What a merger must beat on one arm: shares of the link's SNR², and of all that is under the mask
_SHARES, _SHARES_IN_DOUBT = (1.0, 0.85), (0.9, 0.45)
# Share of its SNR that a link's fit leaves at most, if no merger need be tried. Of a merger it
# leaves 0.2 or more, or 0.07 if only the ringdown is above the band's edge.
_CERTAIN, _CERTAIN_AT_THE_EDGE, _EDGE = 0.1, 0.02, 4.0
_MERGER = -30, 50  # total masses, as a time; most of what a wrong waveform leaves is there
_LEFT_OVERS_REACH = 3 * DAY
_EXPLAINED = 0.15  # share of its SNR that a link's fit may leave
_GROWTH, _MOST_GROWTHS = 0.4, 12  # share of the mask's length; and how often
_STRAY_IN_TAILS = 0.05  # share of the power that is off the burst's direction
_OFF_ITS_ARM = 0.1  # the same, for what is beneath a glitch
_RINGDOWN = np.array([0.04, 0.015])  # a burst's frequency times the chirp masses that are tried
_WORTH_HARMONICS = 0.4  # share of the SNR² to be beaten that the (2,2) fit must reach
_WIDEST_FAMILY = "IMRPhenomXHM"


def bursts_in(residual: Residual, start: float, end: float) -> list[Burst]:
    return find_bursts(residual.whitened(start, end), start, end, FAINTEST_BURST)


class Suspect:
    """A burst in the residual, with the sources that have been subtracted from it."""

    def __init__(self, residual: Residual, burst: Burst, sources: Sequence[Candidate]) -> None:
        self.residual, self.burst = residual, burst
        self.fit = fit_on_one_link(residual.whitened(*burst.reach), burst)
        self.snr = max(self.fit.snr, burst.snr)
        # A merger's inspiral beside it can turn it a little off its arm.
        self._on_arm = burst.is_on_one_arm or self.fit.left < _EXPLAINED * self.fit.snr
        self._is_explained = self.fit.left < max(_QUIET, _EXPLAINED * self.fit.snr)
        self.span = {"start": self.fit.start, "end": self.fit.end}
        record = residual.record
        inside = record.start < self.fit.start and self.fit.end < record.end
        self._is_whole = inside and not len(record.between(self.fit.start, self.fit.end).missing)
        self._louder = [source for source in sources if source.snr > self.snr]

    def as_glitch(self, triggers: Array) -> dict[str, Any] | None:
        """Its catalogue entry, unless it could be a merger. `triggers` must be up to date."""
        on_arm, fit = self._on_arm, self.fit
        triggers = triggers[(triggers["seen"] > fit.start) & (triggers["seen"] < fit.end)]
        if self.snr < FAINTEST_GLITCH or self._covers_a_merger():
            return None
        merger = float(triggers["snr"].max(initial=0)) ** 2
        # At an end of the data, the bank overstates the SNR of anything but a merger.
        if merger and (self._is_whole or not on_arm) and merger > self._to_beat():
            return None
        around = self._grow()
        if self._covers_a_merger():
            return None
        if not self._is_certain():
            # What a fit leaves of a chirp, or a line, is as loud beside the mask as under it.
            in_chirp = any(abs(s.time - self.burst.time) < _LEFT_OVERS_REACH for s in self._louder)
            if (in_chirp or not on_arm or self.snr < _LOUD) and around > max(_QUIET, self.snr / 2):
                return None
            if (merger := self._best_merger(triggers, to_beat := self._to_beat())) > to_beat:
                return None
        snr = max(self.snr, np.sqrt(self._masked_power()))
        record = self.residual.record
        return {
            "start": float(max(self.span["start"], record.start)),
            "end": float(min(self.span["end"], record.end)),
            "snr": float(snr),
            "time": self.burst.time,
            "frequency": float(self.burst.frequency),
            "kind": fit.kind if on_arm else None,
            "link": fit.link if on_arm else None,
            "fit": None,
            "doubtful": bool(not self._is_explained and merger > _WORTH_HARMONICS * snr**2),
        }

    def uncover(self, glitch: dict[str, Any]) -> dict[str, Any] | None:
        """Subtract it instead of masking it, if that shows something else beneath it."""
        grown = self.span != {"start": self.fit.start, "end": self.fit.end}
        if not glitch["link"] or (self.fit.left < FAINTEST_BURST and not grown):
            return None
        self.residual.remove(fitted := glitch | fit_glitch(self.residual, self.fit, [])[0])
        for left in bursts_in(self.residual, glitch["start"], glitch["end"])[:1]:
            if not lies_along(left.amplitudes, self.burst.amplitudes, _OFF_ITS_ARM):
                return fitted
            if left.snr > _LOUD and Suspect(self.residual, left, [])._fits_a_merger():
                return fitted
        self.residual.put_back(fitted)
        return None

    def _fits_a_merger(self) -> bool:
        to_beat = self._to_beat()
        return not self._is_certain() and self._best_merger(np.empty(0, TRIGGER), to_beat) > to_beat

    def _covers_a_merger(self) -> bool:
        for source in self._louder:
            mass = (source.fit.mass_1 + source.fit.mass_2) * SOLAR_MASS
            first, last = (source.time + side * mass for side in _MERGER)
            if first < self.span["end"] and self.span["start"] < last:
                return True
        return False

    def _surroundings(self) -> TdiRecord:
        start, end = self.span.values()
        reach = 2 * (end - start) + self.residual.settling
        return self.residual.record.between(start - reach, end + reach)

    def _grow(self) -> float:
        """Widen the mask while more of the same is beside it. Returns the SNR left around it."""
        residual, direction = self.residual, self.burst.amplitudes
        limits = residual.record.start, residual.record.end
        for _ in range(_MOST_GROWTHS):
            masked = without_glitches(self._surroundings(), [self.span])
            data = WhitenedData(masked, residual.noise, residual.waveform, limits)
            start, end = self.span.values()
            left = find_bursts(data, start - 2 * (end - start), end + 2 * (end - start), _QUIET)
            step = _GROWTH * (end - start)
            tails = [
                burst.time
                for burst in left[:2]
                if start - step < burst.time < end + step
                and lies_along(burst.amplitudes, direction, _STRAY_IN_TAILS)
            ]
            if not tails or self._covers_a_merger():
                break
            early = tails[0] < (start + end) / 2
            self.span = {"start": start - step * early, "end": end + step * (not early)}
        return left[0].snr if left else 0.0

    def _masked_power(self) -> float:
        """The least SNR² that the mask takes out besides noise, whatever the burst's shape."""
        weighting, whole = self.residual.noise.weighting, self._surroundings()
        masked = without_glitches(whole, [self.span])
        before, after = (weighted_once(weighting, r.step, r.channels) for r in (whole, masked))
        modes = len(weighting.channels) * (len(masked.missing) - len(whole.missing))
        power = np.nansum((before - after) * whole.channels)
        return max(float(power - modes - 4 * np.sqrt(2 * modes)), 0.0)

    def _to_beat(self) -> float:
        """The SNR² from which a merger's fit is believed."""
        if not self._on_arm:
            return self.snr**2 / _OFF_ARM_MARGIN
        # Where neither fits, it may be a merger whose harmonics the fit failed to sort out.
        of_fit, of_mask = _SHARES if self._is_explained or not self._is_whole else _SHARES_IN_DOUBT
        return max(of_fit * self.fit.snr**2, of_mask * self._masked_power())

    def _is_certain(self) -> bool:
        at_edge = self.burst.frequency < _EDGE * self.residual.noise.weighting.low
        share = _CERTAIN_AT_THE_EDGE if at_edge else _CERTAIN
        return self._is_whole and self.fit.left < share * self.fit.snr

    def _best_merger(self, triggers: Array, to_beat: float) -> float:
        """Its SNR², whatever masses the bank covers. Harmonics are added if they could decide."""
        burst, residual = self.burst, self.residual
        chirps = np.log(_RINGDOWN / burst.frequency / SOLAR_MASS)
        starts = [*np.sort(triggers, order="snr")["point"][-1:]]
        starts += [np.array([chirp, -0.7, 0, 0, burst.time]) for chirp in chirps]
        data = residual.whitened_along(min(starts, key=lambda start: start[0]))
        lowest = max(burst.frequency / 4, residual.noise.weighting.low / 2)
        merger = follow_up(data, np.array(starts), lowest, np.random.default_rng(0))
        if not self._is_whole:  # the F-statistic is then rough, and a glitch makes the most of that
            around = self._surroundings()
            exact = ExactLikelihood(
                around, residual.noise.weighting, data.model.waveform, merger.fit
            )
            overlap, norm = exact.overlaps(merger.fit)
            return max(overlap, 0) ** 2 / (norm + 1e-99)
        if merger.is_cut or not _WORTH_HARMONICS < merger.snr**2 / to_beat < 1:
            return merger.snr**2
        family, point = waveform_named(_WIDEST_FAMILY), merger.peaks[0]
        data = residual.whitened_along(point, waveform=family)
        statistic = FStatistic(data.model, data.along_track(point, waveform=family), point)
        earlier = Landscape(statistic, search_box(data.model.waveform))
        model = replace(data.model, waveform=family)
        first, peaks = in_family(family, earlier, merger.peaks)
        best = with_harmonics(model, data.limits[0], first, peaks)[1][0]
        return max(best.snr, merger.snr) ** 2
