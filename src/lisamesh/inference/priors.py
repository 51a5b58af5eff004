"""The prior on all eleven parameters, from the defaults and the user's settings."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..physics.constants import DAY
from ..physics.frames import BARYCENTRIC_ANGLES, LISA_ANGLES
from ..physics.parameters import (
    MASS_RANGE,
    NEAREST_DISTANCE,
    SMALLEST_MASS_RATIO,
    chirp_mass,
    mass_ratio_from,
    primary_mass,
)
from ..physics.signal import LATEST_MERGER
from ..settings import PriorSetting
from .distributions import Distribution

MASS_SCALES = ("chirp_mass", "mass_1", "mass_2")
MASSES = (*MASS_SCALES, "mass_ratio")
TIMES = ("lisa_time", "coalescence_time")
_TURN, _RIGHT_ANGLE = 2 * np.pi, np.pi / 2
_ANGLES = (
    Distribution(0, _TURN, period=_TURN),
    Distribution(-_RIGHT_ANGLE, _RIGHT_ANGLE, "cosine"),
    Distribution(0, np.pi, period=np.pi),
)


def _defaults(
    start: float, end: float, late: float
) -> dict[str, tuple[Distribution, tuple[float, float], str]]:
    """For each parameter: its default prior, the widest bounds allowed, and its unit."""
    mass = Distribution(1e3, 1e9), MASS_RANGE, " solar masses"
    spin = Distribution(-0.99, 0.99), (-1.0, 1.0), ""
    limits = start - DAY, end + max(LATEST_MERGER, late)
    time = Distribution(start, end + late), limits, " s, on the data's clock"
    angles = [
        (angle, (-np.inf, np.inf) if angle.period else (angle.minimum, angle.maximum), " rad")
        for angle in (*_ANGLES, *_ANGLES, Distribution(0, np.pi, "sine"), _ANGLES[0])
    ]
    return {
        "mass_1": mass,
        "mass_2": mass,
        "chirp_mass": (Distribution(*MASS_RANGE), *mass[1:]),
        "mass_ratio": (Distribution(0.05, 1.0), (SMALLEST_MASS_RATIO, 1.0), " (mass_2 / mass_1)"),
        "spin_1z": spin,
        "spin_2z": spin,
        "luminosity_distance": (
            Distribution(NEAREST_DISTANCE, 5e7),
            (NEAREST_DISTANCE, 1e9),
            " Mpc",
        ),
        **dict.fromkeys(TIMES, time),
        **dict(zip((*BARYCENTRIC_ANGLES, *LISA_ANGLES, "iota", "phase"), angles, strict=True)),
    }


class Prior:
    """A product of one-dimensional distributions, in one frame for the angles and one for the time.

    All four masses have bounds. Their density is uniform in mass_1 and mass_2, unless a
    distribution is named for some of them.
    """

    def __init__(
        self, settings: Mapping[str, PriorSetting], start: float, end: float, late: float = 0.0
    ) -> None:
        """By default, mergers run from the data's `start` to `late` seconds after their `end`."""
        self._settings, self._span = settings, (start, end, late)
        self._shaped = {name for name, setting in settings.items() if setting.distribution}
        for names, one, other in (
            (settings, BARYCENTRIC_ANGLES, LISA_ANGLES),
            (settings, TIMES[:1], TIMES[1:]),
            (self._shaped, ("mass_1", "mass_2"), ("chirp_mass", "mass_ratio")),
        ):
            clash = [[name for name in group if name in names] for group in (one, other)]
            if all(clash):
                raise InputError(
                    f"The priors on {clash[0][0]} and {clash[1][0]} describe the same thing in two "
                    "ways. Keep one."
                )
        barycentric = any(name in settings for name in BARYCENTRIC_ANGLES)
        self.angles = BARYCENTRIC_ANGLES if barycentric else LISA_ANGLES
        self.time = TIMES["coalescence_time" in settings]
        unused = {*BARYCENTRIC_ANGLES, *LISA_ANGLES, *TIMES} - {*self.angles, self.time}
        self.parts = {
            name: default.changed(name, settings[name], limits, unit)
            if name in settings
            else default
            for name, (default, limits, unit) in _defaults(*self._span).items()
            if name not in unused
        }
        self._fix_ratio_of_fixed_masses()
        self.mass_scale = next((n for n in MASS_SCALES if self.parts[n].fixed), "chirp_mass")
        self._log_norm = self._log_mass_norm()
        self._log_norm += sum(p.log_norm() for n, p in self.parts.items() if n not in MASSES)

    def without(self, names: Collection[str]) -> "Prior":
        """This prior with the defaults for these parameters."""
        return Prior({k: v for k, v in self._settings.items() if k not in names}, *self._span)

    @property
    def narrows_angles(self) -> bool:
        """Whether the sky or psi is held to under a tenth of its range, without being fixed."""
        parts = (self.parts[name] for name in self.angles)
        return any(0 < part.maximum - part.minimum < 0.1 * (part.period or np.pi) for part in parts)

    def with_fixed(self, name: str, value: float) -> "Prior":
        return Prior({**self._settings, name: PriorSetting(value=value)}, *self._span)

    def log_density(self, columns: Mapping[str, Any]) -> Array:
        """Per unit of the free parameters, in this prior's frames and in mass_1 and mass_2."""
        total = self._log_masses(columns) - self._log_norm
        for name, part in self.parts.items():
            if name not in MASSES and not part.fixed:
                total += part.log_shape(columns[name])
        return total

    def log_column_density(self, columns: Mapping[str, Any]) -> Array:
        """The same, per unit of the barycentric angles where all three are free."""
        density = self.log_density(columns)
        if self.angles == LISA_ANGLES and not any(self.parts[n].fixed for n in self.angles):
            density += np.log(
                np.cos(columns["ecliptic_latitude"]) / np.cos(columns["lisa_latitude"])
            )
        return density

    def draw(self, rng: np.random.Generator) -> dict[str, float]:
        """One source's columns."""
        rest = {name: part.draw(rng) for name, part in self.parts.items() if name not in MASSES}
        while True:  # by rejection; the margin covers what lies between the points of the grid
            masses, density = self._masses_at(*rng.random((2, 1024)))
            if len(kept := np.flatnonzero(density - self._highest - 1 > np.log(rng.random(1024)))):
                return rest | {name: float(masses[name][kept[0]]) for name in ("mass_1", "mass_2")}

    def edges_reached(self, columns: Mapping[str, Array]) -> list[str]:
        """Parameters whose samples are cut off by a bound that nature does not set."""
        natural = {
            "mass_ratio": (1.0,),
            "iota": (0, np.pi),
            **dict.fromkeys(("spin_1z", "spin_2z"), (-1.0, -0.99, 0.99, 1.0)),
            self.angles[1]: (-_RIGHT_ANGLE, _RIGHT_ANGLE),
        }
        parts = self.parts.items()
        return [name for name, part in parts if part.cuts_off(columns[name], natural.get(name, ()))]

    def describe(self) -> dict[str, dict[str, Any]]:
        return {name: asdict(part) for name, part in self.parts.items()}

    def _log_masses(self, columns: Mapping[str, Any]) -> Array:
        total: Any = sum(self.parts[name].log_shape(columns[name]) for name in MASSES)
        # A named shape replaces Mc (1 + q)^(2/5) q^(-6/5), which is uniform in the components.
        if "chirp_mass" in self._shaped:
            total -= np.log(columns["chirp_mass"])
        if "mass_ratio" in self._shaped:
            total -= 0.4 * np.log1p(columns["mass_ratio"]) - 1.2 * np.log(columns["mass_ratio"])
        return total

    def _fix_ratio_of_fixed_masses(self) -> None:
        fixed = [name for name in MASSES if self.parts[name].fixed]
        if len(fixed) > 2:
            raise InputError(f"{', '.join(fixed)} are all fixed. Fix at most two masses.")
        if len(fixed) == 2 and "mass_ratio" not in fixed:
            ratio = self.parts["mass_ratio"]

            value = float(mass_ratio_from({name: self.parts[name].minimum for name in fixed}))
            if not ratio.minimum <= value <= ratio.maximum * (1 + 1e-13):
                raise self._no_room()
            self.parts["mass_ratio"] = replace(ratio, minimum=value, maximum=value)

    def _no_room(self) -> InputError:
        bounds = ", ".join(
            f"{name} {self.parts[name].minimum:g} to {self.parts[name].maximum:g}"
            for name in MASSES
        )
        return InputError(f"No binary fits all of these priors: {bounds}. Widen one.")

    def primary_range(self, ratios: Array) -> tuple[Array, Array]:
        """The least and greatest mass_1 that the bounds allow at each mass ratio."""
        low, high = (
            [
                primary_mass(name, getattr(self.parts[name], end) + 0 * ratios, ratios)
                for name in MASS_SCALES
            ]
            for end in ("minimum", "maximum")
        )
        return np.max(low, axis=0), np.min(high, axis=0)

    def _masses_at(self, across: Array, along: Array) -> tuple[dict[str, Array], Array]:
        """The masses at a point of the unit square, which spans ln q and ln mass_1 where they are
        allowed, and ln of their density there, not normalised."""
        ratios = self._ratios[0] * (self._ratios[1] / self._ratios[0]) ** across
        low, high = self.primary_range(ratios)
        primary = low * (high / low) ** along
        values = chirp_mass(primary, primary * ratios), primary, primary * ratios, ratios
        masses = dict(zip(MASSES, values, strict=True))
        # dm1 dm2 = m1 m2 dln(m1) dln(q), and a fixed parameter drops out of the measure.
        terms = self._log_masses(masses) + np.log(primary**2 * ratios)
        return masses, terms if self.parts[self.mass_scale].fixed else terms + np.log(
            np.log(high / low)
        )

    def _log_mass_norm(self) -> float:
        """Also sets `box`, the bounds on the coordinates of `to_smooth`."""
        part = self.parts["mass_ratio"]
        trial = np.geomspace(part.minimum, part.maximum, 100001)
        low, high = self.primary_range(trial)
        allowed = trial[low <= high * (1 + 1e-12)]
        if not len(allowed) or (allowed[0] == allowed[-1] and not part.fixed):
            raise self._no_room()
        middles = (np.arange(600) + 0.5) / 600
        self._ratios = allowed[[0, -1]]
        terms = self._masses_at(middles[:, None], middles)[1]
        self._highest = terms.max()
        extent = 1.0 if part.fixed else np.log(allowed[-1] / allowed[0])

        ends = np.array(self.primary_range(allowed)) * chirp_mass(1.0, allowed)
        spins = [(self.parts[n].minimum, self.parts[n].maximum) for n in ("spin_1z", "spin_2z")]
        self.box = np.array([np.log([ends.min(), ends.max()]), np.log(allowed[[0, -1]]), *spins]).T
        return float(np.logaddexp.reduce(terms.ravel()) + np.log(extent / terms.size))
