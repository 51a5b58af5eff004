"""Glitches that overlap a merger. Each is subtracted, and fitted in turn with that merger."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..physics.constants import SOLAR_MASS
from .bursts import Burst, LinkFit, fit_on_one_link
from .candidates import Candidate
from .glitch_fits import fit_glitch
from .screening import FAINTEST_GLITCH, bursts_in
from .sifting import Sifter

_MERGER = -300, 100  # total masses, as a time, within which a glitch and a fit pull at each other
_ROUNDS, _TRIED = 8, 2  # the second counts a source's loudest bursts
_MOST_AT_ONCE = 2
_EXPLAINED = 0.9  # share of a burst's SNR² that the first fit must gain, since a refit is dear
_PROGRESS = 0.6  # share of the last round's leftover SNR, above which it is given up
_LIKE_A_GLITCH = 0.7  # share of a burst's SNR that one link must fit, with the merger held fixed


@dataclass
class _Strand:
    """One glitch of a tangle."""

    burst: Burst
    entry: dict[str, Any]  # of the catalogue
    least_gain: float = 0.0  # in SNR², of its first fit
    is_subtracted: bool = False


class Untangler:
    def __init__(self, sifter: Sifter) -> None:
        self.sifter, self._residual = sifter, sifter.residual
        self._tried: list[tuple[str, float, float]] = []  # a waveform's name, and a span

    def review(self, last: bool) -> bool:
        """Fit each uncovered glitch with its merger, and return whether anything changed.

        It is masked if that fails, or at `last` if it has no merger.
        """
        sifter = self.sifter
        waiting, sifter.uncovered = sifter.uncovered, []
        for glitch, burst in waiting:
            if not (last or self._near(glitch)):
                sifter.uncovered.append((glitch, burst))
                continue
            self._residual.put_back(glitch)
            if not self._separate(_Strand(burst, glitch)):
                sifter.mask(glitch | {"fit": None})
        return len(sifter.uncovered) < len(waiting)

    def in_mergers(self, start: float, end: float) -> bool:
        """Subtract the bursts of this span that are glitches in a merger. Returns if any was."""
        family = self._residual.waveform.name
        for burst in bursts_in(self._residual, start, end)[:_TRIED]:
            tried = any(f == family and a < burst.time < b for f, a, b in self._tried)
            if tried or burst.snr < FAINTEST_GLITCH:
                continue
            rough = self._on_one_link(burst)
            self._tried.append((family, rough.start, rough.end))
            if (strand := _strand_of(burst, rough)) and self._separate(strand):
                self.in_mergers(start, end)  # it may have hidden another
                return True
        return False

    def _on_one_link(self, burst: Burst) -> LinkFit:
        return fit_on_one_link(self._residual.whitened(*burst.reach), burst)

    def _near(self, glitch: dict[str, Any]) -> list[Candidate]:
        def overlaps(source: Candidate) -> bool:
            mass = (source.fit.mass_1 + source.fit.mass_2) * SOLAR_MASS
            first, last = (source.time + side * mass for side in _MERGER)
            return first < glitch["end"] and glitch["start"] < last

        return [source for source in self.sifter.sources if overlaps(source)]

    def _fit_again(self, strand: _Strand, near: Sequence[Candidate]) -> bool:
        """Returns whether it gains enough."""
        least = max(FAINTEST_GLITCH**2, 0 if strand.is_subtracted else strand.least_gain)
        if strand.is_subtracted:
            self._residual.put_back(strand.entry)
        rough = self._on_one_link(strand.burst)
        fit, gain = fit_glitch(self._residual, rough, [source.fit for source in near])
        strand.entry = strand.entry | {"start": float(rough.start), "end": float(rough.end)} | fit
        self._residual.remove(strand.entry)
        strand.is_subtracted = True
        return gain >= least

    def _left(self, tangle: Sequence[_Strand]) -> Burst | None:
        spans = np.array([(strand.entry["start"], strand.entry["end"]) for strand in tangle])
        return next(iter(bursts_in(self._residual, spans.min(), spans.max())), None)

    def _separate(self, first: _Strand) -> bool:
        """Whether the fits leave nothing. If they do leave something, all is as it was."""
        sifter, residual, near = self.sifter, self._residual, self._near(first.entry)
        if not near:
            return False
        before, tangle, earlier = [vars(s).copy() for s in near], [first], first.burst.snr
        for turn in range(_ROUNDS):
            if not all(self._fit_again(strand, near) for strand in reversed(tangle)):
                break
            for source in near:
                source.further_looks = 0  # the glitch may have led it to a false peak
            moved, left = sifter.refit(near), self._left(tangle)
            if not left and ((turn and not moved) or turn == _ROUNDS - 1):
                sifter.forget()
                return True
            if left and left.snr > max(_PROGRESS * earlier, FAINTEST_GLITCH):
                room = len(tangle) < _MOST_AT_ONCE and left.snr < _PROGRESS * first.burst.snr
                if not (other := room and _strand_of(left, self._on_one_link(left))):
                    break
                tangle.append(other)
            earlier = left.snr if left else 0.0
        for strand in tangle:
            if strand.is_subtracted:
                residual.put_back(strand.entry)
        for source, state in zip(near, before, strict=True):
            vars(source).update(state)
            residual.subtract(source, source.fit)
        sifter.forget()
        return False


def _strand_of(burst: Burst, rough: LinkFit) -> _Strand | None:
    """Unless one link fits it too poorly."""
    entry = {"start": rough.start, "end": rough.end, "time": burst.time}
    entry |= {"frequency": float(burst.frequency), "doubtful": False}
    likely = rough.snr > _LIKE_A_GLITCH * burst.snr
    return _Strand(burst, entry, _EXPLAINED * burst.snr**2) if likely else None
