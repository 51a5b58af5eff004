"""Nested sampling by dynesty, for a density on the unit cube that is evaluated in batches."""

from collections.abc import Callable, Iterable
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import dynesty
import numpy as np
from greenlet import getcurrent, greenlet

from ..arrays import Array
from ..errors import CheckError, InputError
from ..settings import DynestySettings
from .diagnostics import resample, weight_efficiency
from .evidence import Evidence

_CHECKPOINT_INTERVAL = 20.0  # s
_WALKS_AT_ONCE = 1 / 8  # of the live points; one in 16 is then overtaken before it is used


class NestedSamples(NamedTuple):
    points: Array  # in the cube, equally weighted
    effective: float
    evidence: Evidence
    calls: int


def _ask(point: Array) -> float:
    return getcurrent().parent.switch(point)  # type: ignore[union-attr]


class _Lockstep:
    """A pool that pauses each of dynesty's walks at its likelihood call, and answers them together.

    It holds the likelihood, so dynesty's checkpoints do not.
    """

    def __init__(self, log_density: Callable[[Array], Array], size: int) -> None:
        self._log_density, self.size = log_density, size

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        tasks = [(greenlet(function), item) for item in items]
        try:
            replies = [task.switch(item) for task, item in tasks]
            while waiting := [i for i, (task, _) in enumerate(tasks) if not task.dead]:
                values = self._log_density(np.array([replies[i] for i in waiting]))
                for i, value in zip(waiting, values.tolist(), strict=True):
                    replies[i] = tasks[i][0].switch(value)
        finally:  # dynesty would print a traceback for each walk that an interruption cuts short
            with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
                for task, _ in tasks:
                    task.throw()
        return replies


def _one_run(
    pool: _Lockstep,
    periodic: Array,
    settings: DynestySettings,
    seed: int,
    checkpoint: Path | None,
    progress: Callable[[float], None],
) -> Any:
    if resume := bool(checkpoint and checkpoint.exists()):
        try:
            sampler = dynesty.NestedSampler.restore(str(checkpoint), pool=pool)
        except (RuntimeError, EOFError) as error:
            raise InputError(
                f"{checkpoint} cannot be resumed. Delete it, and run again."
            ) from error
    else:
        sampler = dynesty.NestedSampler(
            _ask, np.array, len(periodic), nlive=settings.live_points, sample="rwalk",
            walks=settings.walks, periodic=np.flatnonzero(periodic).tolist() or None,
            rstate=np.random.default_rng(seed), pool=pool, queue_size=pool.size,
        )  # fmt: skip

    def show(state: Any, *_: Any, **__: Any) -> None:
        progress(1 / (1 + np.log1p(max(state.delta_logz, 0))))

    if not sampler.added_live:
        sampler.run_nested(
            dlogz=settings.dlogz, print_func=show, save_bounds=False, resume=resume,
            checkpoint_file=checkpoint and str(checkpoint), checkpoint_every=_CHECKPOINT_INTERVAL,
        )  # fmt: skip
    return sampler.results


def nested_samples(
    log_density: Callable[[Array], Array],
    periodic: Array,
    settings: DynestySettings,
    wanted: int,
    rng: np.random.Generator,
    checkpoint: Path | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> NestedSamples:
    """Runs are merged until they have `wanted` effective samples.

    `periodic` has a truth value for each axis. Each run keeps a file beside `checkpoint`, from
    which the same call resumes it.
    """
    pool, runs = _Lockstep(log_density, int(_WALKS_AT_ONCE * settings.live_points)), []
    while True:
        seed = int(rng.integers(2**63))
        path = checkpoint and checkpoint.with_name(f"{checkpoint.name}.{seed:x}.dynesty")
        try:
            runs.append(_one_run(pool, periodic, settings, seed, path, progress))
        except RuntimeError as error:
            raise CheckError(f"dynesty stopped: {error} Use the default sampler.") from error
        merged = dynesty.utils.merge_runs(runs, print_progress=False)
        kish = weight_efficiency(merged.logwt) * len(merged.logwt)
        rows = resample(merged.logwt, int(3 * kish), rng)
        effective = len(rows) ** 2 / np.sum(np.bincount(rows) ** 2)
        if effective >= wanted:
            evidence = Evidence(float(merged.logz[-1]), float(merged.logzerr[-1]))
            calls = int(sum(run.ncall.sum() for run in runs))
            return NestedSamples(merged.samples_u[rows], float(effective), evidence, calls)
