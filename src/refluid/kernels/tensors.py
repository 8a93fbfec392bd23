"""Tensors as compiled loops take them: as arrays, or as pointers whose shapes have been checked.

A pointer here counts float32 values, not bytes, so that strides can be added to it. 0 is none.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from refluid.values import LoD

Array: TypeAlias = NDArray[Any]

_FLOAT_BYTES = 4
_LARGE = 1 << 16  # Values.
_CACHE_LINE = 16  # Values.


def array(tensor: Tensor) -> Array:
    """A CPU tensor's values in C order. If the tensor is contiguous, they share its memory.

    NumPy has no bfloat16, so that comes as its bits, in int16.
    """
    tensor = (tensor.detach() if tensor.requires_grad else tensor).contiguous()
    return (tensor.view(torch.int16) if tensor.dtype is torch.bfloat16 else tensor).numpy()


def host_offsets(lod: LoD) -> NDArray[np.int64]:
    return lod.derived("host offsets", lambda: np.array(lod.offsets, np.int64))


def checked_pointer(tensor: Tensor, shape: tuple[int, ...], is_in_order: bool) -> int:
    """The one place where a tensor becomes a number. A failure is a bug in a kernel or its gate."""
    if not (
        is_in_order and tensor.shape == shape and tensor.dtype is torch.float32 and tensor.is_cpu
    ):
        raise AssertionError(
            f"a compiled kernel needs float32 {list(shape)} in its own memory order, but is given "
            f"{tensor.dtype} {list(tensor.shape)} with strides {tensor.stride()} on {tensor.device}"
        )
    return tensor.data_ptr() // _FLOAT_BYTES


def pointer(tensor: Tensor | None, *shape: int) -> int:
    """Where a contiguous tensor of this shape begins. The caller keeps the tensor alive."""
    return 0 if tensor is None else checked_pointer(tensor, shape, tensor.is_contiguous())


def image_pointer(image: Tensor | None, *shape: int) -> int:
    """Like `pointer`, for an NCHW image that has its channels last in memory."""
    if image is None:
        return 0
    return checked_pointer(image, shape, image.is_contiguous(memory_format=torch.channels_last))


class Matrix(NamedTuple):
    """A pointer and two strides. With a row stride of 0, one row stands for all."""

    start: int
    row_stride: int
    column_stride: int


NO_MATRIX = Matrix(0, 0, 1)


def matrix(tensor: Tensor, rows: int, columns: int, by_rows: bool = False) -> Matrix:
    """A view of a tensor that is contiguous along its rows or, unless `by_rows`, its columns."""
    row_stride, column_stride = tensor.stride()
    if columns == 1:
        column_stride = 1
    is_in_order = column_stride == 1 or (row_stride == 1 and not by_rows)
    return Matrix(checked_pointer(tensor, (rows, columns), is_in_order), row_stride, column_stride)


def fresh(*shape: int, dtype: torch.dtype = torch.float32, channels_last: bool = False) -> Tensor:
    """An unset tensor in main memory, which may have its second axis last in memory.

    Large ones come from plain malloc, through NumPy. PyTorch asks for aligned memory, for which glibc
    does not reuse a freed block of the same size, so that the heap grows by a third.
    """
    count = math.prod(shape)
    if count < _LARGE or dtype is not torch.float32:
        order = torch.channels_last if channels_last else torch.contiguous_format
        return torch.empty(shape, dtype=dtype, device="cpu", memory_format=order)
    block = np.empty(count + _CACHE_LINE, np.float32)
    skipped = -(block.ctypes.data // _FLOAT_BYTES) % _CACHE_LINE
    values = block[skipped : skipped + count]
    if channels_last:
        return torch.from_numpy(values.reshape(shape[0], *shape[2:], -1).transpose(0, 3, 1, 2))
    return torch.from_numpy(values.reshape(shape))
