"""A 3x3 convolution in a quarter of the multiplications: Winograd's F(4x4, 3x3).

A tile of 4x4 results is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A for the 6x6 pixels d and the filter g. Summed over
channels, the 36 places of ⊙ are 36 matrix products. Channel counts are multiples of 16.
"""

from typing import Any

import numpy as np
import torch
from numba import types
from torch import Tensor

from refluid.kernels.compiler.decorators import Array, Kernel, inner, intrinsic, place
from refluid.kernels.compiler.lanes import LANES, VECTOR, multiply_add, pointer, read, write
from refluid.kernels.compiler.threads import part_count, threaded
from refluid.kernels.gemm.blocks import NO_FLOOR, scratch, transpose
from refluid.kernels.gemm.interpolation import matrices
from refluid.kernels.gemm.tiles import PANEL, multiply_panels
from refluid.kernels.image.sliding import Axis, blank, plain_gradients
from refluid.ops.support import Function

_A, _G, _B_T = matrices(3)
_CACHE = 1 << 17  # Values of the transformed tiles that a thread keeps near.


def _combine(builder: Any, weights: Array, vectors: Any) -> Any:
    terms = [(w, vector) for w, vector in zip(weights, vectors, strict=True) if abs(w) > 1e-9]
    (weight, total), *rest = sorted(terms, key=lambda term: term[0] != 1)
    total = builder.fmul(total, VECTOR([float(weight)] * LANES))
    for weight, vector in rest:
        total = multiply_add(builder, vector, VECTOR([float(weight)] * LANES), total)
    return total


def _transform(matrix: Array) -> Kernel:
    """Compiled code for out = matrix @ source @ matrix.T, in which each element is a vector.

    A grid is (place, row stride, column stride, first row, rows, first column, columns, spare).
    Elements outside those rows and columns are read from, or written to, the place `spare`.
    """

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        def element(grid: Any, i: int, j: int) -> Any:
            first, *strides, top, rows, left, columns, spare = (
                builder.extract_value(grid, k) for k in range(8)
            )
            inside = None
            for index, stride, low, count in zip(
                (i, j), strides, (top, left), (rows, columns), strict=True
            ):
                first = builder.add(first, builder.mul(stride, first.type(index)))
                fits = builder.icmp_unsigned("<", builder.sub(first.type(index), low), count)
                inside = fits if inside is None else builder.and_(inside, fits)
            return pointer(builder, builder.select(inside, first, spare))

        out, source = given
        size, half = matrix.shape[1], []
        for j in range(size):
            column = [builder.load(element(source, i, j), align=4) for i in range(size)]
            half.append([_combine(builder, weights, column) for weights in matrix])
        for i, row in enumerate(zip(*half, strict=True)):
            for j, weights in enumerate(matrix):
                builder.store(_combine(builder, weights, row), element(out, i, j), align=4)

    grid = types.UniTuple(types.intp, 8)
    return intrinsic(lambda typing, out, source: (types.void(grid, grid), generate))


_spread_input, _spread_filter, _spread_result = map(_transform, (_B_T, _G, _A))
_gather_result, _gather_filter = map(_transform, (_A.T, _G.T))


@inner
def _tile_at(tile: int, height: int, width: int) -> tuple[int, int, int]:
    """The number of a tile's first pixel, and that pixel's row and column."""
    across, down = (width + 3) // 4, (height + 3) // 4
    image, top, left = tile // (across * down), tile // across % down * 4, tile % across * 4
    return (image * height + top) * width + left, top, left


@inner
def _spread_tiles(
    out: int,
    plane: int,
    x: int,
    channels: int,
    height: int,
    width: int,
    start: int,
    stop: int,
    zeros: int,
) -> None:
    for tile in range(start, stop):
        pixel, top, left = _tile_at(tile, height, width)
        corner, row = x + (pixel - width - 1) * channels, out + (tile - start) * (channels + LANES)
        for c in range(0, channels, LANES):
            source = corner + c, width * channels, channels, 1 - top, height, 1 - left, width, zeros
            _spread_input((row + c, 6 * plane, plane, 0, 6, 0, 6, 0), source)


@threaded
def _spread_filters(
    part: int,
    parts: int,
    out: int,
    g: int,
    tap: int,
    row: int,
    depth: int,
    columns: int,
    panel: int,
) -> None:
    """From [3, 3, depth, columns], by the strides `tap` and `row`, to [36, panels, depth, panel]."""
    plane = depth * -(-columns // panel) * panel + LANES
    for k in range(depth * part // parts, depth * (part + 1) // parts):
        for j in range(0, columns, LANES):
            target = out + (j & -panel) * depth + k * panel + (j & (panel - 1))
            source = g + k * row + j, 3 * tap, tap, 0, 3, 0, 3, 0
            _spread_filter((target, 6 * plane, plane, 0, 6, 0, 6, 0), source)


@threaded
def _convolve(
    part: int, parts: int, y: int, x: int, filters: int, tiles: int, height: int, width: int,
    channels: int, outputs: int, panel: int, block: int, room: int, room_each: int, zeros: int,
) -> None:  # fmt: skip
    x_row, y_row, none = channels + LANES, outputs + LANES, np.intp(0)
    x_plane, y_plane = block * x_row + LANES, block * y_row + LANES
    filter_plane = channels * -(-outputs // panel) * panel + LANES
    spare = room + part * room_each
    spread, sums, end = spare + LANES, spare + LANES + 36 * x_plane, tiles * (part + 1) // parts
    for start in range(tiles * part // parts, end, block):
        stop = min(start + block, end)
        _spread_tiles(spread, x_plane, x, channels, height, width, start, stop, zeros)
        for i in range(36):
            multiply_panels(
                sums + i * y_plane, y_row, spread + i * x_plane, x_row, np.intp(1),
                filters + i * filter_plane, panel, channels * panel, stop - start, outputs, channels,
                (none, none, none, filters + (i + 1) * filter_plane), NO_FLOOR,
            )  # fmt: skip
        for tile in range(start, stop):
            pixel, top, left = _tile_at(tile, height, width)
            for c in range(0, outputs, LANES):
                out = (
                    y + pixel * outputs + c,
                    width * outputs,
                    outputs,
                    -top,
                    height,
                    -left,
                    width,
                    spare,
                )
                source = sums + (tile - start) * y_row + c, 6 * y_plane, y_plane, 0, 6, 0, 6, 0
                _gather_result(out, source)


@threaded
def _correlate(
    part: int, parts: int, totals: int, x: int, dy: int, tiles: int, height: int, width: int,
    channels: int, outputs: int, block: int, room: int, room_each: int, zeros: int,
) -> None:  # fmt: skip
    """Each part sums the gradient of the transformed filters into its own [36, outputs, channels]."""
    x_row, y_row, plane = channels + LANES, outputs + LANES, outputs * channels + LANES
    x_plane, y_plane = block * x_row + LANES, block * y_row + LANES
    spread, first, end = room + part * room_each, tiles * part // parts, tiles * (part + 1) // parts
    slopes = spread + 36 * x_plane
    for start in range(first, end, block):
        stop = min(start + block, end)
        _spread_tiles(spread, x_plane, x, channels, height, width, start, stop, zeros)
        for tile in range(start, stop):
            pixel, top, left = _tile_at(tile, height, width)
            for c in range(0, outputs, LANES):
                source = (
                    dy + pixel * outputs + c,
                    width * outputs,
                    outputs,
                    -top,
                    height,
                    -left,
                    width,
                    zeros,
                )
                out = slopes + (tile - start) * y_row + c, 6 * y_plane, y_plane, 0, 6, 0, 6, 0
                _spread_result(out, source)
        for i in range(36):
            total = totals + (36 * part + i) * plane
            multiply_panels(
                total, channels, slopes + i * y_plane, np.intp(1), y_row,
                spread + i * x_plane, x_row, np.intp(PANEL), outputs, channels, stop - start,
                (total if start > first else 0, channels, np.intp(0), total + plane), NO_FLOOR,
            )  # fmt: skip


@threaded
def _gather_filters(
    part: int, parts: int, out: int, totals: int, outputs: int, channels: int
) -> None:
    plane = outputs * channels + LANES
    for k in range(outputs * part // parts, outputs * (part + 1) // parts):
        for c in range(0, channels, LANES):
            first = totals + k * channels + c
            for other in range(1, parts):
                for own in range(first, first + 36 * plane, plane):
                    write(own, LANES, read(own, LANES) + read(own + other * 36 * plane, LANES))
            target = out + 9 * k * channels + c, 3 * channels, channels, 0, 3, 0, 3, 0
            _gather_filter(target, (first, 6 * plane, plane, 0, 6, 0, 6, 0))


@threaded
def _transpose(part: int, parts: int, out: int, source: int, rows: int, columns: int) -> None:
    left, right = columns * part // parts, columns * (part + 1) // parts
    transpose(out + left * rows, rows, source + left, columns, rows, right - left)


_ZEROS = torch.zeros(LANES, dtype=torch.float32, device="cpu")


def _division(x: Tensor, outputs: int) -> tuple[int, int, int, int]:
    """The threads, the tiles, how many of those a thread takes at once, and the room that needs."""
    count, channels, height, width = x.shape
    tiles = count * -(-height // 4) * -(-width // 4)
    parts, each = (
        part_count(36 * tiles * channels * outputs, tiles),
        36 * (channels + outputs + 2 * LANES),
    )
    # Filters that overflow the cache are fetched for each block, so then blocks are long.
    block = 48 if 36 * channels * outputs > 2 * _CACHE else max(_CACHE // each // 6 * 6, 24)
    return parts, tiles, block, block * each + 80 * LANES


def _panel(outputs: int) -> int:
    return outputs if outputs < 3 * LANES else PANEL


def _spread(g: int, tap: int, row: int, channels: int, outputs: int) -> Tensor:
    """The transform of the filters at the place `g`, whose outputs are contiguous."""
    panel = _panel(outputs)
    filters = torch.empty(36, channels * -(-outputs // panel) * panel + LANES, dtype=torch.float32)
    parts = part_count(16 * filters.numel(), channels)
    _spread_filters(parts, place(filters), g, tap, row, channels, outputs, panel)
    return filters


def transformed(filter: Tensor) -> Tensor:
    (outputs, channels, _, _), filter = filter.shape, _packed(filter)
    by_tap = filter.new_empty(9 * channels, outputs)
    parts = part_count(8 * by_tap.numel(), channels)
    _transpose(parts, place(by_tap), place(filter), outputs, 9 * channels)
    return _spread(place(by_tap), channels * outputs, outputs, channels, outputs)


def convolve(x: Tensor, filters: Tensor, outputs: int) -> Tensor:
    """A channels-last image with transformed filters."""
    _, channels, height, width = x.shape
    (parts, tiles, block, each), y = _division(x, outputs), blank(x, outputs, height, width)
    _convolve(
        parts, place(y), place(x), place(filters), tiles, height, width, channels, outputs,
        _panel(outputs), block, scratch(parts * each), each, place(_ZEROS),
    )  # fmt: skip
    return y


def _filter_gradient(x: Tensor, dy: Tensor) -> Tensor:
    (_, channels, height, width), outputs = x.shape, dy.shape[1]
    parts, tiles, block, each = _division(x, outputs)
    room = scratch(parts * (each + 36 * (outputs * channels + LANES)))
    totals, d_filter = room + parts * each, x.new_empty(outputs, 3, 3, channels)
    _correlate(
        parts, totals, place(x), place(dy), tiles, height, width, channels, outputs, block,
        room, each, place(_ZEROS),
    )  # fmt: skip
    _gather_filters(parts, place(d_filter), totals, outputs, channels)
    return d_filter.permute(0, 3, 1, 2)


def _packed(image: Tensor) -> Tensor:
    return image.contiguous(memory_format=torch.channels_last)


class Winograd(Function):
    """A 3x3 convolution with a stride and a padding of 1."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, filter: Tensor, down: Axis, across: Axis) -> Tensor:
        ctx.axes = down, across
        ctx.save_for_backward(x, filter)
        return convolve(_packed(x), transformed(filter), len(filter))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, filter), (dy,), wanted = ctx.saved_tensors, gradients, ctx.needs_input_grad
        if torch.is_grad_enabled():
            return plain_gradients(dy, x, filter, *ctx.axes)
        dy, filter, channels = _packed(dy), _packed(filter), x.shape[1]
        d_filter = _filter_gradient(_packed(x), dy) if wanted[1] else None
        if not wanted[0]:
            return None, d_filter, None, None
        # The same convolution, with the filters turned by half a circle.
        turned = _spread(
            place(filter) + 8 * channels, -channels, 9 * channels, len(filter), channels
        )
        return convolve(dy, turned, channels), d_filter, None, None
