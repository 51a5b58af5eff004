"""Go through the data as they arrive."""

from collections.abc import Callable
from pathlib import Path

from ..analysis import Analysis
from ..data.reading import Data, paths_of, span_of
from ..errors import InputError
from ..physics.constants import DAY, HOUR
from ..pipeline import Config, settings_with
from ..results.storage import require_writable
from ..threads import managed_threads
from ..times import Time, seconds
from .events import Alert, Events
from .feed import Feed
from .folder import AlertFolder

_DEFAULTS = {"samples": 1000, "waveform": "IMRPhenomD"}
_STEPS = HOUR / 6, 30 * DAY


@managed_threads()
def alerts(
    data: Data,
    output: str | Path | None = None,
    *,
    every: Time = "1d",
    first: Time | None = None,
    since: Time | None = None,
    until: Time | None = None,
    follow: bool = False,
    config: Config | None = None,
    seed: int | None = None,
    samples: int | None = None,
    waveform: str | None = None,
    overwrite: bool = False,
    on_step: Callable[[float, list[Alert]], None] = lambda now, alerts: None,
) -> list[Alert]:
    """Every alert of every step, each made from nothing later than its step.

    With `follow`, it waits for the file to grow, until `until`. `on_step` is given each step's time
    and alerts as soon as they are written.
    """
    settings = settings_with(
        config, {"seed": seed, "samples": samples, "waveform": waveform}, False
    )
    span, step = span_of(since, until), seconds(every, "--every")
    if not _STEPS[0] <= step <= _STEPS[1]:
        raise InputError(f"--every is {step:g} s, and must be from 10min to 30d. Give its unit.")
    if settings.search.method != "default":
        raise InputError("Alerts come from the default search. Remove search.method.")
    if follow and not paths_of(data):
        raise InputError("Only a file can be followed. Leave follow out.")
    if output is not None:
        require_writable(Path(output), overwrite)
    folder = None if output is None else AlertFolder(Path(output))
    feed, events, written = Feed(data, settings.detector, follow), None, []
    for now, record in feed.steps(
        *span, None if first is None else seconds(first, "--first"), step
    ):
        if events is None:
            settings = settings.over(record.defaults).over(_DEFAULTS)
            Analysis(record, settings, lambda *_: None)  # refuses bad priors now, not at an alert
            events = Events(settings, step)
        written += (latest := events.step(now, record))
        if folder:
            folder.add(now, latest)
        on_step(now, latest)
    return written
