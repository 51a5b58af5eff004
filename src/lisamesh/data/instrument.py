"""Apply the user's settings to what a file says about the instrument."""

from dataclasses import replace

from ..physics.detector import Detector
from ..physics.noise import NOISE_MODELS, Noise
from ..settings import DetectorSettings, NoiseSettings


def configured_detector(detector: Detector, settings: DetectorSettings) -> Detector:
    changes = settings.model_dump(exclude_none=True)
    generation = changes.pop("tdi_generation", detector.tdi_generation)
    return Detector(replace(detector.orbit, **changes), generation)


def configured_noise(noise: Noise, settings: NoiseSettings) -> Noise:
    if settings.model:
        galaxy = {"confusion": noise.confusion, "confusion_years": noise.confusion_years}
        noise = replace(NOISE_MODELS[settings.model], **galaxy)  # type: ignore[arg-type]
    others = {"model", "table", "check"}
    return replace(noise, **settings.model_dump(exclude_none=True, exclude=others))
