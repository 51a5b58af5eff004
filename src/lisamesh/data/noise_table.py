"""A noise spectrum that the user gives as a table of text."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import InputError
from .correction import Correction
from .covariance import Weighting
from .lines import LONGEST_SEGMENT, lines_above_floor
from .smoothing import smooth_log_power

_WIDTH = 0.1  # in ln f, of the finest smooth feature
_MODES = 3000.0  # a table counts as measured to 2%, so 20% over its surroundings is a line


def read_table(path: str) -> Array:
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the noise table {path}: {error}.") from None
    rows: list[list[float]] = []
    for number, line in enumerate(lines, 1):
        if not (cells := re.findall(r"[^\s,;\"]+", line.partition("#")[0])):
            continue
        try:
            row = [float(cell) for cell in cells]
        except ValueError:
            if not rows:  # a title or the columns' names
                continue
            row = []
        if len(row) not in (2, 4) or len(row) != len((rows or [row])[0]):
            raise InputError(
                f"Line {number} of {path} is not a frequency and the spectrum of A, or those of "
                "A, E and T, as numbers with decimal points. Correct it."
            )
        rows.append(row)
    table = np.array(sorted(row for row in rows if row[0] != 0))
    if len(table) < 2 or not np.all(np.isfinite(table) & (table >= 0)):
        raise InputError(f"{path} needs two or more rows of numbers, none negative. Correct it.")
    return table


def with_table(model: Weighting, path: str) -> Weighting:
    """Columns are frequency [Hz], then A alone or A, E and T [1/Hz]. With A alone, T is unused."""
    table = read_table(path)
    if table[0, 0] > 1.001 * model.low or table[-1, 0] < 0.999 * model.high:
        raise InputError(
            f"{path} runs from {table[0, 0]:g} to {table[-1, 0]:g} Hz, and the band from "
            f"{model.low:g} to {model.high:g} Hz. Extend it, or narrow [band]."
        )
    only_a = table.shape[1] == 2
    table = table[model.is_clear_of_nulls(table[:, 0]) & np.all(table > 0, axis=1)]
    if not len(table):
        raise InputError(f"{path} has no row with noise in every channel. Correct it.")
    # The ratio to the model is interpolated, because a sparse table would step over the nulls.
    ratios = table[:, 1:].T / model.noise.spectra(table[:, 0], model.detector)
    ratios[2] = ratios[0] if only_a else ratios[2]

    def ratios_at(f: Array) -> Array:
        return np.exp([np.interp(np.log(f), np.log(table[:, 0]), row) for row in np.log(ratios)])

    x = np.linspace(np.log(0.7 * model.low), np.log(model.high), 200)

    def smoothed(values: Array, f: Array) -> Correction:
        starts = np.unique(np.log(f) // (_WIDTH / 3), return_index=True)[1]
        sizes = np.diff(starts, append=len(f))
        cells = np.add.reduceat(np.vstack([np.log(f), values]), starts, axis=1) / sizes
        modes = np.full(len(starts), _MODES)
        logs = [smooth_log_power(cells[0], row, modes, _WIDTH, x, True) for row in cells[1:]]
        return Correction(np.exp(x), np.exp(logs))

    even = np.maximum(np.arange(0, model.high, 1 / LONGEST_SEGMENT), 0.7 * model.low)
    fine = np.linspace(-0.5, 0.5, 8)[:, None] / LONGEST_SEGMENT
    given = np.mean([ratios_at(even + offset) for offset in fine], axis=0)
    excess = given / smoothed(given, even)(even)
    lines = lines_above_floor(1 / LONGEST_SEGMENT, excess, np.full(3, _MODES))
    correction = replace(smoothed(given / lines(even) ** 2, even), lines=lines)
    return replace(model, correction=correction, channels="AE" if only_a else model.channels)
