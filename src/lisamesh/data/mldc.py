"""The files of the first Mock LISA Data Challenge: an XML header, and raw doubles beside it."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from ..arrays import Array
from ..errors import InputError
from ..physics.constants import SPEED_OF_LIGHT
from ..physics.detector import Detector
from ..physics.noise import NOISE_MODELS
from ..physics.orbits import EqualArmOrbit
from ..settings import DetectorSettings
from .columns import ORBIT_UNITS, Contents, described, require_constellation, table_of
from .instrument import configured_detector

ARM_LENGTH = 16.6782 * SPEED_OF_LIGHT
# Its sources have this waveform. The later one is wholly below 0.1 mHz, and may be 76 days out.
CHALLENGE_DEFAULTS = {
    "waveform": "MLDC2PN",
    "band": {"minimum": 3e-5},
    "search": {"days_after_end": 80.0},
}
_BYTE_ORDERS = {"binary,littleendian": "<", "binary,bigendian": ">"}


def _plain(text: str | None) -> str:
    return "".join((text or "").split()).lower()


def _named(parent: Element, tag: str, name: str, attribute: str = "Name") -> Element | None:
    return next((e for e in parent.iter(tag) if _plain(e.get(attribute)) == name), None)


def _orbit(root: Element, path: Path) -> EqualArmOrbit:
    if (lisa := _named(root, "XSIL", "pseudolisa", "Type")) is None:
        raise InputError(f"{path} does not describe a PseudoLISA orbit, the only one modelled.")

    def value(name: str, unit: str, default: float) -> float:
        if (entry := _named(lisa, "Param", name)) is None:
            return default
        return float(entry.text or "") * ORBIT_UNITS[_plain(entry.get("Unit", unit))]

    if value("timeoffset", "second", 0):
        raise InputError(f"{path} gives its orbit a TimeOffset, which is not modelled.")
    angles = (value(name, "radian", 0) for name in ("initialposition", "initialrotation"))
    return EqualArmOrbit(value("armlength", "second", ARM_LENGTH), *angles)


def _columns(root: Element, path: Path) -> dict[str, Array]:
    if (observable := _named(root, "XSIL", "tdiobservable", "Type")) is None:
        raise InputError(f"{path} holds no TDI data, as a key does not. Give the data's header.")
    names, kind = _plain(observable.get("Name")).split(","), _named(observable, "Param", "datatype")
    if not {"t", "xf", "yf", "zf"} <= set(names) or (
        kind is not None and _plain(kind.text) != "fractionalfrequency"
    ):
        raise InputError(
            f"{path} does not hold t, Xf, Yf and Zf in fractional frequency. "
            "Give the Synthetic LISA version of the data."
        )
    sizes = {_plain(entry.get("Name")): int(entry.text or "") for entry in observable.iter("Dim")}
    rows = sizes["length"]
    stream = observable.find(".//Stream")
    if stream is None or (order := _BYTE_ORDERS.get(_plain(stream.get("Encoding")))) is None:
        raise InputError(f"{path} names no binary stream. Give the challenge's own header.")
    binary = path.with_name(Path((stream.text or "").strip()).name)
    if not binary.is_file():
        raise InputError(f"There is no file {binary}, which {path.name} names. Put it there.")
    if binary.stat().st_size != 8 * rows * len(names):
        raise InputError(
            f"{binary} has {binary.stat().st_size:,} bytes, where its header gives "
            f"{8 * rows * len(names):,}. Give the whole file."
        )
    table = np.memmap(binary, f"{order}f8", "r", shape=(rows, len(names)))
    wanted = zip("tXYZ", ("t", "xf", "yf", "zf"), strict=True)
    return {ours: table[:, names.index(theirs)] for ours, theirs in wanted}


def open_mldc(path: Path, settings: DetectorSettings) -> Contents:
    """The series and the instrument. A key's sources are never read."""
    try:
        root = ElementTree.parse(path).getroot()
        columns, orbit = _columns(root, path), _orbit(root, path)
    except InputError:
        raise
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not a whole challenge header ({error!r}).") from error
    detector = configured_detector(Detector(orbit), settings)
    require_constellation(detector, str(path))
    record = described("MLDC", detector, noise=NOISE_MODELS["mldc"], defaults=CHALLENGE_DEFAULTS)
    return Contents(table_of(columns, str(path)), record)
