"""Apply the user's settings to what a file says about the instrument."""

from dataclasses import asdict, replace

from ..errors import InputError
from ..physics.detector import Detector
from ..physics.noise import NOISE_MODELS, Noise
from ..physics.orbits import ORBITS
from ..settings import DetectorSettings, NoiseSettings
from .orbit_file import read_orbits


def configured_detector(detector: Detector, settings: DetectorSettings) -> Detector:
    changes = settings.model_dump(exclude_none=True)
    generation = changes.pop("tdi_generation", detector.tdi_generation)
    name, orbit = changes.pop("orbit", None), detector.orbit
    if name is None or name.lower() in ORBITS:
        kind = ORBITS[name.lower()] if name else type(orbit)
        return Detector(kind(**asdict(orbit) | changes), generation)
    if changes:
        raise InputError(f"An orbit file sets detector.{min(changes)} itself. Remove one of them.")
    return Detector(read_orbits(name), generation)


def configured_noise(noise: Noise, settings: NoiseSettings) -> Noise:
    if settings.model:
        galaxy = {"confusion": noise.confusion, "confusion_years": noise.confusion_years}
        noise = replace(NOISE_MODELS[settings.model], **galaxy)  # type: ignore[arg-type]
    others = {"model", "table", "check"}
    return replace(noise, **settings.model_dump(exclude_none=True, exclude=others))
