"""Regular parts of a tensor, and its borders."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from refluid.export.arrays import TensorArray
from refluid.export.graph import END, Count, Sym, op
from refluid.export.support import (
    along,
    arange,
    at_least_1d,
    decline,
    expand,
    fixed,
    integers,
    pad,
    product,
    reshape,
    size_of,
    where,
)
from refluid.export.table import lowers

_OPEN_END = 2**31 - 1  # What Paddle writes for `x[a:]`, at least.


def _cut(
    x: Sym, axes: Sequence[int], bounds: Sequence[Sequence[Count]], single: Sequence[int] = ()
) -> Sym:
    """`bounds` are starts, ends and steps. On a `single` axis, an end of 0 comes from x[-1]."""
    for axis, start, end, step in zip(axes, *bounds, strict=True):
        if axis in single and size_of(end) in (0, None):
            end = END if isinstance(end, int) else where(op.Equal(end, 0), END, end)
        if isinstance(step, int) and step < 0 and size_of(end) in (-1, None):  # Past the first.
            end = -END if isinstance(end, int) else where(op.Equal(end, -1), -END, end)
        if not (start == 0 and step == 1 and isinstance(end, int) and end >= _OPEN_END):
            x = along(x, axis, slice(start, end, step))
    return x


def _dropped(x: Sym, axes: Sequence[int]) -> Sym:
    gone = sorted(axis % x.ndim for axis in axes)[: x.ndim - 1]
    x = x.shaped(1 if axis in axes else None for axis in range(x.ndim))
    return op.Squeeze(x, gone) if gone else x


@lowers(ignores="infer_flags", moves_rows=True)
def slice_(
    x: Sym | TensorArray,
    starts_tensor: Sym | None,
    ends_tensor: Sym | None,
    start_parts: list[Sym],
    end_parts: list[Sym],
    *,
    axes: list[int],
    starts: list[int],
    ends: list[int],
    decrease_axis: list[int],
) -> Sym:
    first = integers(starts, starts_tensor, start_parts)
    if isinstance(x, TensorArray):
        return x.read(first[0]) if decrease_axis else decline("for a part of a tensor array")
    bounds = first, integers(ends, ends_tensor, end_parts), [1] * len(axes)
    return _dropped(_cut(x, axes, bounds, decrease_axis), decrease_axis).with_lod()


@lowers(ignores="infer_flags", moves_rows=True)
def strided_slice(
    x: Sym,
    starts_tensor: Sym | None,
    ends_tensor: Sym | None,
    strides_tensor: Sym | None,
    start_parts: list[Sym],
    end_parts: list[Sym],
    stride_parts: list[Sym],
    *,
    axes: list[int],
    starts: list[int],
    ends: list[int],
    strides: list[int],
    decrease_axis: list[int],
) -> Sym:
    bounds = (
        integers(starts, starts_tensor, start_parts),
        integers(ends, ends_tensor, end_parts),
        [fixed(n, "the stride") for n in integers(strides, strides_tensor, stride_parts)],
    )
    return _dropped(_cut(x, axes, bounds, decrease_axis), decrease_axis)


@lowers()
def set_value(
    x: Sym,
    value: Sym | None,
    start_parts: list[Sym],
    end_parts: list[Sym],
    step_parts: list[Sym],
    *,
    axes: list[int],
    starts: list[int],
    ends: list[int],
    steps: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
    shape: list[int],
    values: list[float],
    bool_values: list[int],
    fp32_values: list[float],
    fp64_values: list[float],
    int32_values: list[int],
    int64_values: list[int],
) -> Sym:
    """The same slice of the elements' flat places says where the values go."""
    listed = values or fp32_values or fp64_values or int32_values or int64_values or bool_values
    new: Any = value.to(x.dtype) if value else np.array(listed, x.dtype).reshape(shape or [1])
    strides = [fixed(n, "the step") for n in integers(steps, None, step_parts)] or [1] * len(axes)
    bounds = integers(starts, None, start_parts), integers(ends, None, end_parts), strides
    places = reshape(arange(product(x.sizes())), *x.sizes())
    places = _dropped(_cut(places, axes, bounds, decrease_axes), decrease_axes)
    for count, at in enumerate(none_axes):
        places = op.Unsqueeze(places, [at - sum(axis < at - count for axis in decrease_axes)])
    new = reshape(op.Expand(new, places.sizes()), -1)
    return reshape(op.ScatterElements(reshape(x, -1), reshape(places, -1), new), *x.sizes())


@lowers("pad", moves_rows=True)
def _pad(x: Sym, *, paddings: list[int], pad_value: float) -> Sym:
    return pad(x, dict(enumerate(zip(paddings[::2], paddings[1::2], strict=True))), pad_value)


@lowers()
def pad_constant_like(x: Sym, y: Sym, *, pad_value: float) -> Sym:
    margins: dict[int, tuple[Count, Count]] = {
        axis: (0, x.size(axis) - y.size(axis)) for axis in range(x.ndim)
    }
    return pad(y, margins, pad_value).shaped(x.shape)


def _window(x: Sym, sizes: Sequence[Count], offsets: Sequence[Count]) -> Sym:
    """A size of -1 takes all that is left of its axis."""
    starts = offsets or [0] * x.ndim
    ends = [
        (END if size == -1 else start + size)
        if isinstance(size, int)
        else where(size < 0, END, size + start)
        for start, size in zip(starts, sizes, strict=True)
    ]
    part = _cut(x, range(x.ndim), (starts, ends, [1] * x.ndim))
    return part.shaped(None if size == -1 else size_of(size) for size in sizes)


@lowers()
def crop(x: Sym, y: Sym | None, at: Sym | None, *, offsets: list[int], shape: list[int]) -> Sym:
    return _window(x, y.sizes() if y else shape, integers(offsets, at))


@lowers()
def crop_tensor(
    x: Sym,
    size: Sym | None,
    at: Sym | None,
    size_parts: list[Sym],
    at_parts: list[Sym],
    *,
    offsets: list[int],
    shape: list[int],
) -> Sym:
    return _window(x, integers(shape, size, size_parts), integers(offsets, at, at_parts))


@lowers("flip", "reverse")
def flip(x: Sym, *, axis: list[int], dims: Sequence[int] = ()) -> Sym:
    for each in axis or dims:
        x = along(x, each, slice(None, None, -1)).shaped(x.shape)
    return x


@lowers()
def roll(x: Sym, whole: Sym | None, *, shifts: list[int], axis: list[int], dims: list[int]) -> Sym:
    y = x if axis or dims else reshape(x, -1)
    for each, shift in zip(axis or dims or [0], integers(shifts, whole), strict=True):
        y = along(y, each, op.Mod(arange(y.size(each)) - shift, y.size(each))).shaped(y.shape)
    return reshape(y, *x.sizes())


@lowers()
def broadcast_tensors(x: list[Sym]) -> list[Sym]:
    sizes = at_least_1d(op.Sum(*(each.to(np.float32) for each in x))).sizes()
    return [expand(each, sizes) for each in x]
