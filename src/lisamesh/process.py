"""Settings for a process that is ours alone. A program that imports lisamesh keeps its own."""

import atexit
import ctypes
import gc
import os
import sys
import threading
import time
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of mallopt(3)


def tune_process() -> None:
    """Spare it a sixth of a short run's time, which goes on page faults and garbage collection."""
    gc.set_threshold(100_000)  # the libraries' imports make a million objects, and all stay
    atexit.register(gc.freeze)
    if sys.platform == "linux":  # keep freed arrays for the next ones
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)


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
