"""Massive black hole mergers in LISA data, each with a checked posterior."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import CheckError, InputError, LisameshError

if TYPE_CHECKING:
    from .pipeline import infer, run, search, simulate
    from .results.records import Results, SourceResult
    from .results.storage import load_results
    from .stages import Stages

__all__ = [
    "CheckError",
    "InputError",
    "LisameshError",
    "Results",
    "SourceResult",
    "Stages",
    "infer",
    "load_results",
    "run",
    "search",
    "simulate",
]

# Loaded on first use, so that `lisamesh --help` need not wait for numba and LAL.
_HOMES = {
    **dict.fromkeys(("run", "search", "infer", "simulate"), ".pipeline"),
    **dict.fromkeys(("Results", "SourceResult"), ".results.records"),
    "load_results": ".results.storage",
    "Stages": ".stages",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lisamesh' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
