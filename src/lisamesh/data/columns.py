"""A record from a file's columns of t, X, Y and Z, with the checks that every format needs."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..physics.constants import DAY, HOUR
from ..physics.detector import XYZ_TO_AET, Detector
from ..physics.orbits import TabulatedOrbit
from ..settings import MOST_SAMPLES_IN_TIME
from .record import TdiRecord


def require_size(rows: int, path: str | Path) -> None:
    if rows > MOST_SAMPLES_IN_TIME:
        raise InputError(f"{path} has over {MOST_SAMPLES_IN_TIME:,} samples. Cut or decimate it.")


def require_arms(detector: Detector, path: str | Path) -> None:
    if not 1e8 <= (length := detector.orbit.arm_length) <= 1e10:
        raise InputError(f"{path} has arms of {length:g} m. Set detector.arm_length.")


def require_orbit_over(record: TdiRecord) -> TdiRecord:
    orbit = record.detector.orbit
    if isinstance(orbit, TabulatedOrbit):
        first, last = orbit.times[[0, -1]]
        if record.start < first or record.end > last + DAY:
            raise InputError(
                f"The orbits run from {first:.10g} to {last:.10g} s, and the data from "
                f"{record.start:.10g} to {record.end:.10g} s. Give orbits on the data's clock."
            )
    return record


def record_from_columns(table: Mapping[str, Array], path: str | Path) -> TdiRecord:
    """With the default instrument, which the reader then replaces."""
    start, step = _time_axis(table["t"].astype(float), path)
    xyz = np.array([table[name] for name in "XYZ"], float)
    if np.isinf(xyz).any():
        time = start + step * np.argmax(np.isinf(xyz).any(axis=0))
        raise InputError(f"{path} has an infinite value at t = {time:.10g} s. Mark it as NaN.")
    return TdiRecord(XYZ_TO_AET @ xyz, start, step)


def _time_axis(times: Array, path: str | Path) -> tuple[float, float]:
    if not np.isfinite(times).all():
        raise InputError(f"{path} has a time that is not finite. Give every row its time.")
    if len(times) < 64 or np.ptp(times) < 0.99 * HOUR:
        raise InputError(f"{path} is too short. Give an hour or more, with t in seconds.")
    step = (times[-1] - times[0]) / (len(times) - 1)
    if step <= 0 or np.abs(times - times[0] - step * np.arange(len(times))).max() > 1e-4 * step:
        steps = np.diff(times)
        row = np.argmax(np.abs(steps - np.median(steps)))
        raise InputError(
            f"{path} has an uneven time axis: a step of {steps[row]:g} s at "
            f"t = {times[row]:.10g} s. Resample it evenly, with NaN for missing samples."
        )
    return float(times[0]), float(step)
