"""Convolution and pooling."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from refluid.export.graph import Count, Sym, op, several
from refluid.export.support import (
    along,
    arange,
    fixed,
    greatest,
    move_axis,
    pad,
    product,
    real,
    reshape,
    scalar,
)
from refluid.export.table import lowers
from refluid.ops.nn.layout import is_last
from refluid.ops.nn.windows import Window, windows


def channels_first(x: Sym, layout: str) -> Sym:
    return move_axis(x, -1, 1) if is_last(layout) else x


def in_layout(x: Sym, layout: str) -> Sym:
    return move_axis(x, 1, -1) if is_last(layout) else x


def per_channel(values: Sym, x: Sym, layout: str = "NCHW") -> Sym:
    return reshape(values, -1, *[1] * (0 if is_last(layout) else x.ndim - 2))


def _windows(x: Sym, lengths: Sequence[Any], *how: Any) -> list[Window]:
    sizes = [size if isinstance(size, int) else None for size in x.shape[2:]]
    return windows(sizes, [fixed(length, "the window's size") for length in lengths], *how)


def _is_open(x: Sym) -> bool:
    return any(isinstance(size, str) for size in x.shape[2:])


def _geometry(found: Sequence[Window], same: bool = False) -> dict[str, Any]:
    lengths, strides, before, after, _ = map(list, zip(*found, strict=True))
    padding = {"auto_pad": "SAME_UPPER"} if same else {"pads": before + after}
    return {"kernel_shape": lengths, "strides": strides, **padding}


@lowers("conv2d", "conv3d", "depthwise_conv2d")
def convolution(
    image: Sym,
    filter: Sym,
    bias: Sym | None,
    *,
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
    groups: int,
    padding_algorithm: str,
    data_format: str,
) -> Sym:
    x = channels_first(image, data_format)
    found = _windows(x, filter.shape[2:], strides, paddings, padding_algorithm, dilations)
    geometry = _geometry(found, padding_algorithm == "SAME" and max(strides) > 1 and _is_open(x))
    if not _is_open(x):  # Fluid gives one window where the image is a little too small for any.
        sides = enumerate(zip(found, x.shape[2:], strict=True), len(found))
        for at, (window, size) in sides:
            geometry["pads"][at] = max(window.after, window.overhang(int(size)))
    dilations = [window.dilation for window in found]
    y = op.Conv(
        x, filter, bias and reshape(bias, -1), dilations=dilations, group=groups or 1, **geometry
    )
    return in_layout(y, data_format)


@lowers("conv2d_transpose", "conv3d_transpose", "depthwise_conv2d_transpose")
def transposed_convolution(
    image: Sym,
    filter: Sym,
    bias: Sym | None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int,
    output_size: list[int],
    output_padding: list[int],
    padding_algorithm: str,
    data_format: str,
) -> Sym:
    x = channels_first(image, data_format)
    found = _windows(x, filter.shape[2:], strides, paddings, padding_algorithm, dilations)
    same = padding_algorithm == "SAME" and _is_open(x)
    if same:
        found = [window._replace(before=0, after=0) for window in found]
    extra = [window.stride - 1 for window in found] if output_size else output_padding or None
    y = op.ConvTranspose(
        x,
        filter,
        bias,
        dilations=[window.dilation for window in found],
        group=groups,
        output_padding=extra,
        **_geometry(found),
    )
    for axis, window in enumerate(found if same else (), 2):
        cut = op.Max([window.length - 1 - (x.size(axis) - 1) % window.stride], [0])
        y = pad(y, {axis: (-(cut // 2), cut // 2 - cut)})
    for axis, size in enumerate(output_size, 2):
        y = along(y, axis, slice(size)).shaped(size if at == axis else None for at in range(y.ndim))
    return in_layout(y, data_format)


def _adaptive_axis(x: Sym, axis: int, count: int, kind: str) -> Sym:
    """Bin i takes from floor(i * size / count) up to ceil((i + 1) * size / count)."""
    size, bins = scalar(x.size(axis)), arange(count)[:, None]
    start, end = bins * size // count, ((bins + 1) * size + (count - 1)) // count
    x = move_axis(x, axis, -1)
    if kind == "max":
        places = op.Min(start + arange(size // count + 2), end - 1)
        return move_axis(greatest(x[..., places], -1), -1, axis)
    places = arange(x.size(-1))
    shares = ((places >= start) & (places < end)).to(x.dtype) / (end - start).to(x.dtype)
    return move_axis(x @ move_axis(shares, 0, 1), -1, axis)


def _adaptive(x: Sym, counts: Sequence[int], kind: str) -> Sym:
    if set(counts) == {1}:
        return op.GlobalMaxPool(x) if kind == "max" else op.GlobalAveragePool(x)
    pairs = list(zip(x.shape[2:], counts, strict=True))
    if all(isinstance(size, int) and size % count == 0 for size, count in pairs):
        lengths = [int(size) // count for size, count in pairs]
        pool = op.MaxPool if kind == "max" else op.AveragePool
        return pool(x, kernel_shape=lengths, strides=lengths)
    for axis, count in enumerate(counts, 2):
        x = _adaptive_axis(x, axis, count, kind)
    return x


def _overhang(window: Window, size: Count, ceil: bool, same: bool) -> tuple[Count, Count]:
    """The margins that leave room for exactly the windows that Fluid takes."""
    length, stride, before, after, _ = window
    if same and isinstance(size, Sym):
        both = op.Max(length - 1 - (size - 1) % stride, 0)
        return both // 2, both - both // 2
    if isinstance(size, int):
        return before, window.overhang(size, ceil)
    room = size + (before + after - length + (stride - 1) * ceil)
    return before, room // stride * stride + (length - before) - size


def _padded_pool(
    x: Sym, found: Sequence[Window], kind: str, ceil: bool, exclusive: bool, same: bool
) -> Sym:
    margins = {at: _overhang(w, x.size(at), ceil, same) for at, w in enumerate(found, 2)}
    bare = _geometry([window._replace(before=0, after=0) for window in found])
    if kind == "max":
        return op.MaxPool(pad(x, margins, np.finfo(x.dtype).min), **bare)
    y = op.AveragePool(pad(x, margins), count_include_pad=1, **bare)
    if not exclusive:
        return y
    ones = op.Expand(real(1, x.dtype), [1, 1, *x.sizes()[2:]])
    return y / op.Max(op.AveragePool(pad(ones, margins), count_include_pad=1, **bare), 1e-20)


def _onnx_agrees(window: Window, size: int | str, ceil: bool, counts_margin: bool) -> bool:
    """ONNX Runtime pads by less than a window, and drops a last one that starts past the image."""
    if max(window.before, window.after) >= window.length:
        return False
    if isinstance(size, int):
        inside = (window.count(size, ceil) - 1) * window.stride < size + window.before
        whole = not counts_margin or window.overhang(size, ceil) <= window.after
        return inside and whole and window.length <= size + window.before + window.after
    return not ceil or (not counts_margin and window.stride + window.after <= window.length)


@lowers("pool2d", "pool3d")
def pool(
    image: Sym,
    *,
    pooling_type: str,
    ksize: list[int],
    global_pooling: bool,
    strides: list[int],
    paddings: list[int],
    adaptive: bool,
    exclusive: bool = True,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    padding_algorithm: str = "EXPLICIT",
) -> Sym:
    x = channels_first(image, data_format)
    if global_pooling or adaptive:
        return in_layout(_adaptive(x, [1] if global_pooling else ksize, pooling_type), data_format)
    found = _windows(x, ksize, strides, paddings, padding_algorithm)
    same = padding_algorithm == "SAME" and _is_open(x)
    counts_margin = pooling_type == "avg" and not exclusive
    sides = zip(found, x.shape[2:], strict=True)
    if same or not all(_onnx_agrees(*side, ceil_mode, counts_margin) for side in sides):
        y = _padded_pool(x, found, pooling_type, ceil_mode, exclusive, same)
    elif pooling_type == "max":
        y = op.MaxPool(x, ceil_mode=int(ceil_mode), **_geometry(found))
    else:
        y = op.AveragePool(
            x, ceil_mode=int(ceil_mode), count_include_pad=int(counts_margin), **_geometry(found)
        )
    return in_layout(y, data_format)


@lowers("max_pool2d_with_index", "max_pool3d_with_index")
def max_pool_with_index(
    x: Sym,
    *,
    ksize: list[int],
    global_pooling: bool,
    adaptive: bool,
    strides: list[int],
    paddings: list[int],
) -> tuple[Sym, Sym | None]:
    if global_pooling or adaptive:
        return _adaptive(x, [1] if global_pooling else ksize, "max"), None
    y, places = several(2, "MaxPool", x, **_geometry(_windows(x, ksize, strides, paddings)))
    return y, (places % product(x.sizes()[2:])).to(np.int32)
