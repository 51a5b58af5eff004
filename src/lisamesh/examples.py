"""Built-in data: the two binaries of the meshfree paper, each with 60 days of inspiral."""

from typing import Any

from .errors import InputError
from .physics.constants import DAY

_MASSES = {"binary1": (1.5e6, 0.5e6), "binary2": (3e6, 1e6)}
_MERGER = 18144000.0


def example_settings(name: str) -> dict[str, Any]:
    """The simulation settings of an example."""
    if name.lower() not in _MASSES:
        raise InputError(f"There is no example {name!r}. Choose from: {', '.join(_MASSES)}.")
    mass_1, mass_2 = _MASSES[name.lower()]
    source = {
        "mass_1": mass_1,
        "mass_2": mass_2,
        "spin_1z": 0.0,
        "spin_2z": 0.0,
        "luminosity_distance": 36680.0,
        "iota": 1.05,
        "psi": 2.03,
        "phase": 0.0,
        "ecliptic_longitude": 0.94,
        "ecliptic_latitude": 1.02,
        "coalescence_time": _MERGER,
    }
    return {"start": _MERGER - 60 * DAY, "duration": 61 * DAY, "step": 5.0, "sources": [source]}
