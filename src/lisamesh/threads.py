"""How the numerical libraries use the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import scipy.fft
import scipy.linalg  # loads its BLAS, so that the limit reaches it
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from .errors import InputError

_Result = TypeVar("_Result")

_MOST_THREADS = ContextVar("most_threads", default=1 << 16)


def thread_count() -> int:
    """The cores that this process is allowed, unless there is a lower limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS.get())


def mapped(work: Callable[..., _Result], *arguments: Sequence[Any]) -> list[_Result]:
    """As `map`, on the threads allowed. It gains only where `work` releases the GIL."""
    calls = list(zip(*arguments, strict=True))
    if (threads := min(thread_count(), len(calls))) < 2:
        return [work(*call) for call in calls]
    waiting, results = enumerate(calls), dict[int, _Result]()

    def take_turns() -> None:
        with limit_threads(1), scipy.fft.set_workers(1):
            try:
                for index, call in waiting:
                    results[index] = work(*call)
            finally:  # after an error or an interrupt, the others stop too
                deque(waiting, 0)

    others = [_pool(os.getpid()).submit(take_turns) for _ in range(1, threads)]
    take_turns()
    for other in others:
        other.result()
    return [results[index] for index in range(len(calls))]


def in_shares(work: Callable[..., None], least: int, *arrays: NDArray[Any]) -> None:
    """Call `work` on the arrays, whose rows are shared among threads, `least` or more each."""
    if (count := len(arrays[0])) < 2 * least:
        return work(*arrays)
    threads = min(thread_count(), count // least)
    shares = [slice(count * k // threads, count * (k + 1) // threads) for k in range(threads)]
    mapped(lambda rows: work(*(array[rows] for array in arrays)), shares)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count())


@contextmanager
def limit_threads(most: int) -> Iterator[None]:
    """Within this, lisamesh keeps at most so many cores busy. Its results stay the same."""
    if not isinstance(most, Integral) or most < 1:
        raise InputError(f"The number of threads is {most!r}. Give a whole number, 1 or more.")
    token = _MOST_THREADS.set(min(most, _MOST_THREADS.get()))
    try:
        yield
    finally:
        _MOST_THREADS.reset(token)


@contextmanager
def managed_threads(most: int | None = None) -> Iterator[None]:
    """Threads for FFTs, whose results do not depend on them, but not for BLAS, whose do."""
    count = min(most or thread_count(), thread_count())
    with limit_threads(count), threadpool_limits(1), scipy.fft.set_workers(count):
        yield
