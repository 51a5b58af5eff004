"""Hand a campaign's sources to dask's workers, and keep each result as it arrives."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import is_scratch, staging
from ..progress import progress_bars
from ..threads import thread_count
from .plan import CampaignSettings, Trial, trials_of
from .table import FORMAT_VERSION, CampaignResults, write_campaign
from .trial import Row, failure, run_trial

_ROWS = "sources"


def campaign(
    settings: str | Path | Mapping[str, Any],
    output: str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> CampaignResults:
    """Simulate and analyse each source of a population, and write a table and a P-P plot.

    It starts `workers` processes, one for each core by default, unless the address of a dask
    `scheduler` is given. Sources that are already in `output` are not run again.
    """
    if not find_spec("distributed"):
        raise InputError("Campaigns need dask. In the checkout, run: pip install '.[campaign]'")
    if workers is not None and (workers < 1 or scheduler):
        raise InputError("Give either a scheduler, or a number of workers that is 1 or more.")
    chosen, folder = CampaignSettings.load(settings), Path(output)
    trials = trials_of(chosen)
    rows = _finished(folder, trials, overwrite)
    waiting = [trial for trial in trials if trial.number not in rows]
    with progress_bars(progress) as show:
        show(stage := f"Analysing {len(trials)} sources", len(rows) / len(trials))
        for trial, row in _results(waiting, workers, scheduler) if waiting else ():
            stored = {"format_version": FORMAT_VERSION, "key": trial.key, "row": row}
            with staging(folder / _ROWS, name := f"{trial.number}.json") as new:
                (new / name).write_text(json.dumps(stored))
            rows[trial.number] = row
            show(stage, len(rows) / len(trials))
    return write_campaign([rows[trial.number] for trial in trials], chosen, folder)


def _finished(folder: Path, trials: Sequence[Trial], overwrite: bool) -> dict[int, Row]:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder for the results.")
    others = [path for path in folder.glob("*") if not is_scratch(path)]
    if others and not (overwrite or (folder / _ROWS).is_dir()):
        raise InputError(f"{folder} already exists. Choose another folder, or pass --overwrite.")
    rows = {}
    for path in (folder / _ROWS).glob("[0-9]*.json") if overwrite else ():
        path.unlink()
    for trial in trials:
        if (path := folder / _ROWS / f"{trial.number}.json").exists():
            try:
                stored = json.loads(path.read_bytes())
                key, rows[trial.number] = stored["key"], stored["row"]
            except (OSError, ValueError, KeyError, TypeError):
                raise InputError(
                    f"{path} is damaged. Delete it to run that source again."
                ) from None
            if key != trial.key:
                raise InputError(
                    f"{folder} holds a campaign with other settings. Repeat those to resume it, "
                    "choose another folder, or pass --overwrite."
                )
    with staging(folder / _ROWS, ""):  # fail now if it cannot be written
        return rows


def _results(
    trials: Sequence[Trial], workers: int | None, scheduler: str | None
) -> Iterator[tuple[Trial, Row]]:
    from distributed import Client, KilledWorker, LocalCluster, as_completed

    with ExitStack() as stack:
        cluster = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=min(workers or thread_count(), len(trials)), threads_per_worker=1,
                memory_limit=0, silence_logs=logging.CRITICAL, dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            )
        )  # fmt: skip
        try:
            client = stack.enter_context(Client(cluster, set_as_default=False))
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"Cannot reach {scheduler}: {error}. Check the address.") from error
        futures = {
            client.submit(run_trial, trial, pure=False, priority=-trial.number): trial
            for trial in trials
        }
        for future in as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except KilledWorker as error:  # dask has already tried it on other workers
                yield futures[future], failure(futures[future], error)
