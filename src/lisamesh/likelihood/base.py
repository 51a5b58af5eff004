"""The batch interface that all likelihoods share."""

from abc import ABC, abstractmethod
from operator import itemgetter
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..physics.frames import COLUMNS, source_from_columns
from ..physics.orbits import Orbit
from ..physics.parameters import Source

_FIELDS, _FEW = itemgetter(*Source._fields), 256


class Likelihood(ABC):
    """ln L = (d|h) - (h|h)/2, the log of the likelihood ratio against noise alone."""

    orbit: Orbit
    rows_at_once = 1 << 14

    @abstractmethod
    def evaluate(self, sources: Array) -> Array:
        """ln L for a batch of shape (n, 11)."""

    def __call__(self, table: Any) -> Array:
        """ln L for each row of a structured array, a data frame or a dictionary of columns."""
        # A sampler may ask for one row at a time, and then handling the table is most of the cost.
        if (rows := _few_rows(table)) is not None:
            return self.evaluate(rows)
        return self._of_any_table(table)

    def _of_any_table(self, table: Any) -> Array:
        try:
            dtype = getattr(table, "dtype", None)
            present = set(table if dtype is None else dtype.names or ())
            names = Source._fields if present.issuperset(Source._fields) else COLUMNS
            columns = {name: np.asarray(table[name], float) for name in names if name in present}
            shape = np.broadcast_shapes(*(column.shape for column in columns.values()))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Give a table of named columns of numbers, all of one length ({error})."
            ) from None
        source = source_from_columns(columns, self.orbit)
        flat = [(c if c.shape == shape else np.broadcast_to(c, shape)).reshape(-1) for c in source]
        values = np.empty(len(flat[0]))
        for first in range(0, len(values), self.rows_at_once):
            rows = slice(first, first + self.rows_at_once)
            values[rows] = self.evaluate(_gathered([column[rows] for column in flat]))
        return values.reshape(shape or 1)


def _few_rows(table: Any) -> Array | None:
    """As a batch, if the table has the fields of `Source` and they are short and alike."""
    try:
        columns = _FIELDS(table)
        if getattr(columns[0], "size", 1) > _FEW or (batch := np.array(columns, float)).ndim > 2:
            return None
    except (LookupError, TypeError, ValueError):
        return None
    return (
        batch.reshape(len(columns), -1).T.copy() if 0 < batch.size <= len(columns) * _FEW else None
    )


def _gathered(columns: list[Array]) -> Array:
    """The columns side by side, copied in pieces that stay in the cache."""
    batch = np.empty((len(columns[0]), len(columns)))
    for first in range(0, len(batch), 2048):
        for index, column in enumerate(columns):
            batch[first : first + 2048, index] = column[first : first + 2048]
    return batch
