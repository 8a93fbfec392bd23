"""A temporal shift and the 1x1 convolution after it, without the shifted copy."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from refluid.kernels.autograd import Function
from refluid.kernels.gemm.product import multiply


def _moves(
    clips: int, frames: int, area: int, late: slice, early: slice
) -> Iterator[tuple[slice, slice, slice]]:
    """(rows read, rows written, channels) for each shifted part, when a row is one pixel."""
    for clip in range(clips):
        start, end = clip * frames * area, (clip + 1) * frames * area
        head, tail = slice(start, end - area), slice(start + area, end)
        yield head, tail, late
        yield tail, head, early


class _ShiftedProduct(Function):
    """With channels last, a shift in time is an offset in rows: each part is a product of views."""

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, weight: Tensor, moves: list[tuple[slice, slice, slice]]
    ) -> Tensor:
        ctx.moves, ctx.still = moves, slice(moves[1][2].stop, None)
        ctx.save_for_backward(rows, weight)
        y = multiply(rows[:, ctx.still], weight[:, ctx.still].T)
        for read, written, channels in moves:
            multiply(rows[read, channels], weight[:, channels].T, y[written], y[written])
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (rows, weight), dy, still = ctx.saved_tensors, gradient.contiguous(), ctx.still
        d_rows, d_weight = torch.empty_like(rows), torch.zeros_like(weight)
        d_rows[:, : still.start] = 0
        multiply(dy.T, rows[:, still], out=d_weight[:, still])
        multiply(dy, weight[:, still], out=d_rows[:, still])
        for read, written, channels in ctx.moves:
            multiply(dy[written], weight[:, channels], out=d_rows[read, channels])
            d_weight[:, channels] += multiply(dy[written].T, rows[read, channels])
        return d_rows, d_weight, None


def convolve(x: Tensor, filter: Tensor, frames: int, late: slice, early: slice) -> Tensor:
    """The `late` channels of each clip move to the next frame, and the `early` to the one before."""
    count, channels, height, width = x.shape
    moves = list(_moves(count // frames, frames, height * width, late, early))
    rows = x.permute(0, 2, 3, 1).reshape(-1, channels).contiguous()
    product: Tensor = _ShiftedProduct.apply(rows, filter.flatten(1).contiguous(), moves)
    return product.view(count, height, width, -1).permute(0, 3, 1, 2)
