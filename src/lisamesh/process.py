"""The memory and the life of our own processes. A program that imports us is not tuned."""

import atexit
import ctypes
import gc
import os
import sys
import threading
import time
from functools import cache
from itertools import product

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of mallopt(3)


def tune_process() -> None:
    """Spare it a sixth of a short run's time, which goes on page faults and garbage collection."""
    gc.set_threshold(100_000)  # the libraries' imports make a million objects, and all stay
    atexit.register(gc.freeze)
    if _LIBC:  # keep freed arrays for the next ones
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 96 << 20)


def release_memory() -> None:
    """Give back what has been freed, before waiting for other processes."""
    import numpy as np
    import scipy.fft  # late: --help has no use for it

    # SciPy keeps its last 16 plans of each kind, and each is as large as the series was.
    for size, kind in product(range(2, 18), "fdFD"):
        scipy.fft.fft(np.zeros(size, kind))
    if _LIBC:
        _LIBC.malloc_trim(0)


@cache
def become_worker() -> None:
    """It exits with its parent, or else it would compete with the resumed run."""
    tune_process()
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
