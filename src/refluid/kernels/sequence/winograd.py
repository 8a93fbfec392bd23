"""A sequence convolution in half the multiplications or fewer: Winograd's F(4, n) along time.

Each sequence is cut into tiles of four rows. Both widths are multiples of 32.
"""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from refluid.kernels.compiler.decorators import Array, fresh, inner, place
from refluid.kernels.compiler.lanes import LANES
from refluid.kernels.compiler.threads import part_count, threaded
from refluid.kernels.gemm.blocks import NO_FLOOR, scratch
from refluid.kernels.gemm.interpolation import TILE, matrices
from refluid.kernels.gemm.packed import packed
from refluid.kernels.gemm.tiles import NO_EXTRAS, PANEL, multiply_panels
from refluid.ops.sequence.layout import host_offsets
from refluid.ops.support import Function
from refluid.values import LoD

_BLOCK = 48  # Tiles that a thread takes at once.


@inner
def _spread(
    out: int, plane: int, matrix: int, points: int, span: int, shift: int, x: int, width: int,
    tiles: Array,
) -> None:  # fmt: skip
    """For each tile, the matrix times `span` rows from `shift` rows away on; zeros outside."""
    for tile in range(len(tiles)):
        top = tiles[tile, 0] + shift
        first, end = max(top, tiles[tile, 1]), min(top + span, tiles[tile, 2])
        multiply_panels(
            out + tile * (width + LANES), plane, matrix + first - top, span, np.intp(1),
            x + first * width, width, np.intp(PANEL), points, width, end - first,
            NO_EXTRAS, NO_FLOOR,
        )  # fmt: skip


@threaded
def _convolve(
    part: int, parts: int, tiles: Array, a: int, b_t: int, points: int, shift: int,
    x: int, width: int, y: int, outputs: int, room: int, room_each: int, filters: int, bias: int,
) -> None:  # fmt: skip
    x_row, y_row, none, one = width + LANES, outputs + LANES, np.intp(0), np.intp(1)
    x_plane, y_plane = _BLOCK * x_row + LANES, _BLOCK * y_row + LANES
    spread, filter_plane = room + part * room_each, width * -(-outputs // PANEL) * PANEL
    sums, end = spread + points * x_plane, len(tiles) * (part + 1) // parts
    for start in range(len(tiles) * part // parts, end, _BLOCK):
        block = tiles[start : min(start + _BLOCK, end)]
        _spread(spread, x_plane, b_t, points, points, shift, x, width, block)
        for i in range(points):
            multiply_panels(
                sums + i * y_plane, y_row, spread + i * x_plane, x_row, one,
                filters + i * filter_plane, np.intp(PANEL), width * PANEL, len(block), outputs, width,
                (none, none, none, filters + (i + 1) % points * filter_plane), NO_FLOOR,
            )  # fmt: skip
        for tile in range(len(block)):
            top = block[tile, 0]
            multiply_panels(
                y + top * outputs, outputs, a, one, np.intp(TILE), sums + tile * y_row, y_plane,
                np.intp(PANEL), min(block[tile, 2] - top, TILE), outputs, points,
                (none, none, bias, none), NO_FLOOR,
            )  # fmt: skip


@threaded
def _correlate(
    part: int, parts: int, tiles: Array, a: int, b_t: int, points: int, shift: int,
    x: int, width: int, dy: int, outputs: int, room: int, room_each: int, totals: int,
) -> None:  # fmt: skip
    """Each part sums the gradient of the transformed filter into its own [points, width, outputs]."""
    x_row, y_row, none, plane = width + LANES, outputs + LANES, np.intp(0), width * outputs
    x_plane, y_plane = _BLOCK * x_row + LANES, _BLOCK * y_row + LANES
    spread, first = room + part * room_each, len(tiles) * part // parts
    slopes, end = spread + points * x_plane, len(tiles) * (part + 1) // parts
    for start in range(first, end, _BLOCK):
        block = tiles[start : min(start + _BLOCK, end)]
        _spread(spread, x_plane, b_t, points, points, shift, x, width, block)
        _spread(slopes, y_plane, a, points, np.intp(TILE), none, dy, outputs, block)
        for i in range(points):
            total = totals + (part * points + i) * plane
            multiply_panels(
                total, outputs, spread + i * x_plane, np.intp(1), x_row,
                slopes + i * y_plane, y_row, np.intp(PANEL), width, outputs, len(block),
                (total if start > first else 0, outputs, none, none), NO_FLOOR,
            )  # fmt: skip


@functools.cache
def _matrices(taps: int) -> list[Tensor]:
    return [torch.tensor(m, dtype=torch.float32, device="cpu") for m in matrices(taps)]


def _tiles(lod: LoD) -> Array:
    """Each tile's first row, and the first row and the end of its sequence."""
    offsets = host_offsets(lod)
    counts = -(-np.diff(offsets) // TILE)
    first, end, earlier = (
        np.repeat(column, counts)
        for column in (offsets[:-1], offsets[1:], counts.cumsum() - counts)
    )
    return np.stack([first + TILE * (np.arange(len(first)) - earlier), first, end], 1)


def _loop(lod: LoD, taps: int, shift: int, x: Tensor, y: Tensor) -> tuple[Any, ...]:
    """The first arguments of both loops."""
    (a, _, b_t), tiles = _matrices(taps), lod.derived("tiles", lambda: _tiles(lod))
    width, outputs = x.shape[1], y.shape[1]
    parts = part_count(x.numel() * outputs, len(tiles))
    each = len(a) * (_BLOCK * (width + outputs + 2 * LANES) + 2 * LANES)
    images = place(x), width, place(y), outputs
    return parts, tiles, place(a), place(b_t), len(a), shift, *images, scratch(parts * each), each


def _slide(x: Tensor, lod: LoD, filter: Tensor, shift: int, bias: Tensor | None) -> Tensor:
    """`filter` is [taps, width, outputs]."""
    filters = _matrices(len(filter))[1] @ torch.stack(list(map(packed, filter))).flatten(1)
    y = fresh(len(x), filter.shape[2])
    offsets = 0 if bias is None else place(bias)
    _convolve(*_loop(lod, len(filter), shift, x, y), place(filters), offsets)
    return y


class Convolve(Function):
    """`x` and `bias` are contiguous, and `filter` is [taps, width, outputs]."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, filter: Tensor, bias: Tensor | None, lod: LoD, shift: int
    ) -> Tensor:
        ctx.lod, ctx.shift = lod, shift
        ctx.save_for_backward(x, filter)
        return _slide(x, lod, filter, shift, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (x, filter), dy, wanted = ctx.saved_tensors, gradient.contiguous(), ctx.needs_input_grad
        taps, dx, d_filter = len(filter), None, None
        if wanted[1]:
            loop, g = _loop(ctx.lod, taps, ctx.shift, x, dy), _matrices(taps)[1]
            totals = fresh(loop[0] * len(g), filter[0].numel())
            _correlate(*loop, place(totals))
            d_filter = (g.T.repeat(1, loop[0]) @ totals).view(filter.shape)
        if wanted[0]:
            dx = _slide(dy, ctx.lod, filter.flip(0).mT, 1 - taps - ctx.shift, None)
        return dx, d_filter, dy.sum(0) if wanted[2] else None, None, None
