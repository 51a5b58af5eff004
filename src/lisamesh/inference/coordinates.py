"""The sampler's coordinates: their map to sources, its inverse, and the prior density in them.

The full list is ln(mass scale), ln q, two spins, time, longitude, sin latitude, cos ι, ln distance,
psi and phase. Fixed parameters are left out. Time and angles are in the LISA frame, where they are
least correlated, unless one is fixed in the barycentric frame.
"""

from typing import Any

import numpy as np

from ..arrays import Array
from ..physics.frames import BARYCENTRIC_ANGLES, LISA_ANGLES, all_columns, source_from_columns
from ..physics.orbits import Orbit
from ..physics.parameters import Source, chirp_mass, primary_mass
from .priors import Prior

MASS, RATIO, SPIN_1, SPIN_2, TIME, LONGITUDE, LATITUDE, IOTA, DISTANCE, PSI, PHASE = range(11)
AMPLITUDES = (IOTA, DISTANCE, PSI, PHASE)  # what the F-statistic maximises over
PERIODS = {LONGITUDE: 2 * np.pi, PSI: np.pi, PHASE: 2 * np.pi}
_MAPS: dict[int, tuple[np.ufunc, np.ufunc]] = {
    MASS: (np.log, np.exp),
    RATIO: (np.log, np.exp),
    DISTANCE: (np.log, np.exp),
    LATITUDE: (np.sin, np.arcsin),
    IOTA: (np.cos, np.arccos),
}


class Coordinates:
    def __init__(self, prior: Prior, orbit: Orbit, epoch: float) -> None:
        """Times are counted from `epoch`, so that their small spread survives sums of squares."""
        self.prior, self.orbit, self._epoch = prior, orbit, epoch
        parts = prior.parts
        angles = prior.angles if any(parts[n].fixed for n in prior.angles) else LISA_ANGLES
        time = prior.time if parts[prior.time].fixed else "lisa_time"
        self.in_lisa_frame = angles != BARYCENTRIC_ANGLES
        self.names = (
            *(prior.mass_scale, "mass_ratio", "spin_1z", "spin_2z", time, *angles[:2]),
            *("iota", "luminosity_distance", angles[2], "phase"),
        )
        self._fixed = {n: parts[n].minimum for n in self.names if n in parts and parts[n].fixed}
        self.free = np.array([i for i, n in enumerate(self.names) if n not in self._fixed], int)
        self._template = self._encode(dict.fromkeys(self.names, 0.5) | self._fixed)

    def with_free_amplitudes(self) -> "Coordinates":
        """The same with default priors on distance, ι, psi and phase."""
        names = [self.names[axis] for axis in AMPLITUDES]
        return Coordinates(self.prior.without(names), self.orbit, self._epoch)

    def exclude_amplitudes_of(self, source: Source) -> bool:
        """Whether an amplitude is fixed, or this source's distance or ι is outside the prior."""
        parts = self.prior.parts
        return not self.are_free(*AMPLITUDES) or any(
            np.isinf(parts[name].log_shape(getattr(source, name)))
            for name in ("luminosity_distance", "iota")
        )

    def with_phase_fixed(self) -> "Coordinates":
        """The same without the last coordinate, for a likelihood that is marginalised over it."""
        return Coordinates(self.prior.with_fixed("phase", 0.0), self.orbit, self._epoch)

    def bounds(self) -> Array:
        """Shape (2, 11): the prior's where it is given in these coordinates, or else nature's."""
        box = np.hstack([self.prior.box, np.outer([-1, 1], np.ones(len(self.names) - TIME))])
        for axis, name in list(enumerate(self.names))[TIME:]:
            if part := self.prior.parts.get(name):
                ends = np.array([part.minimum, part.maximum])
                box[:, axis] = np.sort(_MAPS[axis][0](ends)) if axis in _MAPS else ends
            elif axis in PERIODS or axis == TIME:
                box[:, axis] = (0, PERIODS[axis]) if axis in PERIODS else (-np.inf, np.inf)
        box[:, TIME] -= self._epoch
        return box

    def are_free(self, *axes: int) -> bool:
        return all(axis in self.free for axis in axes)

    def _encode(self, columns: dict[str, Any]) -> Array:
        values = [
            _MAPS[i][0](columns[n]) if i in _MAPS else columns[n] for i, n in enumerate(self.names)
        ]
        full = np.stack(np.broadcast_arrays(*values), axis=-1, dtype=float)
        full[..., TIME] -= self._epoch
        return self.wrapped(full)

    @staticmethod
    def wrapped(full: Array) -> Array:
        for axis, period in PERIODS.items():
            full[..., axis] %= period
        return full

    def expand(self, points: Array) -> Array:
        """All eleven coordinates, with each one's values together in memory."""
        full = np.empty((len(points), len(self.names)), order="F")
        full[:] = self._template
        full[:, self.free] = points
        return full

    def smooth(self, full: Array) -> Array:
        """The coordinates of `to_smooth`, from expanded points."""
        smooth = np.array(full[:, :4], order="C")
        if self.names[MASS] != "chirp_mass":
            ratio = np.exp(full[:, RATIO])
            smooth[:, 0] += np.log(primary_mass(self.names[MASS], chirp_mass(1.0, ratio), ratio))
        return smooth

    def from_sources(self, sources: Array) -> Array:
        """Fixed parameters are dropped, whatever their values."""
        return self._encode(all_columns(Source(*sources.T), self.orbit))[:, self.free]

    def columns(self, points: Array) -> dict[str, Array]:
        """At least the fields of `Source`, the four masses, and what the prior is given in."""
        full = self.expand(points).T
        full[TIME] += self._epoch
        columns = {
            n: _MAPS[i][1](full[i]) if i in _MAPS else full[i] for i, n in enumerate(self.names)
        }
        exact = {name: np.full(len(points), value) for name, value in self._fixed.items()}
        columns |= exact
        scale, ratio = self.names[MASS], columns["mass_ratio"]
        mass_1 = primary_mass(scale, columns[scale], ratio)
        columns = {"mass_1": mass_1, "mass_2": mass_1 * ratio} | columns
        if "chirp_mass" not in columns:
            columns["chirp_mass"] = chirp_mass(mass_1, columns["mass_2"])
        return columns | source_from_columns(columns, self.orbit)._asdict()

    def to_sources(self, points: Array) -> tuple[Array, Array]:
        """The batch of sources, and the log prior density per unit of these coordinates."""
        columns = self.columns(points)
        # The change of frame keeps cos(latitude) dlongitude dlatitude dpsi dtime, to 1e-4.
        log_prior = self.prior.log_density(columns) + np.log(columns["mass_1"] * columns["mass_2"])
        if self.are_free(LATITUDE):
            log_prior -= np.log(np.cos(columns[self.prior.angles[1]]))
        if self.are_free(IOTA):
            log_prior -= np.log(np.sin(columns["iota"]))
        if self.are_free(DISTANCE):
            log_prior += np.log(columns["luminosity_distance"])
        sources = Source.of(columns).batch
        return sources, np.where(np.isfinite(log_prior), log_prior, -np.inf)

    def into_prior(self, sources: Array, rng: np.random.Generator) -> Array:
        """Points near these sources that the prior allows, as far as clipping can find them."""
        prior, columns = self.prior, all_columns(Source(*sources.T), self.orbit)

        def clipped(values: Array, low: Any, high: Any) -> Array:
            # Walkers that all sat on a bound would stay there, because moves are fitted to them.
            depth, scale = rng.random((2, len(values)))
            room = np.minimum(high - low, np.maximum(values.std(), 1e-6 * (np.abs(values) + 1)))
            inset = room * depth * 10 ** np.minimum(6 - 12 * scale, 0)
            return np.where(
                values <= low, low + inset, np.where(values >= high, high - inset, values)
            )

        moved = {}
        for name, part in prior.parts.items():
            values = columns[name]
            if part.period:
                middle = (part.minimum + part.maximum) / 2
                values = (
                    (values - middle + part.period / 2) % part.period + middle - part.period / 2
                )
            moved[name] = clipped(values, part.minimum, part.maximum)
        ratio = moved["mass_ratio"] = np.exp(
            clipped(np.log(columns["mass_ratio"]), *prior.box[:, 1])
        )
        primary = primary_mass("chirp_mass", columns["chirp_mass"], ratio)
        moved["mass_1"] = clipped(primary, *prior.primary_range(ratio))
        del moved["mass_2"]
        return self.from_sources(source_from_columns(moved, self.orbit).batch)
