"""Massive black hole mergers in LISA data, each with a checked posterior."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import CheckError, InputError, LisameshError

if TYPE_CHECKING:
    from .campaigns.running import campaign
    from .custom.model import CustomModel
    from .early_warning.watching import alerts
    from .forecasts import forecast
    from .inspection import inspect
    from .pipeline import infer, run, search, simulate
    from .publishing import export, report
    from .results import plots
    from .results.records import Results, SourceResult
    from .results.storage import load_results
    from .reweighted import reweight
    from .signals import harmonics, noise_spectrum, snr, tdi_waveform
    from .stages import Stages
    from .threads import limit_threads

__all__ = [
    "CheckError",
    "CustomModel",
    "InputError",
    "LisameshError",
    "Results",
    "SourceResult",
    "Stages",
    "alerts",
    "campaign",
    "export",
    "forecast",
    "harmonics",
    "infer",
    "inspect",
    "limit_threads",
    "load_results",
    "noise_spectrum",
    "plots",
    "report",
    "reweight",
    "run",
    "search",
    "simulate",
    "snr",
    "tdi_waveform",
]

# Loaded on first use, so that `lisamesh --help` need not wait for numba and LAL.
_HOMES = {
    **dict.fromkeys(("run", "search", "infer", "simulate"), ".pipeline"),
    **dict.fromkeys(("Results", "SourceResult"), ".results.records"),
    **dict.fromkeys(("report", "export"), ".publishing"),
    **dict.fromkeys(("tdi_waveform", "noise_spectrum", "snr", "harmonics"), ".signals"),
    "alerts": ".early_warning.watching",
    "campaign": ".campaigns.running",
    "inspect": ".inspection",
    "forecast": ".forecasts",
    "reweight": ".reweighted",
    "CustomModel": ".custom.model",
    "load_results": ".results.storage",
    "Stages": ".stages",
    "limit_threads": ".threads",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(".results.plots", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'lisamesh' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
