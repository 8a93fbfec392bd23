"""Keeping freed memory for the next step.

By default glibc gives each large tensor back to the system, and the next step pays a page fault for
every 4 KB of it again.
"""

import ctypes
import functools
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # Options of mallopt.
_MOST_IDLE = 1 << 30


@functools.cache
def keep_freed_memory() -> None:
    """Unless the user has tuned the allocator, by its own environment variables."""
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned:
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, _MOST_IDLE)
