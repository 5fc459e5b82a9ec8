"""Dask has glibc return freed memory at once, so every array of every block costs page faults.

It sets MALLOC_TRIM_THRESHOLD_ for its workers, which also stops glibc from raising its thresholds
as `keep_freed_memory` has it do. So they are raised by hand, while any job runs. See mallopt(3).
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_USUAL, _RAISED = 128 << 10, 32 << 20  # bytes, from which an array is mapped on its own
_lock, _n_running = Lock(), 0


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Around one job on a Dask worker."""
    _count(1)
    try:
        yield
    finally:
        _count(-1)


def _count(change: int) -> None:
    global _n_running
    trim, mmap = (os.environ.get(f"MALLOC_{name}_THRESHOLD_") for name in ("TRIM", "MMAP"))
    if not (trim and trim.isdecimal() and mmap is None and platform.libc_ver()[0] == "glibc"):
        return
    with _lock:
        _n_running += change
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _RAISED if _n_running else _USUAL)
        mallopt(_M_TRIM_THRESHOLD, 2 * _RAISED if _n_running else int(trim))
