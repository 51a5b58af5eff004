"""Open data of any format."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..settings import DetectorSettings
from ..times import Time, seconds
from . import mojito, radler, sangria
from .columns import Contents, require_orbit_over
from .conditioning import generation_from_spectrum
from .mldc import open_mldc
from .pieces import with_samples
from .plain import open_arrays
from .record import TdiRecord

Data = str | Path | Sequence[str | Path] | Mapping[str, Any] | Array
# What h5py raises for a file whose parts are not what they claim to be
_DAMAGE = (OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError, OverflowError)


def paths_of(data: Data) -> list[Path]:
    """Empty for arrays."""
    given: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    return list(map(Path, given)) if all(isinstance(p, str | os.PathLike) for p in given) else []


def read_record(
    data: Data,
    detector: DetectorSettings | None = None,
    since: Time | None = None,
    until: Time | None = None,
) -> TdiRecord:
    """A file, several Mojito files summed, or arrays. The times are on the data's clock."""
    span = span_of(since, until)
    with opened(data, detector or DetectorSettings()) as contents:
        record = with_samples(contents.record, contents.table, *span)
    return completed(record, contents)


def span_of(since: Time | None, until: Time | None) -> tuple[float, float]:
    first = -np.inf if since is None else seconds(since, "--from")
    last = np.inf if until is None else seconds(until, "--until")
    if first >= last:
        raise InputError(f"--from is {first:.10g} s and --until {last:.10g} s. Put them in order.")
    return first, last


def completed(record: TdiRecord, contents: Contents) -> TdiRecord:
    """With the TDI generation that its spectrum shows, if none was given."""
    require_orbit_over(record)
    if contents.has_generation:
        return record
    if not np.nan_to_num(record.channels).any() or not (found := generation_from_spectrum(record)):
        raise InputError(
            f"{contents.table.name} does not give its TDI generation, and its spectrum does not "
            "show it. Set detector.tdi_generation to 1 or 2."
        )
    assumption = f"The TDI generation is not given. The spectrum is that of TDI {found}."
    detector = replace(record.detector, tdi_generation=found)
    return replace(record, detector=detector, assumptions=(*record.assumptions, assumption))


@contextmanager
def opened(data: Data, settings: DetectorSettings, growing: bool = False) -> Iterator[Contents]:
    """The table can be read inside the block. `growing` files are left free for their writer."""
    paths = paths_of(data)
    for path in paths:
        if not os.path.isfile(path):
            raise InputError(f"There is no file {path}. Check the path.")
        if path.suffix.lower() == ".bin":
            raise InputError(f"{path} holds only numbers. Give the XML header that names it.")
    for one, two in combinations(paths, 2):
        if one.samefile(two):
            raise InputError(f"{two} is given twice, which would double it. Give it once.")
    try:
        with ExitStack() as stack:
            if not paths:
                yield open_arrays(data, settings)
            elif len(paths) == 1 and paths[0].suffix.lower() == ".xml":
                yield open_mldc(paths[0], settings)
            else:
                files = {str(path): stack.enter_context(_hdf5(path, growing)) for path in paths}
                yield _open_layout(files, settings)
    except InputError:
        raise
    except _DAMAGE as error:
        name = " + ".join(map(str, paths)) or "The input"
        raise InputError(f"{name} is damaged ({error}). Give a whole copy.") from error


def _hdf5(path: Path, growing: bool) -> h5py.File:
    try:
        return h5py.File(path, swmr=True, locking=False) if growing else h5py.File(path)
    except (PermissionError, BlockingIOError) as error:
        raise InputError(
            f"{path} may not be read, or another program is writing it. Check which."
        ) from error
    except OSError as error:
        cause = "is truncated" if "truncated" in str(error) else "is not HDF5, or is damaged"
        raise InputError(f"{path} {cause}. Give a whole data file.") from error


def _open_layout(files: Mapping[str, h5py.File], settings: DetectorSettings) -> Contents:
    others = [name for name, file in files.items() if mojito.SERIES not in file]
    if not others:
        return mojito.open_mojito(files, settings)
    name, file = others[0], files[others[0]]
    if len(files) > 1:
        raise InputError(f"Only Mojito files can be summed, and {name} is not one. Give it alone.")
    if sangria.SERIES in file:
        return sangria.open_sangria(file, name, settings)
    if radler.SERIES in file:
        return radler.open_radler(file, name, settings)
    raise InputError(
        f"{name} has no table {sangria.SERIES} (Sangria, Spritz), {radler.SERIES} (Radler) or "
        f"{mojito.SERIES} (Mojito). Give a data file in one of those layouts."
    )
