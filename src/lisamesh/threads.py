"""How the numerical libraries use the cores."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import scipy.fft
import scipy.linalg  # loads its BLAS, so that the limit reaches it
from threadpoolctl import threadpool_limits

_Result = TypeVar("_Result")

# Each thread holds its own buffers, and more than four gain little.
_MOST_THREADS = ContextVar("most_threads", default=4)


def core_count() -> int:
    """The cores that this process is allowed."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def thread_count() -> int:
    return min(core_count(), _MOST_THREADS.get())


def mapped(work: Callable[..., _Result], *arguments: Sequence[Any]) -> list[_Result]:
    """As `map`, on the threads allowed. It gains only where `work` releases the GIL."""
    calls = list(zip(*arguments, strict=True))
    if (threads := min(thread_count(), len(calls))) < 2:
        return [work(*call) for call in calls]

    def share(first: int) -> list[_Result]:
        return [work(*call) for call in calls[first::threads]]

    others = _pool(os.getpid()).map(share, range(1, threads))
    shares = [share(0), *others]
    return [shares[k % threads][k // threads] for k in range(len(calls))]


def in_shares(work: Callable[[slice], None], count: int, least: int) -> None:
    """Share `count` rows among threads, `least` or more each."""
    if count < 2 * least:
        return work(slice(None))
    threads = min(thread_count(), count // least)
    mapped(work, [slice(count * k // threads, count * (k + 1) // threads) for k in range(threads)])


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor()


@cache
def exit_with_parent() -> None:
    """A worker whose parent was killed would otherwise compete with the resumed run."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def managed_threads(most: int | None = None) -> Iterator[None]:
    """Threads for FFTs, whose results do not depend on them, but not for BLAS, whose do."""
    token = _MOST_THREADS.set(most or _MOST_THREADS.get())
    try:
        with threadpool_limits(1), scipy.fft.set_workers(thread_count()):
            yield
    finally:
        _MOST_THREADS.reset(token)
