"""The HDF5 layout of the Sangria data challenge, which Spritz has too."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..arrays import Array, structured
from ..errors import InputError
from ..files import staging
from ..physics.detector import XYZ_TO_AET
from ..physics.frames import direction
from ..physics.noise import NOISE_MODELS, Noise
from ..physics.orbits import ORBITS, EqualArmOrbit, Orbit
from ..physics.parameters import Source
from ..settings import DetectorSettings, NoiseSettings
from .columns import Contents, described, plain, scalars, stated_detector, table_of
from .record import FRACTIONAL, TdiRecord

FORMAT_VERSION = 1
SERIES = "obs/tdi"
_SANGRIA_NOISE = (2.4e-15, 6.35e-12, 3e-12)  # test mass, readout and backlink in its own files
_SANGRIA_PASS_BAND = 0.05  # Hz
_SPRITZ_SETTLING = 200  # rows at the start, which the challenge's own notebook leaves out
_NO_UNITS = ("", "1", "none", "unitless", "dimensionless", "relative frequency", FRACTIONAL)
_ORBIT_KEYS = {
    "nominal_arm_length": "arm_length",
    "initial_position": "initial_position",
    "initial_rotation": "initial_rotation",
}


def open_sangria(file: h5py.File, name: str, settings: DetectorSettings) -> Contents:
    """The observed series and the instrument. The truth under `sky/` is never read."""
    if file.attrs.get("lisamesh_format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{name} is from a later lisamesh. Upgrade to read it.")
    columns = _columns(file[SERIES], name)
    config = scalars(file.get("instru/config", {})) | scalars(file.get("obs/config", {}))
    try:
        generation = settings.tdi_generation or int(float(config.get("tdi_generation", 0)))
        kind, noise = _orbit_kind(config, settings, name), _noise(config)
        stated = {ours: float(config[key]) for key, ours in _ORBIT_KEYS.items() if key in config}
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} has a bad entry in obs/config: {error}. Correct it.") from error
    detector, assumptions = stated_detector(kind, stated, generation or 1, settings, name)
    layout, filtered = "Sangria" if config else "Sangria (blind)", not config or noise is None
    table = table_of(columns, name)
    if "clean/tdi" in file or "noisefree/tdi" in file:
        layout, table = "Spritz", table.after(_SPRITZ_SETTLING)
        assumptions += (f"The first {_SPRITZ_SETTLING} rows are left out, as is usual for Spritz.",)
    record = described(
        layout,
        detector,
        noise=noise or NOISE_MODELS["sangria"],
        pass_band=_SANGRIA_PASS_BAND if filtered else np.inf,
        assumptions=assumptions,
    )
    return Contents(table, record, has_generation=bool(generation))


class _Column:
    """A field of a compound dataset of shape (N,) or (N, 1), read only when it is sliced."""

    def __init__(self, dataset: h5py.Dataset, field: str) -> None:
        self._field, self.dtype = dataset.fields(field), dataset.dtype[field]
        self.shape = (len(dataset),)

    def __getitem__(self, rows: slice) -> Array:
        return self._field[rows].ravel()


def _columns(dataset: Any, name: str) -> dict[str, _Column]:
    fields = dataset.dtype.names if isinstance(dataset, h5py.Dataset) else None
    if not fields or not dataset.shape or dataset.size != len(dataset):
        raise InputError(
            f"{name} has no table {SERIES} with fields t, X, Y and Z, and a row for each time. "
            "Give a file in the Sangria layout."
        )
    if (units := str(plain(dataset.attrs.get("units", "")))).strip().lower() not in _NO_UNITS:
        raise InputError(
            f"{name} declares its series in {units!r}, where this layout has {FRACTIONAL}. "
            f"Convert it, and set the attribute units of {SERIES} to 'dimensionless'."
        )
    return {field: _Column(dataset, field) for field in fields}


def _orbit_kind(config: dict[str, Any], settings: DetectorSettings, name: str) -> type[Orbit]:
    kind = str(config.get("orbit_type", EqualArmOrbit.name)).strip().lower()
    if kind not in ORBITS and not settings.orbit:
        raise InputError(
            f"{name} has {kind} orbits, which it does not describe. Set detector.orbit to the "
            "path of their lisaorbits file."
        )
    return ORBITS.get(kind, EqualArmOrbit)


def _noise(config: dict[str, Any]) -> Noise | None:
    """None for the challenge's own settings, whose levels are not those of its data."""
    levels = [float(config.get(key, 0)) for key in ("accnoise", "readoutnoise", "backlinknoise")]
    if np.allclose(levels, _SANGRIA_NOISE, rtol=1e-3, atol=0):
        return None
    if not min(levels[:2]) > 0:  # as in a file made without noise
        return Noise()
    years, optical = float(config.get("confusion_years", 0)), math.hypot(*levels[1:])
    stated = {"test_mass": levels[0], "optical": optical, "confusion_years": years or 1.0}
    try:
        NoiseSettings.load(stated)
    except InputError as error:
        raise ValueError(str(error).rstrip(".")) from None
    return Noise(levels[0], optical, years > 0, years or 1.0, bool(config.get("mldc_noise_shape")))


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
        _write_series(file, SERIES, record, record.channels)
        for key, value in config.items():
            file[f"obs/config/{key}"] = value
        file["instru/config/TDI_GENERATION"] = {1: 1.5, 2: 2.0}[record.detector.tdi_generation]
        if sources:
            _write_series(file, "sky/mbhb/tdi", record, signal)
            file["sky/mbhb/cat"] = structured(challenge_fields(Source(*np.array(sources).T)))[
                :, None
            ]


def _write_series(file: h5py.File, name: str, record: TdiRecord, channels: Array) -> None:
    times = record.start + record.step * np.arange(record.size)
    columns = zip("tXYZ", (times, *(XYZ_TO_AET.T @ channels)), strict=True)
    file[name] = structured(dict(columns))[:, None]
    file[name].attrs.update(coord="t", dt=record.step, t0=record.start, units="dimensionless")


def challenge_fields(source: Source) -> dict[str, Array]:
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
