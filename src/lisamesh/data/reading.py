"""Open a data file of any format."""

from pathlib import Path

from ..errors import InputError
from ..settings import DetectorSettings
from .columns import require_orbit_over
from .mldc import read_mldc
from .record import TdiRecord
from .sangria import read_sangria


def read_record(path: str | Path, detector: DetectorSettings) -> TdiRecord:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    match Path(path).suffix.lower():
        case ".xml":
            return require_orbit_over(read_mldc(Path(path), detector))
        case ".bin":
            raise InputError(f"{path} holds only numbers. Give the XML header that names it.")
        case _:
            return require_orbit_over(read_sangria(path, detector))
