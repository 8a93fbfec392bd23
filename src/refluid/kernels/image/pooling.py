"""Compiled pooling of a channels-last image, and its derivatives."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from refluid.kernels.compiler.decorators import Array
from refluid.kernels.compiler.lanes import LANES, full, if_equal, if_greater, load, maximum, store
from refluid.kernels.compiler.threads import threaded
from refluid.kernels.image.sliding import (
    Axis,
    blank,
    holders_of,
    parts_for,
    pixels,
    taps_of,
    unfold,
)
from refluid.ops.support import Function


@threaded
def _peaks(
    part: int, parts: int, down: Axis, across: Axis, x: Array, y: Array, winners: Array
) -> None:
    lines, channels = len(y) // across[1], x.shape[1]
    for line in range(lines * part // parts, lines * (part + 1) // parts):
        top, first, last = taps_of(line % down[1], down)
        top += line // down[1] * down[0]
        for column in range(across[1]):
            left, begin, end = taps_of(column, across)
            for c in range(0, channels, LANES):
                n, best, winner = channels - c, full(-np.inf), full(first * across[2] + begin)
                for i in range(first, last):
                    for j in range(begin, end):
                        value = load(x, (top + i) * across[0] + left + j, c, n)
                        winner = if_greater(value, best, i * across[2] + j, winner)
                        best = maximum(value, best)
                store(y, line * across[1] + column, c, n, best)
                store(winners, line * across[1] + column, c, n, winner)


@threaded
def _peaks_back(
    part: int, parts: int, down: Axis, across: Axis, winners: Array, dy: Array, dx: Array
) -> None:
    lines, channels = len(dx) // across[0], dx.shape[1]
    for line in range(lines * part // parts, lines * (part + 1) // parts):
        high, first, last = holders_of(line % down[0], down)
        image = line // down[0] * down[1]
        for column in range(across[0]):
            wide, begin, end = holders_of(column, across)
            for c in range(0, channels, LANES):
                n, total = channels - c, full(0)
                for i in range(first, last):
                    for j in range(begin, end):
                        window = (image + i) * across[1] + j
                        tap = (high - i * down[3]) * across[2] + wide - j * across[3]
                        total = total + if_equal(
                            load(winners, window, c, n), tap, load(dy, window, c, n), 0
                        )
                store(dx, line * across[0] + column, c, n, total)


class _Scatter(Function):
    """Gives each window's gradient to its winner."""

    @staticmethod
    def forward(ctx: Any, dy: Tensor, winners: Array, down: Axis, across: Axis) -> Tensor:
        dx = blank(dy, dy.shape[1], down[0], across[0])
        _peaks_back(parts_for(dx), down, across, winners, pixels(dy), pixels(dx))
        ctx.winners, ctx.axes = winners, (down, across)
        return dx

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (down, across), channels = ctx.axes, gradient.shape[1]
        windows = unfold(gradient.float(), down, across).view(len(ctx.winners), -1, channels)
        taps = torch.from_numpy(ctx.winners).view(torch.bfloat16).long()
        picked = windows.gather(1, taps[:, None]).view(-1, down[1], across[1], channels)
        return picked.permute(0, 3, 1, 2).to(gradient.dtype), None, None, None


class MaxPool(Function):
    """A window has at most 256 places, since bfloat16 holds the number of each winner."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, down: Axis, across: Axis) -> Tensor:
        y = blank(x, x.shape[1], down[1], across[1])
        results = pixels(y)
        ctx.axes, ctx.winners = (down, across), np.empty(results.shape, np.int16)
        _peaks(parts_for(x), down, across, pixels(x), results, ctx.winners)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return _Scatter.apply(*gradients, ctx.winners, *ctx.axes), None, None


@threaded
def _means_back(
    part: int, parts: int, down: Axis, across: Axis, divisor: int, dy: Array, dx: Array
) -> None:
    lines, channels = len(dx) // across[0], dx.shape[1]
    for line in range(lines * part // parts, lines * (part + 1) // parts):
        _, first, last = holders_of(line % down[0], down)
        image = line // down[0] * down[1]
        for column in range(across[0]):
            _, begin, end = holders_of(column, across)
            for c in range(0, channels, LANES):
                total = full(0)
                for i in range(first, last):
                    _, top, bottom = taps_of(i, down)
                    for j in range(begin, end):
                        _, left, right = taps_of(j, across)
                        share = np.float32(1) / np.float32(
                            divisor or (bottom - top) * (right - left)
                        )
                        total = (
                            total + load(dy, (image + i) * across[1] + j, c, channels - c) * share
                        )
                store(dx, line * across[0] + column, c, channels - c, total)


class MeanPool(Function):
    """Takes torch's arguments after the axes. Its own derivative first fills the image, and slowly."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, down: Axis, across: Axis, *settings: Any) -> Tensor:
        ctx.axes, ctx.settings = (down, across), settings
        return F.avg_pool2d(x, *settings)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (dy,), (down, across), settings = gradients, ctx.axes, ctx.settings
        dx = blank(dy, dy.shape[1], down[0], across[0])
        if torch.is_grad_enabled():
            dx = torch.ops.aten.avg_pool2d_backward(dy, dx, *settings)
        else:
            _means_back(parts_for(dx), down, across, settings[-1] or 0, pixels(dy), pixels(dx))
        return dx, None, None, *[None] * len(settings)
