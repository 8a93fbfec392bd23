"""What compiled loops of every topic share: Numba's options, and tensors as arrays."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
import torch
from numba import extending
from numpy.typing import NDArray
from torch import Tensor

from refluid.kernels.compiler.numba_internals import cached_on_disk

Array: TypeAlias = NDArray[Any]
Kernel: TypeAlias = Callable[..., Any]

OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Sums may be reordered, which lets them vectorize. NaN and infinity keep their meaning.
_FAST = {"contract", "reassoc", "nsz", "arcp"}
_LARGE, _LINE = 1 << 16, 16  # In values. The second is a cache line.

intrinsic: Callable[[Kernel], Kernel] = extending.intrinsic


def array(tensor: Tensor) -> Array:
    """A CPU tensor's values in C order. If the tensor is contiguous, they share its memory.

    NumPy has no bfloat16, so that comes as its bits, in int16.
    """
    tensor = (tensor.detach() if tensor.requires_grad else tensor).contiguous()
    return (tensor.view(torch.int16) if tensor.dtype is torch.bfloat16 else tensor).numpy()


def place(tensor: Tensor) -> int:
    """Where a float32 tensor begins. A place is an address over 4, so strides can be added to it."""
    return tensor.data_ptr() >> 2


def fresh(*shape: int, dtype: torch.dtype = torch.float32, channels_last: bool = False) -> Tensor:
    """An unset tensor in main memory, which may have its second axis last in memory.

    Large ones come from plain malloc, through NumPy. PyTorch asks for aligned memory, for which glibc
    does not reuse a freed block of the same size, so that the heap grows by a third.
    """
    count = math.prod(shape)
    if count < _LARGE or dtype is not torch.float32:
        order = torch.channels_last if channels_last else torch.contiguous_format
        return torch.empty(shape, dtype=dtype, device="cpu", memory_format=order)
    room = np.empty(count + _LINE, np.float32)
    values = room[-(room.ctypes.data >> 2) % _LINE :][:count]
    if channels_last:
        return torch.from_numpy(values.reshape(shape[0], *shape[2:], -1).transpose(0, 3, 1, 2))
    return torch.from_numpy(values.reshape(shape))


def needs_gradient(*tensors: Tensor | None) -> bool:
    """If not, a loop need keep nothing for a backward pass, nor go through an autograd Function."""
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def exact(function: Kernel) -> Kernel:
    """Compile on first use, and keep the result on disk. Arithmetic rounds just as it is written."""
    return cached_on_disk(numba.njit(**OPTIONS)(function))


def compiled(function: Kernel) -> Kernel:
    """Like `exact`, but free to fuse and reorder arithmetic."""
    return cached_on_disk(numba.njit(fastmath=_FAST, **OPTIONS)(function))


def inner(function: Kernel) -> Kernel:
    """For compiled callers only. It cannot allocate, so threads share arrays without counting uses."""
    options = {"fastmath": _FAST, "no_cpython_wrapper": True, "_nrt": False, **OPTIONS}
    kernel: Kernel = numba.njit(**options)(function)
    return kernel
