"""A record written in each challenge's layout, from the layouts' descriptions."""

import h5py
import numpy as np

LASER = 2.816e14
_TILT = np.radians(23.4392794)
_TO_EQUATORIAL = [[1, 0, 0], [0, np.cos(_TILT), -np.sin(_TILT)], [0, np.sin(_TILT), np.cos(_TILT)]]


def columns_of(record):
    a, e, t = record.channels / np.sqrt([[2], [6], [3]])
    times = record.start + record.step * np.arange(record.size)
    return {"t": times, "X": t + e - a, "Y": t - 2 * e, "Z": t + e + a}


def table_of(record):
    return np.rec.fromarrays(columns_of(record).values(), names="t,X,Y,Z")[:, None]


def write_blind(path, record):
    with h5py.File(path, "w") as file:
        file.create_dataset("obs/tdi", data=table_of(record), maxshape=(None, 1))
        file["obs/tdi"].attrs.update(coord="t", dt=record.step, units="dimensionless")
        file["header/date"] = "2020-10-10"
    return path


def write_training(path, record):
    orbit = record.detector.orbit
    config = {
        **{"orbit_type": orbit.name, "nominal_arm_length": orbit.arm_length},
        **{"initial_position": orbit.initial_position, "initial_rotation": orbit.initial_rotation},
        **{"accnoise": 2.4e-15, "readoutnoise": 6.35e-12, "backlinknoise": 3e-12},
        **{"dt": 2.5, "t_min": 0, "t_max": 31536000},  # none of which describes the series
    }
    with h5py.File(write_blind(path, record), "r+") as file:
        for key, value in config.items():
            file[f"obs/config/{key}"] = value
        file["instru/config/TDI_GENERATION"] = {1: 1.5, 2: 2.0}[record.detector.tdi_generation]
    return path


def write_spritz(path, record):
    """With 200 rows before the record, in which TDI has not settled."""
    table = table_of(record)
    early = table[:200].copy()
    early["t"] -= 200 * record.step
    early["X"] = 1e-13
    with h5py.File(write_training(path, record), "r+") as file:
        file["clean/tdi"] = file["noisefree/tdi"] = table[:1]
        del file["obs/tdi"]
        file["obs/tdi"] = np.concatenate([early, table])
    return path


def write_radler(path, record):
    orbit = record.detector.orbit
    stated = {
        "Armlength": (orbit.light_time, "Second"),
        "InitialPosition": (orbit.initial_position, "Radian"),
        "InitialRotation": (np.degrees(orbit.initial_rotation), "Degree"),
        "TimeOffset": (0.0, "Second"),
    }
    with h5py.File(path, "w") as file:
        file["H5LISA/PreProcess/TDIdata"] = np.column_stack(list(columns_of(record).values()))
        group = file.create_group("H5LISA/Observatory/DataSources/Orbits")
        for key, (value, unit) in stated.items():
            group.create_dataset(key, data=value).attrs["Units"] = unit
    return path


def write_mojito(path, record, orbit_end=None):
    """Missing samples are flagged, and hold a value that would ruin the data."""
    with h5py.File(path, "w") as file:
        file.attrs.update(pipeline_name="test", laser_frequency=LASER, lolipops_version="1")
        columns = columns_of(record)
        for name in "XYZ":
            file[f"tdis/{name}2"] = np.nan_to_num(LASER * columns[name], nan=1e9)
        file["tdis/tdi_flags"] = np.isnan(columns["X"]).astype(np.int64)
        sampling = {"t0": record.start, "dt": record.step, "size": record.size}
        file.create_group("tdis/sampling").attrs.update(sampling)
        times = np.arange(record.start - 5e5, orbit_end or record.end + 5e5, 1e4)
        file.create_group("orbits/sampling").attrs.update(t0=times[0], dt=1e4, size=len(times))
        for n, position in enumerate(record.detector.orbit.positions(times), 1):
            file[f"orbits/sc_position_{n}"] = 299792458 * (_TO_EQUATORIAL @ position).T
    return path


WRITERS = {
    "Sangria": write_training,
    "Sangria (blind)": write_blind,
    "Spritz": write_spritz,
    "Radler": write_radler,
    "Mojito L1": write_mojito,
}
