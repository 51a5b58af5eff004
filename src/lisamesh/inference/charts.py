"""Charts in which the posterior of a merger is close to a few Gaussians.

All take out the time, phase and amplitude that a change of masses and spins mimics. All also use
the phases of the two circular polarisations, α± = ±2 psi - 2 phase, because a face-on source
measures only one of them.
"""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..likelihood.alignment import Alignment
from .coordinates import (
    AMPLITUDES,
    DISTANCE,
    IOTA,
    LATITUDE,
    LONGITUDE,
    MASS,
    PERIODS,
    PHASE,
    PSI,
    RATIO,
    SPIN_1,
    SPIN_2,
    TIME,
    Coordinates,
)

_TURN = 2 * np.pi
_SHEET = 11


class _AlignedChart:
    _BLOCKS: tuple[Sequence[int], ...] = (range(TIME, _SHEET),)
    _SKY_SHEETS = 1

    def __init__(self, coordinates: Coordinates, alignment: Alignment) -> None:
        self._coordinates, self._alignment, free = coordinates, alignment, coordinates.free
        self._paired = coordinates.are_free(PSI, PHASE)
        self.sheets = self._SKY_SHEETS * (4 if self._paired else 1)
        self.periods = np.array([self._periods().get(axis, 0.0) for axis in free])
        groups = [np.flatnonzero(np.isin(free, block)) for block in self._BLOCKS]
        self.blocks: Sequence[Array] = [group for group in groups if 0 < len(group) < len(free)]
        order = [axis for axis in (RATIO, SPIN_2, SPIN_1, MASS) if axis in free]
        self.curved = np.searchsorted(free, order)
        self._kept = np.append(free, _SHEET)

    def _periods(self) -> dict[int, float]:
        return PERIODS | ({PSI: _TURN} if self._paired else {})

    def _full(self, free_values: Array, sheet: Array | float) -> Array:
        full = np.empty((len(free_values), _SHEET + 1), order="F")
        full[:, :_SHEET], full[:, _SHEET] = self._coordinates.expand(free_values), sheet
        return full

    def _shear(self, full: Array, sign: float) -> None:
        delay, phase, amplitude = self._alignment(self._coordinates.smooth(full))
        moves_time = self._coordinates.are_free(TIME)
        time = full[:, TIME] - (delay if sign < 0 and moves_time else 0)
        full[:, PHASE] -= sign * (phase - _TURN * self._alignment.frequency * time) / 2
        if self._coordinates.are_free(DISTANCE):
            full[:, DISTANCE] -= sign * np.log(np.abs(amplitude))
        full[:, TIME] += sign * delay * moves_time

    def _to_chart(self, full: Array) -> Array:
        """Changes `full` in place, and returns ln |dy/dx|."""
        self._shear(full, 1.0)
        full[:, PHASE] %= _TURN
        if not self._paired:
            return np.zeros(len(full))
        psi, phase = full[:, PSI], full[:, PHASE]
        plus, minus = 2 * (psi - phase) % _TURN, -2 * (psi + phase) % _TURN
        full[:, _SHEET] = np.round((phase + (plus + minus) / 4) / (np.pi / 2)) % 4
        full[:, PSI], full[:, PHASE] = plus, minus
        return np.full(len(full), np.log(8))

    def _from_chart(self, full: Array) -> Array:
        if self._paired:
            plus, minus, turn = full[:, PSI], full[:, PHASE], full[:, _SHEET] * np.pi / 2
            full[:, PSI], full[:, PHASE] = turn + (plus - minus) / 4, turn - (plus + minus) / 4
        self._shear(full, -1.0)
        return np.full(len(full), np.log(8) * self._paired)

    def forward(self, points: Array) -> tuple[Array, Array]:
        full = self._full(points, 0.0)
        log_jacobian = self._to_chart(full)
        return full[:, self._kept], log_jacobian

    def inverse(self, y: Array) -> tuple[Array, Array]:
        full = self._full(y[:, :-1], y[:, -1])
        log_jacobian = self._from_chart(full)
        return Coordinates.wrapped(full)[:, self._coordinates.free], log_jacobian


class InclinationChart(_AlignedChart):
    """Near face-on, this lets ι and the fainter polarisation's phase move with nothing else."""

    _BLOCKS = (range(TIME), (IOTA, PHASE))

    def _straighten(self, full: Array, sign: float) -> None:
        cosine = full[:, IOTA]
        if self._coordinates.are_free(DISTANCE):
            full[:, DISTANCE] -= sign * np.log((1 + cosine) ** 4 + (1 - cosine) ** 4) / 2
        if self._paired:
            pair = full[:, [PSI, PHASE]]
            full[:, [PSI, PHASE]] = np.where(cosine[:, None] < 0, pair[:, ::-1], pair)

    def _to_chart(self, full: Array) -> Array:
        log_jacobian = super()._to_chart(full)
        self._straighten(full, 1.0)
        return log_jacobian

    def _from_chart(self, full: Array) -> Array:
        self._straighten(full, -1.0)
        return super()._from_chart(full)


class AmplitudeChart(_AlignedChart):
    """Replaces distance, ι and α± by the two complex amplitudes that a frozen LISA measures,

        σ± = exp(±2i longitude) [(1 ∓ s)² a+ + (1 ± s)² a-] / 4,    s = sin latitude,

    with a± as in the F-statistic. They are the same all over a short signal's posterior.
    """

    @classmethod
    def fits(cls, coordinates: Coordinates) -> bool:
        return coordinates.in_lisa_frame and coordinates.are_free(*AMPLITUDES)

    def _periods(self) -> dict[int, float]:
        return {LONGITUDE: _TURN}

    @staticmethod
    def _mixing(full: Array) -> tuple[Array, Array, Array]:
        sine = full[:, LATITUDE]
        return (1 - sine) ** 2 / 4, (1 + sine) ** 2 / 4, np.exp(2j * full[:, LONGITUDE])

    @staticmethod
    def _log_jacobian(full: Array, direct: Array, crossed: Array) -> Array:
        # |a+ a-|² from polar to Cartesian, and 4 / sin²ι from (ln d, cos ι) to ln |a±|
        factor = (direct**2 - crossed**2) ** 2 * (1 - full[:, IOTA] ** 2) ** 3 / 64
        return np.log(factor) - 4 * full[:, DISTANCE]

    def _to_chart(self, full: Array) -> Array:
        log_jacobian = super()._to_chart(full)
        direct, crossed, turn = self._mixing(full)
        log_jacobian += self._log_jacobian(full, direct, crossed)
        size = np.exp(-full[:, DISTANCE]) / 4
        right = size * (1 + full[:, IOTA]) ** 2 * np.exp(1j * full[:, PSI])
        left = size * (1 - full[:, IOTA]) ** 2 * np.exp(1j * full[:, PHASE])
        plus = (direct * right + crossed * left) * turn
        minus = (crossed * right + direct * left) * turn.conj()
        full.T[list(AMPLITUDES)] = plus.real, plus.imag, minus.real, minus.imag
        return log_jacobian

    def _from_chart(self, full: Array) -> Array:
        direct, crossed, turn = self._mixing(full)
        plus = (full[:, IOTA] + 1j * full[:, DISTANCE]) * turn.conj() / (direct**2 - crossed**2)
        minus = (full[:, PSI] + 1j * full[:, PHASE]) * turn / (direct**2 - crossed**2)
        right, left = direct * plus - crossed * minus, direct * minus - crossed * plus
        one, other = np.sqrt(np.abs(right)), np.sqrt(np.abs(left))
        full[:, IOTA], full[:, DISTANCE] = (one - other) / (one + other), -2 * np.log(one + other)
        full[:, PSI], full[:, PHASE] = np.angle(right) % _TURN, np.angle(left) % _TURN
        return self._log_jacobian(full, direct, crossed) + super()._from_chart(full)


class FoldedChart(AmplitudeChart):
    """Also lays the eight sky octants on one another, so that one fit serves them all."""

    _BLOCKS = ((LONGITUDE, LATITUDE),)
    _SKY_SHEETS = 8

    @classmethod
    def fits(cls, coordinates: Coordinates) -> bool:
        return super().fits(coordinates) and coordinates.are_free(LONGITUDE, LATITUDE)

    def _to_chart(self, full: Array) -> Array:
        log_jacobian = super()._to_chart(full)
        quadrant, full[:, LONGITUDE] = np.divmod(4 * full[:, LONGITUDE], _TURN)
        full[:, _SHEET] += 4 * (quadrant % 4) + 16 * (full[:, LATITUDE] < 0)
        full[:, LATITUDE] = np.abs(full[:, LATITUDE])
        return log_jacobian + np.log(4)

    def _from_chart(self, full: Array) -> Array:
        sheet = full[:, _SHEET].astype(int)
        full[:, LONGITUDE] = (full[:, LONGITUDE] + _TURN * (sheet // 4 % 4)) / 4
        height = np.where(full[:, LATITUDE] >= 0, full[:, LATITUDE], np.nan)
        full[:, LATITUDE], full[:, _SHEET] = height * (1 - 2 * (sheet // 16)), sheet % 4
        return super()._from_chart(full) + np.log(4)


class FaceOnChart(FoldedChart):
    """Also moves the sky so that the direction from which the source would be face-on is the pole.

    Face-on sources can be furthest away, so the prior has a spike there, which this flattens. The
    folded sky is a disc, ζ = [(1 - |s|) / (1 + |s|)]² exp(4i longitude). With ρ = σ+/σ- reflected
    into the disc, the spike is at ζ = ρ, and ζ → (ρ - ζ) / (1 - ρ*ζ) is its own inverse.
    """

    @staticmethod
    def _exchange(full: Array) -> Array:
        ratio = (full[:, IOTA] + 1j * full[:, DISTANCE]) / (full[:, PSI] + 1j * full[:, PHASE])
        ratio /= np.maximum(np.abs(ratio) ** 2, 1)
        height = np.where(np.abs(full[:, LATITUDE] - 0.5) <= 0.5, full[:, LATITUDE], np.nan)
        root = (1 - height) / (1 + height)
        disc = root**2 * np.exp(1j * full[:, LONGITUDE])
        denominator = 1 - ratio.conj() * disc
        image = (ratio - disc) / denominator
        new_root = np.sqrt(np.abs(image))
        full[:, LATITUDE] = new_height = (1 - new_root) / (1 + new_root)
        full[:, LONGITUDE] = np.angle(image) % _TURN
        stretch = (1 - np.abs(ratio) ** 2) / np.abs(denominator) ** 2 * (root / new_root) ** 2
        return np.log(stretch**2 * (1 - new_height**2) / (1 - height**2))

    def _to_chart(self, full: Array) -> Array:
        return super()._to_chart(full) + self._exchange(full)

    def _from_chart(self, full: Array) -> Array:
        return -self._exchange(full) + super()._from_chart(full)
