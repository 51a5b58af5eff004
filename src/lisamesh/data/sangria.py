"""The HDF5 layout of the Sangria data challenge."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..arrays import Array, structured
from ..errors import InputError
from ..files import staging
from ..physics.detector import XYZ_TO_AET, Detector
from ..physics.frames import direction
from ..physics.noise import NOISE_MODELS, Noise
from ..physics.orbits import ORBITS, EqualArmOrbit
from ..physics.parameters import Source
from ..settings import DetectorSettings
from .columns import record_from_columns, require_arms, require_size
from .conditioning import generation_from_spectrum
from .instrument import configured_detector
from .record import TdiRecord

FORMAT_VERSION = 1
_SANGRIA_NOISE = (2.4e-15, 6.35e-12, 3e-12)  # test mass, readout and backlink in its own files
_SANGRIA_PASS_BAND = 0.05  # Hz


def read_sangria(path: str | Path, detector: DetectorSettings | None = None) -> TdiRecord:
    """The observed series and the instrument. The truth under `sky/` is never read."""
    try:
        with h5py.File(path) as file:
            if file.attrs.get("lisamesh_format_version", 0) > FORMAT_VERSION:
                raise InputError(f"{path} is from a later lisamesh. Upgrade to read it.")
            table = _read_table(file, path)
            config = {
                key: _plain(item[()])
                for group in ("instru/config", "obs/config")
                for key, item in file.get(group, {}).items()
                if isinstance(item, h5py.Dataset) and item.size == 1
            }
    except OSError as error:
        cause = "is truncated" if "truncated" in str(error) else "is not HDF5, or is damaged"
        raise InputError(f"{path} {cause}. Give a whole file in the Sangria layout.") from error

    record = record_from_columns(table, path)
    settings = detector or DetectorSettings()
    try:
        generation = settings.tdi_generation or int(float(config.get("TDI_GENERATION", 0)))
        instrument = _detector(config, settings, generation or 1, path)
        noise, pass_band = _noise(config)
        record = replace(record, detector=instrument, noise=noise, pass_band=pass_band)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} has a bad entry in obs/config: {error}. Correct it.") from error
    if not config:
        record = replace(record, pass_band=_SANGRIA_PASS_BAND)
    phases = {"initial_position", "initial_rotation"}
    if record.detector.orbit.name in ORBITS and not phases <= {
        *config,
        *settings.model_dump(exclude_none=True),
    }:
        assumption = "The file does not give its orbits in full, so Sangria's were assumed."
        record = replace(record, assumptions=(assumption,))
    return record if generation else _with_measured_generation(record, path)


def _with_measured_generation(record: TdiRecord, path: str | Path) -> TdiRecord:
    if not np.nan_to_num(record.channels).any() or not (found := generation_from_spectrum(record)):
        raise InputError(
            f"{path} does not give its TDI generation, and its spectrum does not show it. "
            "Set detector.tdi_generation to 1 or 2."
        )
    assumption = f"The file does not give its TDI generation. Its spectrum is that of TDI {found}."
    detector = replace(record.detector, tdi_generation=found)
    return replace(record, detector=detector, assumptions=(*record.assumptions, assumption))


def _plain(value: Any) -> Any:
    value = np.asarray(value).item()
    return value.decode() if isinstance(value, bytes) else value


def _read_table(file: h5py.File, path: str | Path) -> dict[str, Array]:
    dataset = file.get("obs/tdi")
    fields = dataset.dtype.names or () if isinstance(dataset, h5py.Dataset) else ()
    names = {name.lower(): name for name in fields}
    if not set("txyz") <= set(names):
        raise InputError(
            f"{path} has no table obs/tdi with fields t, X, Y and Z. "
            "Give a file in the Sangria layout."
        )
    require_size(dataset.size, path)
    table = np.ravel(dataset[()])
    return {name: table[names[name.lower()]] for name in "tXYZ"}


def _detector(
    config: dict[str, Any], settings: DetectorSettings, generation: int, path: str | Path
) -> Detector:
    name = str(config.get("orbit_type", EqualArmOrbit.name)).lower()
    if name not in ORBITS and not settings.orbit:
        raise InputError(
            f"{path} has {name} orbits, which it does not describe. Set detector.orbit to the "
            "path of their lisaorbits file."
        )
    if generation not in (1, 2):
        raise InputError(f"{path} has TDI generation {generation}. Set detector.tdi_generation.")
    stated = {
        "arm_length": config.get("nominal_arm_length"),
        "initial_position": config.get("initial_position"),
        "initial_rotation": config.get("initial_rotation"),
    }
    given = {key: float(value) for key, value in stated.items() if value is not None}
    orbit = ORBITS.get(name, EqualArmOrbit)(**given)
    detector = configured_detector(Detector(orbit, generation), settings)
    require_arms(detector, path)
    return detector


def _noise(config: dict[str, Any]) -> tuple[Noise, float]:
    """The noise levels and the pass band."""
    if "accnoise" not in config or "readoutnoise" not in config:
        return Noise(), np.inf
    levels = [float(config.get(key, 0)) for key in ("accnoise", "readoutnoise", "backlinknoise")]
    if np.allclose(levels, _SANGRIA_NOISE, rtol=1e-3, atol=0):
        return NOISE_MODELS["sangria"], _SANGRIA_PASS_BAND
    if not min(levels[:2]) > 0:  # as in a file made without noise
        return Noise(), np.inf
    years = float(config.get("confusion_years", 0))
    optical, mldc_shape = (
        float(np.hypot(levels[1], levels[2])),
        bool(config.get("mldc_noise_shape")),
    )
    return Noise(levels[0], optical, years > 0, years or 1.0, mldc_shape), np.inf


def write_sangria(path: Path, record: TdiRecord, signal: Array, sources: Sequence[Source]) -> None:
    """`signal` is the noise-free A, E and T, which go under `sky/mbhb` with the catalogue."""
    orbit, noise = record.detector.orbit, record.noise
    config = {
        "dt_tdi": record.step,
        "t_min": record.start,
        "t_max": record.end,
        "orbit_type": orbit.name,
        "nominal_arm_length": orbit.arm_length,
        "initial_position": orbit.initial_position,
        "initial_rotation": orbit.initial_rotation,
        "accnoise": noise.test_mass,
        "readoutnoise": noise.optical,
        "backlinknoise": 0.0,
        "confusion_years": noise.confusion_years * noise.confusion,
        "mldc_noise_shape": int(noise.mldc_shape),
    }
    with staging(path.parent, path.name) as new, h5py.File(new / path.name, "w") as file:
        file.attrs["lisamesh_format_version"] = FORMAT_VERSION
        _write_series(file, "obs/tdi", record, record.channels)
        for key, value in config.items():
            file[f"obs/config/{key}"] = value
        file["instru/config/TDI_GENERATION"] = {1: 1.5, 2: 2.0}[record.detector.tdi_generation]
        if sources:
            _write_series(file, "sky/mbhb/tdi", record, signal)
            file["sky/mbhb/cat"] = structured(_catalogue(Source(*np.array(sources).T)))[:, None]


def _write_series(file: h5py.File, name: str, record: TdiRecord, channels: Array) -> None:
    times = record.start + record.step * np.arange(record.size)
    columns = zip("tXYZ", (times, *(XYZ_TO_AET.T @ channels)), strict=True)
    file[name] = structured(dict(columns))[:, None]
    file[name].attrs.update(coord="t", dt=record.step, t0=record.start, units="dimensionless")


def _catalogue(source: Source) -> dict[str, Array]:
    """The challenge's fields, which give the angular momentum's direction in place of ι and ψ."""
    longitude, latitude = source.ecliptic_longitude, source.ecliptic_latitude
    u, v = (
        direction(longitude - np.pi / 2, 0 * latitude),
        direction(longitude, latitude + np.pi / 2),
    )
    axis = np.sin(source.iota) * (np.cos(source.psi) * u + np.sin(source.psi) * v)
    axis -= np.cos(source.iota) * direction(longitude, latitude)
    return {
        "EclipticLatitude": latitude,
        "EclipticLongitude": longitude,
        "PolarAngleOfSpin1": np.pi * (source.spin_1z < 0),
        "PolarAngleOfSpin2": np.pi * (source.spin_2z < 0),
        "Spin1": np.abs(source.spin_1z),
        "Spin2": np.abs(source.spin_2z),
        "Mass1": source.mass_1,
        "Mass2": source.mass_2,
        "CoalescenceTime": source.coalescence_time,
        "PhaseAtCoalescence": source.phase,
        "InitialPolarAngleL": np.arccos(np.clip(axis[2], -1, 1)),
        "InitialAzimuthalAngleL": np.arctan2(axis[1], axis[0]) % (2 * np.pi),
        "Distance": source.luminosity_distance,
    }
