"""The batch interface that all likelihoods share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..physics.frames import COLUMNS, source_from_columns
from ..physics.orbits import EqualArmOrbit
from ..physics.parameters import Source

_ROWS_AT_ONCE = 1 << 14


class Likelihood(ABC):
    """ln L = (d|h) - (h|h)/2, the log of the likelihood ratio against noise alone."""

    orbit: EqualArmOrbit
    rows_at_once = _ROWS_AT_ONCE

    @abstractmethod
    def evaluate(self, sources: Array) -> Array:
        """ln L for a batch of shape (n, 11)."""

    def __call__(self, table: Any) -> Array:
        """ln L for each row of a structured array, a data frame or a dictionary of columns."""
        dtype = getattr(table, "dtype", None)
        present = set(table if dtype is None else dtype.names or ())
        names = Source._fields if present.issuperset(Source._fields) else COLUMNS
        columns = {name: np.asarray(table[name], float) for name in names if name in present}
        try:
            shape = np.broadcast_shapes(*(column.shape for column in columns.values()))
        except ValueError:
            raise InputError("The columns differ in length. Give one value for each row.") from None
        source = [np.broadcast_to(c, shape).flat for c in source_from_columns(columns, self.orbit)]
        values = np.empty(shape or 1)
        for first in range(0, values.size, self.rows_at_once):
            rows = slice(first, first + self.rows_at_once)
            values.flat[rows] = self.evaluate(np.stack([column[rows] for column in source], 1))
        return values
