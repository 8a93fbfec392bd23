"""Compiled loops that slide a window over a channels-last image, which they see as rows of channels.

Going forward a loop gathers each window; going backward, the windows that each pixel lies in.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from refluid.kernels.compiler.decorators import Array, array, fresh, inner
from refluid.kernels.compiler.lanes import LANES, full, load, maximum, store
from refluid.kernels.compiler.threads import part_count, threaded
from refluid.ops.nn.windows import Window
from refluid.ops.support import Function

Axis: TypeAlias = tuple[int, int, int, int, int]  # Size, windows, their length, stride, padding.


def axes_of(x: Tensor, found: Sequence[Window], ceil: bool = False) -> tuple[Axis, Axis]:
    down, across = (
        (size, window.count(size, ceil), window.length, window.stride, window.before)
        for size, window in zip(x.shape[2:], found, strict=True)
    )
    return down, across


def is_pointwise(*axes: Axis) -> bool:
    return all(axis[0] == axis[1] and axis[2:] == (1, 1, 0) for axis in axes)


def pixels(image: Tensor) -> Array:
    return array(image.permute(0, 2, 3, 1)).reshape(-1, image.shape[1])


def blank(like: Tensor, channels: int, height: int, width: int) -> Tensor:
    return fresh(len(like), channels, height, width, dtype=like.dtype, channels_last=True)


def parts_for(image: Tensor) -> int:
    return part_count(16 * image.numel(), len(image) * image.shape[2])


@inner
def taps_of(window: int, axis: Axis) -> tuple[int, int, int]:
    """Where a window begins, and which of its places are inside the image."""
    size, _, length, stride, padding = axis
    start = window * stride - padding
    return start, max(-start, 0), min(length, size - start)


@inner
def holders_of(position: int, axis: Axis) -> tuple[int, int, int]:
    """The windows that hold a position, and its place in window 0, which moves back by the stride."""
    _, count, length, stride, padding = axis
    tap = position + padding
    return tap, max((tap - length) // stride + 1, 0), min(tap // stride + 1, count)


@threaded
def _weigh(
    part: int,
    parts: int,
    down: Axis,
    across: Axis,
    x: Array,
    w: Array,
    bias: Array,
    floor: float,
    y: Array,
) -> None:
    lines, channels = len(y) // across[1], x.shape[1]
    for line in range(lines * part // parts, lines * (part + 1) // parts):
        top, first, last = taps_of(line % down[1], down)
        top += line // down[1] * down[0]
        for column in range(across[1]):
            left, begin, end = taps_of(column, across)
            for c in range(0, channels, 2 * LANES):
                n, d, m = channels - c, c + LANES, channels - c - LANES
                low, high = load(bias, 0, c, n), load(bias, 0, d, m)
                for i in range(first, last):
                    for j in range(begin, end):
                        pixel, tap = (top + i) * across[0] + left + j, i * across[2] + j
                        low = low + load(x, pixel, c, n) * load(w, tap, c, n)
                        high = high + load(x, pixel, d, m) * load(w, tap, d, m)
                store(y, line * across[1] + column, c, n, maximum(low, floor))
                store(y, line * across[1] + column, d, m, maximum(high, floor))


@threaded
def _weigh_back(
    part: int,
    parts: int,
    down: Axis,
    across: Axis,
    x: Array,
    w: Array,
    dy: Array,
    dx: Array,
    dw: Array,
) -> None:
    """Each part adds to its own rows of `dw`."""
    lines, channels, own = len(x) // across[0], x.shape[1], part * len(w)
    for line in range(lines * part // parts, lines * (part + 1) // parts):
        high, first, last = holders_of(line % down[0], down)
        image = line // down[0] * down[1]
        for column in range(across[0]):
            wide, begin, end = holders_of(column, across)
            pixel = line * across[0] + column
            for c in range(0, channels, 2 * LANES):
                n, d, m = channels - c, c + LANES, channels - c - LANES
                one, two, low, top = load(x, pixel, c, n), load(x, pixel, d, m), full(0), full(0)
                for i in range(first, last):
                    for j in range(begin, end):
                        window = (image + i) * across[1] + j
                        tap = (high - i * down[3]) * across[2] + wide - j * across[3]
                        slope, other = load(dy, window, c, n), load(dy, window, d, m)
                        low, top = (
                            low + slope * load(w, tap, c, n),
                            top + other * load(w, tap, d, m),
                        )
                        store(dw, own + tap, c, n, load(dw, own + tap, c, n) + slope * one)
                        store(dw, own + tap, d, m, load(dw, own + tap, d, m) + other * two)
                store(dx, pixel, c, n, low)
                store(dx, pixel, d, m, top)


def weigh(
    x: Tensor, taps: Array, bias: Array, floor: float, down: Axis, across: Axis, y: Tensor
) -> None:
    _weigh(parts_for(x), down, across, pixels(x), taps, bias, floor, pixels(y))


class Depthwise(Function):
    """A convolution of each channel with its own filter."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, filter: Tensor, down: Axis, across: Axis) -> Tensor:
        y = blank(x, x.shape[1], down[1], across[1])
        ctx.axes, ctx.taps = (down, across), array(filter.flatten(1).T.float())
        weigh(x, ctx.taps, np.zeros_like(ctx.taps[:1]), -np.inf, down, across, y)
        ctx.save_for_backward(x, filter)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, filter), (dy,), (down, across) = ctx.saved_tensors, gradients, ctx.axes
        if torch.is_grad_enabled():
            return plain_gradients(dy, x, filter, down, across, len(filter))
        parts, dx = parts_for(x), blank(x, *x.shape[1:])
        sums = np.zeros((parts * len(ctx.taps), len(filter)), np.float32)
        _weigh_back(parts, down, across, pixels(x), ctx.taps, pixels(dy), pixels(dx), sums)
        d_taps = torch.from_numpy(sums).view(parts, *ctx.taps.shape).sum(0)
        return dx, d_taps.T.reshape(filter.shape).to(filter.dtype), None, None


def plain_gradients(
    dy: Tensor, x: Tensor, filter: Tensor, down: Axis, across: Axis, groups: int = 1
) -> tuple[Tensor | None, ...]:
    """A convolution's gradients in a form that can be differentiated again."""
    strides, paddings, wanted = (down[3], across[3]), (down[4], across[4]), (True, True, False)
    dx, d_filter, _ = torch.ops.aten.convolution_backward(
        dy, x, filter, None, strides, paddings, (1, 1), False, (0, 0), groups, wanted
    )
    return dx, d_filter, None, None


@threaded
def _unfold(part: int, parts: int, down: Axis, across: Axis, x: Array, windows: Array) -> None:
    lines, channels = len(windows) // across[1], x.shape[1]
    for line in range(lines * part // parts, lines * (part + 1) // parts):
        top, first, last = taps_of(line % down[1], down)
        top += line // down[1] * down[0]
        for column in range(across[1]):
            left, begin, end = taps_of(column, across)
            for i in range(down[2]):
                for j in range(across[2]):
                    inside = first <= i < last and begin <= j < end
                    pixel, tap = (top + i) * across[0] + left + j, (i * across[2] + j) * channels
                    for c in range(0, channels, LANES):
                        value = load(x, pixel, c, channels - c) if inside else full(0)
                        store(windows, line * across[1] + column, tap + c, channels - c, value)


@threaded
def _fold(part: int, parts: int, down: Axis, across: Axis, windows: Array, dx: Array) -> None:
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
                        tap = (high - i * down[3]) * across[2] + wide - j * across[3]
                        total = total + load(
                            windows, (image + i) * across[1] + j, tap * channels + c, n
                        )
                store(dx, line * across[0] + column, c, n, total)


def unfold(x: Tensor, down: Axis, across: Axis) -> Tensor:
    """Each window as a row, with the channels last."""
    windows = fresh(len(x) * down[1] * across[1], down[2] * across[2] * x.shape[1], dtype=x.dtype)
    _unfold(parts_for(x), down, across, pixels(x), array(windows))
    return windows


def fold(windows: Tensor, like: Tensor, down: Axis, across: Axis) -> Tensor:
    """The sum of each pixel's copies."""
    dx = blank(like, *like.shape[1:])
    _fold(parts_for(like), down, across, array(windows), pixels(dx))
    return dx
