"""The layers on images that both dialects offer."""

from collections.abc import Sequence
from typing import Any

from refluid.build.support import Sizes, repeated, sizes_or_tensors
from refluid.build.windows import Size
from refluid.errors import ArgumentError
from refluid.ir import Variable, emit
from refluid.ops.nn import rearrange as ops
from refluid.ops.nn import temporal

__all__ = ["temporal_shift", "unfold"]


def temporal_shift(
    x: Variable,
    seg_num: int,
    shift_ratio: float = 0.25,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """In clips of `seg_num` frames, move a share of the channels a frame on, and as many back."""
    op = temporal.temporal_shift
    return emit(op, x, seg_num=seg_num, shift_ratio=shift_ratio, data_format=data_format, name=name)


def unfold(
    x: Variable,
    kernel_sizes: Size,
    strides: Size = 1,
    paddings: Size = 0,
    dilations: Size = 1,
    name: str | None = None,
) -> Variable:
    """Each window of an image as a column. Four paddings are [top, left, bottom, right]."""
    four = isinstance(paddings, Sequence) and len(paddings) == 4
    return emit(
        ops.unfold,
        x,
        kernel_sizes=repeated(kernel_sizes, 2, "kernel_sizes"),
        strides=repeated(strides, 2, "strides"),
        paddings=paddings if four else repeated(paddings, 2, "paddings") * 2,
        dilations=repeated(dilations, 2, "dilations"),
        name=name,
    )


def size_attrs(wanted: Sizes, axes: int, argument: str) -> dict[str, Any]:
    """The attributes and inputs that give the size of a resized image."""
    target = sizes_or_tensors(wanted, "sizes", "out_size", "size_tensor")
    sizes = target.pop("sizes", [-1] * axes)
    if len(sizes) != axes:
        raise ArgumentError(
            f"resizing needs {axes} sizes in `{argument}`, but it is given {len(sizes)}",
            fix="leave out the batch and the channels",
        )
    return target | {
        f"out_{side}": int(size) for side, size in zip("dhw"[-axes:], sizes, strict=True)
    }
