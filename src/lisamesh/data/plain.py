"""Arrays that a Python program holds."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..physics.orbits import EqualArmOrbit
from ..settings import DetectorSettings
from .columns import Contents, described, stated_detector, table_of

_NAME = "The input"


def open_arrays(data: Any, settings: DetectorSettings) -> Contents:
    """Named columns, or else t, X, Y and Z in that order."""
    if fields := getattr(getattr(data, "dtype", None), "names", None):
        data = {field: data[field] for field in fields}
    elif not hasattr(data, "keys"):
        array = np.asanyarray(data)
        if array.ndim != 2 or 4 not in array.shape:
            raise InputError(
                f"{_NAME} has shape {array.shape}. Give a file's path, the four columns t, X, Y "
                "and Z, or a dictionary of named arrays."
            )
        data = dict(zip("tXYZ", array if len(array) == 4 else array.T, strict=True))
    columns = {key: np.asanyarray(data[key]).squeeze() for key in data.keys()}  # noqa: SIM118
    detector, assumptions = stated_detector(EqualArmOrbit, {}, 1, settings, _NAME)
    record = described("arrays", detector, assumptions=assumptions)
    return Contents(table_of(columns, _NAME), record, bool(settings.tdi_generation))
