"""Glitches that overlap a merger. Each is subtracted, and fitted in turn with that merger."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..physics.constants import SOLAR_MASS
from .bursts import Burst, fit_on_one_link, lies_along
from .candidates import Candidate
from .glitch_fits import fit_glitch
from .screening import FAINTEST_BURST, FAINTEST_GLITCH

if TYPE_CHECKING:
    from .sifting import Sifter

_MERGER = -300, 100  # total masses, as a time, within which a glitch and a fit pull at each other
_ROUNDS, _TRIED = 6, 2  # the second counts a source's loudest bursts
_EXPLAINED = 0.9  # share of a burst's SNR² that the first fit must gain, since a refit is dear
_PROGRESS = 0.6  # share of the last round's leftover SNR, above which it is given up
_OFF_ITS_ARM = 0.1  # share of a burst's power
_LIKE_A_GLITCH = 0.7  # share of a burst's SNR that one link must fit, with the merger held fixed


class Untangler:
    def __init__(self, sifter: "Sifter") -> None:
        self._sifter, self._residual = sifter, sifter.residual
        self._pending: list[tuple[dict[str, Any], Burst]] = []  # subtracted, with no merger yet
        self._tried: list[tuple[str, float, float]] = []  # a waveform's name, and a span

    def is_pending_at(self, time: float) -> bool:
        return any(glitch["start"] < time < glitch["end"] for glitch, _ in self._pending)

    def uncover(self, glitch: dict[str, Any], burst: Burst) -> bool:
        """Subtract a glitch that was to be masked, if that shows something else beneath it."""
        rough = fit_on_one_link(self._residual.whitened(*burst.reach), burst)
        if rough.left < FAINTEST_BURST or not glitch["link"]:
            return False
        self._residual.remove(fitted := _entry(glitch, fit_glitch(self._residual, rough, [])))
        left = self._sifter.bursts(glitch["start"], glitch["end"])
        if left and not lies_along(left[0].amplitudes, burst.amplitudes, _OFF_ITS_ARM):
            self._pending.append((fitted, burst))
            return True
        self._residual.put_back(fitted)
        return False

    def review(self, last: bool) -> bool:
        """Fit each of those with its merger, and return whether anything changed.

        It is masked if that fails, or at `last` if it has no merger.
        """
        waiting, self._pending = self._pending, []
        for glitch, burst in waiting:
            if not (last or self._near(glitch)):
                self._pending.append((glitch, burst))
                continue
            self._residual.put_back(glitch)
            if not self._separate(glitch, burst):
                self._sifter.mask(glitch | {"fit": None})
        return len(self._pending) < len(waiting)

    def in_mergers(self, bursts: Sequence[Burst]) -> bool:
        """Subtract those that are glitches in a source's merger. Returns whether any was."""
        family, found = self._residual.waveform.name, False
        for burst in bursts[:_TRIED]:
            tried = any(f == family and a < burst.time < b for f, a, b in self._tried)
            if tried or burst.snr < FAINTEST_GLITCH:
                continue
            rough = fit_on_one_link(self._residual.whitened(*burst.reach), burst)
            glitch = {"start": rough.start, "end": rough.end, "time": burst.time}
            glitch |= {"frequency": float(burst.frequency), "doubtful": False}
            self._tried.append((family, rough.start, rough.end))
            if rough.snr > _LIKE_A_GLITCH * burst.snr:
                found |= self._separate(glitch, burst, _EXPLAINED * burst.snr**2)
        return found

    def _near(self, glitch: dict[str, Any]) -> list[Candidate]:
        def overlaps(source: Candidate) -> bool:
            mass = (source.fit.mass_1 + source.fit.mass_2) * SOLAR_MASS
            first, last = (source.time + side * mass for side in _MERGER)
            return first < glitch["end"] and glitch["start"] < last

        return [source for source in self._sifter.sources if overlaps(source)]

    def _separate(self, glitch: dict[str, Any], burst: Burst, least_gain: float = 0.0) -> bool:
        """Whether the two fits leave nothing. If they do leave something, all is as it was."""
        sifter, residual, near = self._sifter, self._residual, self._near(glitch)
        if not near:
            return False
        before, fitted, left = [vars(source).copy() for source in near], glitch, burst.snr
        for turn in range(_ROUNDS):
            if turn:
                residual.put_back(fitted)
            rough = fit_on_one_link(residual.whitened(*burst.reach), burst)
            fit = fit_glitch(residual, rough, [source.fit for source in near])
            span = {"start": float(rough.start), "end": float(rough.end)}
            residual.remove(fitted := _entry(glitch | span, fit))
            if fit["gain"] < max(FAINTEST_GLITCH**2, least_gain * (not turn)):
                break
            for source in near:
                source.further_looks = 0  # the glitch may have led it to a false peak
            moved, earlier = sifter.refit(near), left
            left = max((other.snr for other in sifter.bursts(*span.values())), default=0.0)
            if not left and ((turn and not moved) or turn == _ROUNDS - 1):
                sifter.forget()
                return True
            if left > max(_PROGRESS * earlier, FAINTEST_GLITCH):
                break
        residual.put_back(fitted)
        for source, state in zip(near, before, strict=True):
            vars(source).update(state)
            residual.subtract(source, source.fit)
        sifter.forget()
        return False


def _entry(glitch: dict[str, Any], fit: dict[str, Any]) -> dict[str, Any]:
    return glitch | {key: fit[key] for key in ("kind", "link", "fit", "snr")}
