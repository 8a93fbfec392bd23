"""Keeping freed memory for the next step, in huge pages.

By default glibc gives each large tensor back to the system, and the next step pays a page fault for
every 4 KB of it again. With pages that small, a pass over memory also waits for their addresses.
"""

import ctypes
import functools
import mmap
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # Options of mallopt.
_MOST_IDLE = (1 << 31) - 1
_RESERVED = 7 << 28  # Addresses only: a page takes memory once it is written to.


def _reserve_huge_pages(libc: ctypes.CDLL) -> None:
    """The advice stays with the addresses after they are freed, and malloc hands them out next."""
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(ctypes.c_size_t(_RESERVED)):
        first_page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        libc.madvise(first_page, ctypes.c_size_t(_RESERVED), getattr(mmap, "MADV_HUGEPAGE", 0))
        libc.free(ctypes.c_void_p(start))


@functools.cache
def keep_freed_memory() -> None:
    """Unless the user has tuned the allocator, by its own environment variables."""
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned:
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, _MOST_IDLE)
        _reserve_huge_pages(libc)
