"""Stage 2 on X: square grids in the chirp times, ever finer, filtered over time by FFT."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import fft

from ...arrays import Array
from ...errors import CheckError
from ...physics.constants import DAY, SOLAR_MASS
from ...physics.frames import source_from_columns
from ...physics.parameters import from_chirp_times, from_smooth, to_chirp_times
from ...physics.shifts import best_shift
from ...physics.tapered_inspiral import LAST_STABLE_ORBIT, stationary_phase
from ...physics.trigonometry import phasors
from ..spectrogram import vertex
from ..whitened import WhitenedData
from .channels import michelson

MINIMAL_MATCHES = (0.3, 0.8, 0.95, 0.98, 0.995)
_FIRST_RANGE = 0.82, 1.1  # of the track's mass_2 and mass_1, between which both masses lie
_REACH = 4  # grid steps on each side of the best template so far
_MOST_MOVES, _MOST_PLACES = 10, 300_000
_PADDING = 3
_FIXED_ANGLES = dict.fromkeys(
    ("iota", "psi", "phase", "ecliptic_longitude", "ecliptic_latitude"), 1.0
)


class Best(NamedTuple):
    point: Array  # in the coordinates of `to_smooth`, then the time at LISA
    snr: float


def _mass_and_eta(point: Array) -> tuple[float, float]:
    mass_1, mass_2 = from_smooth(point[:4])[:2]
    return (mass_1 + mass_2) * SOLAR_MASS, mass_1 * mass_2 / (mass_1 + mass_2) ** 2


class GridSearch:
    """`data` has X in the place of A. `start` is the track's fit."""

    def __init__(self, data: WhitenedData, start: Array) -> None:
        self.model, self.start, weighting = data.model, start, data.weighting
        self._range = from_smooth(start[:4])[1::-1] * _FIRST_RANGE
        top = min(LAST_STABLE_ORBIT / (2 * np.pi * self._range[0] * SOLAR_MASS), weighting.high)
        spectra, self._origin, self._spacing = data.band_spectra(data.start, start[4] + DAY, top, 1)
        bins = np.arange(int(weighting.low / self._spacing), int(top / self._spacing))
        self._f = f = bins * self._spacing
        self._overlaps = spectra[0, bins] / data.unit
        self._weights = 4 * self._spacing * weighting(f)[0]
        self._size = np.sin(2 * np.pi * f * weighting.detector.orbit.light_time) ** 2 * f ** (
            -7 / 6
        )

    def _stationary(self, point: Array) -> Array:
        """Cut at the last stable orbit, and coalescing at the data's origin."""
        mass, eta = _mass_and_eta(point)
        f = self._f[: max(np.searchsorted(self._f, LAST_STABLE_ORBIT / (np.pi * mass)), 3)]
        return self._size[: len(f)] * phasors(stationary_phase(mass * f, eta))

    def _at_fixed_angles(self, point: Array) -> Array:
        """The waveform itself, with the orbit's Doppler shift and the taper."""
        masses = dict(zip(("mass_1", "mass_2"), from_smooth(point[:4]), strict=False))
        rest = {"spin_1z": 0, "spin_2z": 0, "luminosity_distance": 1, "lisa_time": self.start[4]}
        source = source_from_columns(masses | rest | _FIXED_ANGLES, self.model.detector.orbit)
        return michelson(self.model.spectrum(source, self._f, self.start[4]), "X")

    def _filter(self, point: Array, template: Array) -> Best:
        count = len(template)
        template = template / np.sqrt(self._weights[:count] @ np.abs(template) ** 2)
        product = (self._overlaps[:count] * template.conj()).astype(np.complex64)
        snrs = np.abs(fft.ifft(product, fft.next_fast_len(_PADDING * count), norm="forward"))
        top = int(np.argmax(snrs))
        three = np.log(snrs.take([top - 1, top, top + 1], mode="wrap"), dtype=float)
        offset = vertex(three)
        time = self._origin + (top + offset) / (len(snrs) * self._spacing)
        snr = np.exp(three[1] + (three[2] - three[0]) * offset / 4)
        return Best(np.append(point[:4], time), float(snr))

    def _steps(self, point: Array, minimal_match: float) -> Array:
        """Two rows: the sides of a square whose corners have this match with its centre."""
        centre, (mass, _) = to_chirp_times(point[:4]), _mass_and_eta(point)
        kept = self._f * mass < LAST_STABLE_ORBIT / np.pi
        f, density = self._f[kept], (self._weights * self._size**2)[kept]
        nudged = from_chirp_times(centre * (1 - 1e-6 * np.vstack([np.zeros(2), -np.eye(2)])))
        phases = np.array([stationary_phase(m * f, eta) for m, eta in map(_mass_and_eta, nudged)])
        slopes = best_shift(phases[1:] - phases[0], f, density / density.sum()).rest
        slopes /= 1e-6 * centre[:, None]
        values, vectors = np.linalg.eigh(slopes * density @ slopes.T / (2 * density.sum()))
        return np.sqrt(2 * (1 - minimal_match) / values)[:, None] * vectors.T

    def _best_of(self, places: Array, template: Callable[[Array], Array]) -> Best:
        points = from_chirp_times(places)
        found = (self._filter(p, template(p)) for p in points[np.isfinite(points).all(axis=1)])
        return max(found, key=lambda best: best.snr)

    def _first(self) -> Best:
        """Over the whole range of masses."""
        low, high = self._range
        inner = self._inner(self.start)
        centre, steps = to_chirp_times(inner), self._steps(inner, MINIMAL_MATCHES[0])
        ratios = np.linspace(np.log(low / high), 0, 50)
        sides = [(m * np.exp(-k * ratios), ratios) for m, k in ((low, 1), (high, 0))]
        outline = [(np.log(m) + 0.6 * q - 0.2 * np.log1p(np.exp(q)), q) for m, q in sides]
        reach = (to_chirp_times(np.pad(np.hstack(outline).T, ((0, 0), (0, 2)))) - centre) @ (
            np.linalg.inv(steps)
        )
        if np.prod(np.ptp(reach, axis=0)) > _MOST_PLACES:
            raise CheckError("A track is too light for the published grid. Use the default search.")
        axes = map(np.arange, np.floor(reach.min(axis=0)), np.ceil(reach.max(axis=0)) + 1)
        places = centre + np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2) @ steps
        mass_1, mass_2 = from_smooth(from_chirp_times(places)).T[:2]
        return self._best_of(
            np.vstack([centre, places[(mass_1 < high) & (mass_2 > low)]]), self._stationary
        )

    @staticmethod
    def _inner(point: Array) -> Array:
        """Clear of equal masses, beyond which chirp times have no binary."""
        return np.array([point[0], min(point[1], -0.05), 0, 0])

    def _about(self, best: Best, minimal_match: float, template: Callable[[Array], Array]) -> Best:
        """The grid moves until its best template is not on its rim."""
        square = np.indices((2 * _REACH + 1,) * 2).reshape(2, -1).T - _REACH
        for _ in range(_MOST_MOVES):
            centre = to_chirp_times(self._inner(best.point))
            steps = self._steps(self._inner(best.point), minimal_match)
            best = self._best_of(centre + square @ steps, template)
            moved = (to_chirp_times(best.point[:4]) - centre) @ np.linalg.inv(steps)
            if np.abs(moved).max() < _REACH - 0.5:
                break
        return best

    def __call__(self) -> list[Best]:
        """The best of the first grid, of the finest, and of the pass at fixed angles."""
        best = first = self._first()
        for minimal_match in MINIMAL_MATCHES[1:]:
            best = self._about(best, minimal_match, self._stationary)
        return [first, best, self._about(best, MINIMAL_MATCHES[-1], self._at_fixed_angles)]
