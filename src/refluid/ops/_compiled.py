"""What compiled loops of every topic share: Numba's options, its threads, and tensors as arrays."""

import os
import threading
import types
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import torch
from numpy.typing import NDArray
from torch import Tensor

Array: TypeAlias = NDArray[Any]
Kernel: TypeAlias = Callable[..., Any]

_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Sums may be reordered, which lets them vectorize. NaN and infinity keep their meaning.
_FAST = {"contract", "reassoc", "nsz", "arcp"}
# Waking a thread takes about as long as so many multiplications, or moves of a byte.
_WORK_PER_PART = 1 << 20

# Numba's pool ends the process if it is used after a fork, or on some systems by two threads at once.
_pool_owner = os.getpid()
_pool_in_use = threading.Lock()


def array(tensor: Tensor) -> Array:
    """A CPU tensor's values in C order. If the tensor is contiguous, they share its memory."""
    return (tensor.detach() if tensor.requires_grad else tensor).contiguous().numpy()


def needs_gradient(*tensors: Tensor | None) -> bool:
    """If not, a loop need keep nothing for a backward pass, nor go through an autograd Function."""
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def exact(function: Kernel) -> Kernel:
    """Compile on first use, and keep the result on disk. Arithmetic rounds just as it is written."""
    kernel: Kernel = numba.njit(**_OPTIONS)(function)
    return kernel


def compiled(function: Kernel) -> Kernel:
    """Like `exact`, but free to fuse and reorder arithmetic."""
    kernel: Kernel = numba.njit(fastmath=_FAST, **_OPTIONS)(function)
    return kernel


def part_count(work: int, items: int) -> int:
    """Among how many of PyTorch's threads to divide `work`, which comes as so many items."""
    return max(min(torch.get_num_threads(), work // _WORK_PER_PART, items), 1)


def threaded(function: Kernel) -> Kernel:
    """`compiled`, for a function `(parts, ...)` that loops over `numba.prange(parts)`.

    The threaded form is slow to compile, so it is made only once there are several parts.
    """
    twin = types.FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__qualname__}_threaded"  # The cache goes by name.
    serial = compiled(function)
    parallel = numba.njit(parallel=True, fastmath=_FAST, **_OPTIONS)(twin)

    def run(parts: int, *arguments: Any) -> Any:
        if parts == 1 or os.getpid() != _pool_owner or not _pool_in_use.acquire(blocking=False):
            return serial(parts, *arguments)
        try:
            _follow_torch()
            return parallel(parts, *arguments)
        finally:
            _pool_in_use.release()

    return run


def _follow_torch() -> None:
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:  # They share OpenMP, which Numba resets as it starts.
        torch.set_num_threads(threads)
