"""Quantities that follow from the parameters: redshift, source-frame masses, χ_eff and ICRS."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from ..arrays import Array
from ..errors import InputError
from ..physics.frames import direction

COSMOLOGY = "Planck18"
_MASSES = ("chirp_mass", "mass_1", "mass_2")
DERIVED_UNITS = {
    **dict.fromkeys(("redshift", "chi_eff"), ""),
    **{f"{name}_source": "Msun" for name in _MASSES},
    **dict.fromkeys(("ra", "dec"), "rad"),
}


def _redshift_curve(cosmology: Any) -> CubicSpline:
    """ln z against ln(distance / Mpc), to 1e-6, over all distances that a prior allows."""
    logs = np.linspace(np.log(1e-7), np.log(1e6), 240)
    return CubicSpline(np.log(cosmology.luminosity_distance(np.exp(logs)).to_value("Mpc")), logs)


@cache
def _named_redshift_curve(name: str) -> CubicSpline:
    from astropy.cosmology import realizations  # late: astropy is slow to load

    known = {each.lower(): each for each in realizations.available}
    if name.lower() not in known:
        raise InputError(f"astropy has no cosmology {name!r}. Use {', '.join(known.values())}.")
    return _redshift_curve(getattr(realizations, known[name.lower()]))


def redshift(distance: Any, cosmology: Any = COSMOLOGY) -> Array:
    """At a luminosity distance [Mpc], in an astropy cosmology or in the built-in one so named."""
    curve_of: Any = _named_redshift_curve if isinstance(cosmology, str) else _redshift_curve
    return np.exp(curve_of(cosmology)(np.log(distance)))


def to_icrs(longitude: Any, latitude: Any) -> tuple[Array, Array]:
    """Right ascension and declination [rad], from the mean ecliptic of J2000."""
    import erfa

    x, y, z = np.tensordot(erfa.ecm06(erfa.DJ00, 0.0).T, direction(longitude, latitude), 1)
    return np.arctan2(y, x) % (2 * np.pi), np.arctan2(z, np.hypot(x, y))


def with_derived(columns: Array | Mapping[str, Any], cosmology: Any = COSMOLOGY) -> dict[str, Any]:
    """These columns, or one source's parameters, followed by those of `DERIVED_UNITS`."""
    names = columns if isinstance(columns, Mapping) else columns.dtype.names or ()
    given = {name: columns[name] for name in names}
    z, ratio = redshift(given["luminosity_distance"], cosmology), given["mass_ratio"]
    derived = (
        z,
        (given["spin_1z"] + ratio * given["spin_2z"]) / (1 + ratio),
        *(given[name] / (1 + z) for name in _MASSES),
        *to_icrs(given["ecliptic_longitude"], given["ecliptic_latitude"]),
    )
    return given | dict(zip(DERIVED_UNITS, derived, strict=True))
