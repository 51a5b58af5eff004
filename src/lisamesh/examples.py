"""Built-in data: the meshfree paper's binaries, and two of the first Mock LISA Data Challenge."""

from dataclasses import replace
from typing import Any

from .data.mldc import ARM_LENGTH, CHALLENGE_DEFAULTS
from .data.simulation import Simulation, simulate_record
from .errors import InputError
from .physics.constants import DAY
from .physics.parameters import Source
from .physics.waveforms import MLDC2PN
from .settings import Settings, SimulationSettings

_MASSES = {"binary1": (1.5e6, 0.5e6), "binary2": (3e6, 1e6)}
_MERGER = 18144000.0
# The challenge's keys, in the order of `Source`.
_KEYS = {
    "mldc-1.2.1": Source(
        2897164.79667, 727048.270035, 0.0, 0.0, 8000.0, 1.9443881493, 3.23421975172,
        3.52650977523, 0.865776910149, -0.492288604192, 13374027.9811,
    ),
    "mldc-1.2.2": Source(
        1460618.44285, 522465.980876, 0.0, 0.0, 4000.0, 0.10224926166, 0.43097376008,
        0.728048048628, 1.36740619495, -0.123853853085, 36307592.2688,
    ),
}  # fmt: skip


def example_settings(name: str) -> dict[str, Any]:
    """The simulation settings of an example."""
    if key := _KEYS.get(name.lower()):
        return {
            **{"duration": 15.0 * 2**21, "step": 15.0, "waveform": MLDC2PN.name},
            **{"noise": {"model": "mldc"}, "detector": {"arm_length": ARM_LENGTH}},
            "sources": [MLDC2PN().from_key(key)._asdict()],
        }
    if not (masses := _MASSES.get(name.lower())):
        names = ", ".join([*_MASSES, *_KEYS])
        raise InputError(f"There is no example {name!r}. Choose from: {names}.")
    source = Source(*masses, 0.0, 0.0, 36680.0, 1.05, 2.03, 0.0, 0.94, 1.02, _MERGER)._asdict()
    return {"start": _MERGER - 60 * DAY, "duration": 61 * DAY, "step": 5.0, "sources": [source]}


def simulate_example(name: str, zero_noise: bool, settings: Settings) -> Simulation:
    """A run's seed draws the noise. The example's own waveform and noise model win."""
    shared = settings.model_dump(include={"seed", "waveform"}, exclude_none=True)
    shared |= {"noise": settings.noise.model_copy(update={"table": None}), "zero_noise": zero_noise}
    own = example_settings(name)
    own["detector"] = own.get("detector", {}) | settings.detector.model_dump(exclude_none=True)
    simulation = simulate_record(SimulationSettings.load(shared | own))
    defaults = CHALLENGE_DEFAULTS if name.lower() in _KEYS else {}
    return simulation._replace(record=replace(simulation.record, defaults=defaults))
