"""Compiled pooling of a channels-last image, and its derivatives."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from refluid.kernels.autograd import Function
from refluid.kernels.compiler.lanes import LANES, full, if_equal, if_greater, load, maximum, store
from refluid.kernels.compiler.threads import share, threaded
from refluid.kernels.image.axes import Axis
from refluid.kernels.image.sliding import blank, parts_for, pixels, taps_of, unfold, windows_over
from refluid.kernels.tensors import (
    Array,
)
from refluid.kernels.torch_internals import avg_pool2d_backward


@threaded
def _max_forward(
    part: int, parts: int, down: Axis, across: Axis, x: Array, y: Array, winners: Array
) -> None:
    lines, channels = len(y) // across.windows, x.shape[1]
    for line in range(*share(lines, part, parts)):
        top, first, last = taps_of(line % down.windows, down)
        top += line // down.windows * down.size
        for column in range(across.windows):
            left, begin, end = taps_of(column, across)
            for c in range(0, channels, LANES):
                n, best, winner = channels - c, full(-np.inf), full(first * across.length + begin)
                for i in range(first, last):
                    for j in range(begin, end):
                        value = load(x, (top + i) * across.size + left + j, c, n)
                        winner = if_greater(value, best, i * across.length + j, winner)
                        best = maximum(value, best)
                store(y, line * across.windows + column, c, n, best)
                store(winners, line * across.windows + column, c, n, winner)


@threaded
def _max_backward(
    part: int, parts: int, down: Axis, across: Axis, winners: Array, dy: Array, dx: Array
) -> None:
    lines, channels = len(dx) // across.size, dx.shape[1]
    for line in range(*share(lines, part, parts)):
        tap_row, first, last = windows_over(line % down.size, down)
        image = line // down.size * down.windows
        for column in range(across.size):
            tap_column, begin, end = windows_over(column, across)
            for c in range(0, channels, LANES):
                n, total = channels - c, full(0)
                for i in range(first, last):
                    for j in range(begin, end):
                        window = (image + i) * across.windows + j
                        tap = (
                            (tap_row - i * down.stride) * across.length
                            + tap_column
                            - j * across.stride
                        )
                        total = total + if_equal(
                            load(winners, window, c, n), tap, load(dy, window, c, n), 0
                        )
                store(dx, line * across.size + column, c, n, total)


class _Scatter(Function):
    """Gives each window's gradient to its winner."""

    @staticmethod
    def forward(ctx: Any, dy: Tensor, winners: Array, down: Axis, across: Axis) -> Tensor:
        dx = blank(dy, dy.shape[1], down.size, across.size)
        _max_backward(parts_for(dx), down, across, winners, pixels(dy), pixels(dx))
        ctx.winners, ctx.axes = winners, (down, across)
        return dx

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (down, across), channels = ctx.axes, gradient.shape[1]
        windows = unfold(gradient.float(), down, across).view(len(ctx.winners), -1, channels)
        taps = torch.from_numpy(ctx.winners).view(torch.bfloat16).long()
        picked = windows.gather(1, taps[:, None]).view(-1, down.windows, across.windows, channels)
        return picked.permute(0, 3, 1, 2).to(gradient.dtype), None, None, None


class MaxPool(Function):
    """A window has at most 256 taps, since bfloat16 holds the number of each winner."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, down: Axis, across: Axis) -> Tensor:
        y = blank(x, x.shape[1], down.windows, across.windows)
        results = pixels(y)
        ctx.axes, ctx.winners = (down, across), np.empty(results.shape, np.int16)
        _max_forward(parts_for(x), down, across, pixels(x), results, ctx.winners)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return _Scatter.apply(*gradients, ctx.winners, *ctx.axes), None, None


@threaded
def _mean_backward(
    part: int, parts: int, down: Axis, across: Axis, divisor: int, dy: Array, dx: Array
) -> None:
    lines, channels = len(dx) // across.size, dx.shape[1]
    for line in range(*share(lines, part, parts)):
        _, first, last = windows_over(line % down.size, down)
        image = line // down.size * down.windows
        for column in range(across.size):
            _, begin, end = windows_over(column, across)
            for c in range(0, channels, LANES):
                total = full(0)
                for i in range(first, last):
                    _, top, bottom = taps_of(i, down)
                    for j in range(begin, end):
                        _, left, right = taps_of(j, across)
                        count = np.float32(divisor or (bottom - top) * (right - left))
                        given = load(dy, (image + i) * across.windows + j, c, channels - c)
                        total = total + given * (np.float32(1) / count)
                store(dx, line * across.size + column, c, channels - c, total)


class MeanPool(Function):
    """torch's own derivative first fills the image with zeros, and slowly."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, down: Axis, across: Axis, ceil: bool, divisor: int | None
    ) -> Tensor:
        _, _, lengths, strides, paddings = zip(down, across, strict=True)
        ctx.axes, ctx.settings = (down, across), (lengths, strides, paddings, ceil, False, divisor)
        return F.avg_pool2d(x, *ctx.settings)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (dy,), (down, across), settings = gradients, ctx.axes, ctx.settings
        dx = blank(dy, dy.shape[1], down.size, across.size)
        if torch.is_grad_enabled():
            dx = avg_pool2d_backward(dy, dx, *settings)
        else:
            _mean_backward(parts_for(dx), down, across, settings[-1] or 0, pixels(dy), pixels(dx))
        return dx, None, None, None, None
