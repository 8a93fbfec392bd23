"""Keeping freed memory for the next step, in huge pages, in a process that `refluid run` owns.

By default glibc gives each large tensor back to the system, and the next step pays a page fault for
every 4 KB of it again. With pages that small, a pass over memory also waits for their addresses.

So malloc is given one pool to serve every block from. Only what does not fit there is treated as
usual, which bounds the extra memory by the size of the pool.
"""

import ctypes
import functools
import mmap
import os
import platform

from refluid import settings

POOL_BYTES = 7 << 28  # 1.75 GiB of addresses: a page takes memory once it is written to.

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_USUAL_MMAP_MAX = 1 << 16
_LARGEST_MMAP_THRESHOLD = 32 << 20  # Where glibc's own threshold rises to.
_LARGEST_TRIM_THRESHOLD = (1 << 31) - 1


def _make_pool(libc: ctypes.CDLL) -> None:
    """Grow the heap by one block and free it. Its addresses stay, and malloc hands them out next."""
    libc.malloc.restype = ctypes.c_void_p
    libc.mallopt(_M_TRIM_THRESHOLD, _LARGEST_TRIM_THRESHOLD)
    libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_MMAP_THRESHOLD)
    libc.mallopt(_M_MMAP_MAX, 0)
    start = libc.malloc(ctypes.c_size_t(POOL_BYTES))
    libc.mallopt(_M_MMAP_MAX, _USUAL_MMAP_MAX)
    if start:
        first_page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        libc.madvise(first_page, ctypes.c_size_t(POOL_BYTES), getattr(mmap, "MADV_HUGEPAGE", 0))
        libc.free(ctypes.c_void_p(start))


@functools.cache
def keep_freed_memory() -> None:
    """Called at the first step, so that the script's data does not fill the pool.

    It does nothing if the user has tuned the allocator, by its own environment variables.
    """
    is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if settings.owns_process() and not is_tuned and platform.libc_ver()[0] == "glibc":
        _make_pool(ctypes.CDLL(None))
