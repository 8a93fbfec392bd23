"""Small operators that rearrange images, or combine and compare features."""

import functools
from collections.abc import Sequence

import numpy as np

from refluid.export.graph import Count, Sym, op
from refluid.export.lowerings.indexing import add_rows
from refluid.export.lowerings.sequence import patches
from refluid.export.lowerings.windows import channels_first, in_layout, per_channel
from refluid.export.sequences import positions
from refluid.export.support import (
    along,
    arange,
    as_matrix,
    concat,
    fixed,
    full,
    greatest,
    integers,
    numpy_type,
    pad,
    product,
    real,
    reshape,
    total,
    transpose,
)
from refluid.export.table import lowers
from refluid.ops.loss.regression import LENGTH_OF_ZERO
from refluid.ops.nn.temporal import shifted_channels


@lowers()
def prelu(x: Sym, alpha: Sym, *, mode: str, data_format: str) -> Sym:
    if mode == "element":
        return op.PRelu(x, reshape(alpha, *x.sizes()[1:]))
    return op.PRelu(x, reshape(alpha, 1) if mode == "all" else per_channel(alpha, x, data_format))


@lowers()
def maxout(x: Sym, *, groups: int, axis: int) -> Sym:
    at, sizes = axis % x.ndim, x.sizes()
    return greatest(reshape(x, *sizes[:at], sizes[at] // groups, groups, *sizes[at + 1 :]), at + 1)


def _bordered(image: Sym, flat: Sequence[Count], mode: str, value: float, layout: str) -> Sym:
    x = channels_first(image, layout)
    margins = dict(enumerate(zip(flat[::2], flat[1::2], strict=True), 2))
    if mode != "circular":
        return in_layout(pad(x, margins, value, "edge" if mode == "replicate" else mode), layout)
    for axis, (before, after) in margins.items():
        x = along(x, axis, (arange(x.size(axis) + before + after) - before) % x.size(axis))
    return in_layout(x, layout)


@lowers()
def pad2d(
    x: Sym, whole: Sym | None, *, paddings: list[int], mode: str, pad_value: float, data_format: str
) -> Sym:
    return _bordered(x, integers(paddings, whole), mode, pad_value, data_format)


@lowers()
def pad3d(
    x: Sym, whole: Sym | None, *, paddings: list[int], mode: str, value: float, data_format: str
) -> Sym:
    flat = integers(paddings, whole)
    return _bordered(x, [*flat[4:], *flat[2:4], *flat[:2]], mode, value, data_format)


@lowers()
def pixel_shuffle(x: Sym, *, upscale_factor: int, data_format: str) -> Sym:
    y = op.DepthToSpace(channels_first(x, data_format), blocksize=upscale_factor, mode="CRD")
    return in_layout(y, data_format)


@lowers()
def space_to_depth(x: Sym, *, blocksize: int) -> Sym:
    batch, channels, height, width = x.sizes()
    sizes = batch, channels * blocksize**2, height // blocksize, width // blocksize
    return reshape(op.DepthToSpace(x, blocksize=blocksize), *sizes)


@lowers()
def shuffle_channel(x: Sym, *, group: int) -> Sym:
    places = transpose(reshape(arange(x.size(1)), group, -1), 1, 0)
    return x[:, reshape(places, -1)]


@lowers()
def unfold(
    x: Sym,
    *,
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Sym:
    top, left, bottom, right = paddings
    found = patches(pad(x, {2: (top, bottom), 3: (left, right)}), kernel_sizes, strides, dilations)
    return reshape(
        transpose(found, 0, 1, 3, 5, 2, 4), x.size(0), x.size(1) * product(kernel_sizes), -1
    )


@lowers()
def temporal_shift(
    image: Sym, *, seg_num: int, shift_ratio: float, data_format: str = "NCHW"
) -> Sym:
    x = channels_first(image, data_format)
    late, early = shifted_channels(fixed(x.shape[1], "the number of channels"), shift_ratio)
    clips = reshape(x, -1, seg_num, *x.sizes()[1:])
    parts = [pad(clips[:, :, late], {1: (1, -1)}), pad(clips[:, :, early], {1: (-1, 1)})]
    parts = [part for part in (*parts, clips[:, :, early.stop :]) if part.shape[2] != 0]
    return in_layout(reshape(concat(parts, 2), *x.sizes()), data_format)


@lowers()
def fused_shift_conv2d(x: Sym, filter: Sym, *, seg_num: int, shift_ratio: float) -> Sym:
    return op.Conv(temporal_shift(x, seg_num=seg_num, shift_ratio=shift_ratio), filter)


@lowers()
def bilinear_tensor_product(x: Sym, y: Sym, weight: Sym, bias: Sym | None) -> Sym:
    products = transpose(total(x @ weight * y, 2), 1, 0)
    return products + bias if bias else products


@lowers()
def add_position_encoding(x: Sym, *, alpha: float, beta: float) -> Sym:
    half = fixed(x.shape[-1], "the number of features") // 2
    places = positions(x.lod[-1]) if x.lod else arange(x.size(1))
    angles = places.to(np.float64)[:, None] / 10000 ** np.linspace(0 if half > 1 else 1, 1, half)
    return x * alpha + concat([op.Sin(angles), op.Cos(angles)], 1).to(x.dtype) * beta


@lowers()
def fsp(x: Sym, y: Sym) -> Sym:
    one, other = (reshape(each, *each.sizes()[:2], -1) for each in (x, y))
    return one @ transpose(other, 0, 2, 1) / real(one.size(2), x.dtype)


@lowers()
def cos_sim(x: Sym, y: Sym) -> Sym:
    x, y = as_matrix(x, 1), as_matrix(y, 1)
    lengths = (op.ReduceL2(rows, axes=[1]) for rows in (x, y))
    one, other = (op.Where(op.Equal(length, 0), LENGTH_OF_ZERO, length) for length in lengths)
    return total(x * y, 1, keep=True) / (one * other)


@lowers(ignores="counts")
def cvm(x: Sym, *, use_cvm: bool) -> Sym:
    shows, clicks = op.Log(x[:, :1] + 1), op.Log(x[:, 1:2] + 1)
    return concat([shows, clicks - shows, x[:, 2:]], 1) if use_cvm else x[:, 2:]


@lowers()
def channel_shuffle(x: Sym, *, groups: int, data_format: str) -> Sym:
    return in_layout(shuffle_channel(channels_first(x, data_format), group=groups), data_format)


@lowers()
def pixel_unshuffle(image: Sym, *, downscale_factor: int, data_format: str) -> Sym:
    y = op.SpaceToDepth(channels_first(image, data_format), blocksize=downscale_factor)
    return in_layout(shuffle_channel(y, group=downscale_factor**2), data_format)


@lowers()
def fold(
    x: Sym,
    *,
    output_sizes: list[int],
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Sym:
    """Unfolding the pixels' places says where each value is added."""
    (top, left, bottom, right), (height, width) = paddings, output_sizes
    area, channels = height * width, x.size(1) // product(kernel_sizes)
    pixels = pad(
        reshape(arange(area), 1, 1, height, width), {2: (top, bottom), 3: (left, right)}, area
    )
    places = transpose(patches(pixels, kernel_sizes, strides, dilations), 0, 1, 3, 5, 2, 4)
    blank = full([x.size(0), channels, area + 1], 0, x.dtype)
    sums = add_rows(blank, reshape(places, -1), reshape(x, x.size(0), channels, -1), axis=2)
    return reshape(sums[..., :area], x.size(0), channels, height, width)


@lowers()
def unpool(
    x: Sym,
    places: Sym,
    *,
    ksize: list[int],
    strides: list[int],
    paddings: list[int],
    output_size: list[int],
) -> Sym:
    *leading, height, width = x.sizes()
    sides = zip((height, width), strides, paddings, ksize, strict=True)
    sizes: Sequence[Count] = output_size or [
        (n - 1) * stride - 2 * margin + k for n, stride, margin, k in sides
    ]
    flat = (reshape(each, *leading, -1) for each in (places, x))
    y = op.ScatterElements(full([*leading, product(sizes)], 0, x.dtype), *flat, axis=2)
    return reshape(y, *leading, *sizes)


def _columns(x: Sequence[Sym], start: int, length: int) -> list[Sym]:
    return [part[:, start:] if length < 0 else part[:, start:][:, :length] for part in x]


lowers("partial_concat")(
    lambda x, *, start_index, length: concat(_columns(x, start_index, length), 1)
)
lowers("partial_sum")(
    lambda x, *, start_index, length: functools.reduce(op.Add, _columns(x, start_index, length))
)


@lowers()
def tdm_child(x: Sym, tree: Sym, *, child_nums: int, dtype: int) -> tuple[Sym, Sym]:
    children = tree[:, 3 : 3 + child_nums][x]
    is_inner = x.to(bool)[..., None] & children[..., :1].to(bool)
    is_leaf = tree[:, 0][children].to(bool) & is_inner
    return op.Where(is_inner, children, 0).to(numpy_type(dtype)), is_leaf.to(numpy_type(dtype))
