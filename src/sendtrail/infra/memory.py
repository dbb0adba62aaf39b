"""Fitting the process's memory management to work in batches."""

import ctypes
import gc
import platform

_M_ARENA_MAX = -8  # from malloc.h


def share_one_heap() -> None:
    """Call before any thread starts. glibc would give each a heap that keeps its largest batch."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def relax_garbage_collector() -> None:
    """Collect cycles less often: by default each batch is scanned many times while it is built."""
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
