"""A user's function as a waveform, and its likelihood at a compression's frequencies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..likelihood import kernel
from ..likelihood.compression import Compression
from ..likelihood.sparse import flat_waves
from ..physics.harmonics import Waveform
from ..physics.parameters import from_smooth
from ..physics.shifts import best_shift

_REMEMBERED = 10_000  # waves; charts and the likelihood ask for the same ones


@dataclass(eq=False)
class UserWaveform:
    """The function at some values of its own parameters. All else is that of the family `like`."""

    function: Callable[..., Any]
    like: Waveform
    extra: dict[str, float]

    def __post_init__(self) -> None:
        self.name, self.has_spins = getattr(self.function, "__name__", "custom"), True
        self.harmonics, self.last_frequency = self.like.harmonics, self.like.last_frequency
        self.seams = self.like.seams

    def at(self, values: Any) -> "UserWaveform":
        return replace(self, extra=dict(zip(self.extra, map(float, values), strict=True)))

    def reference_frequency(self, intrinsic: Array) -> float:
        return self.like.reference_frequency(intrinsic)

    def __call__(self, intrinsic: Array, frequencies: Array) -> Array:
        given = self.function(frequencies.copy(), *intrinsic.tolist(), **self.extra)
        strain = np.array(given, complex, ndmin=2)
        if strain.shape != (len(self.harmonics), len(frequencies)):
            raise InputError(
                f"{self.name} returned the shape {strain.shape}. Give a column for each frequency "
                f"and a row for each harmonic of the run's {self.like.name}: {len(self.harmonics)}."
            )
        if not np.isfinite(strain).all():
            raise InputError(
                f"{self.name} is not finite for masses and spins {intrinsic.tolist()} with "
                f"{self.extra}. Correct it, or narrow the priors."
            )
        return strain


class UserWaves:
    """Rows are the coordinates of `to_smooth` and then the extra parameters, within `box`."""

    def __init__(self, waveform: UserWaveform, compression: Compression, box: Array) -> None:
        self._waveform, self._compression, self._box = waveform, compression, box
        reference, f = compression.reference.intrinsic, compression.frequencies
        real, imaginary, _ = compression.waves(reference[None])[0].swapaxes(0, 1)
        carriers = waveform.like(reference, f)
        # Beyond the end of a waveform its carrier is zero, and so is the wave.
        self._unit = np.divide(1, carriers, out=0 * carriers, where=carriers != 0)
        self._reference = real + 1j * imaginary
        self._share = compression.power[0] / compression.power[0].sum()
        self.frequency = self._share @ f
        self._strain = lru_cache(_REMEMBERED)(
            lambda *row: waveform.at(row[4:])(np.array(row[:4]), f)
        )

    def _waves(self, rows: Array) -> Array:
        """As `Compression.waves`."""
        physical = np.hstack([from_smooth(rows[:, :4]), rows[:, 4:]])
        ratios = np.reshape(
            [self._strain(*row) for row in physical.tolist()], (-1, *self._unit.shape)
        )
        ratios = ratios * self._unit
        phases, loudest = np.unwrap(np.angle(ratios)), np.argmax(self._share)
        turns = phases / (2 * np.pi)
        turns -= np.round(turns[..., loudest, None])
        sizes = np.abs(ratios) * self._reference
        return np.stack([sizes.real, sizes.imag, turns], axis=2)

    def shifts(self, rows: Array) -> Array:
        """As `Alignment`: the delay, phase and amplitude of (2,2), or NaN outside the box."""
        inside = np.all((rows >= self._box[0] - 1e-9) & (rows <= self._box[1] + 1e-9), axis=1)
        real, imaginary, turns = self._waves(np.clip(rows[inside], *self._box))[:, 0].swapaxes(0, 1)
        delay, phase, _ = best_shift(2 * np.pi * turns, self._compression.frequencies, self._share)
        shifts = np.full((3, len(rows)), np.nan)
        shifts[:, inside] = delay, phase, np.hypot(real, imaginary) @ self._share
        return shifts

    def log_likelihood(self, sources: Array, rows: Array) -> Array:
        values, arrays = np.empty(len(sources)), self._compression.arrays
        if len(sources):
            waves, trusted = (
                flat_waves(self._waves(rows)).astype(np.float32),
                np.empty(len(rows), bool),
            )
            kernel.sparse_batch(sources, waves, arrays, kernel.new_scratch(arrays), values, trusted)
        return values
