"""Compiled loops that slide a window over a channels-last image, which they see as rows of channels.

Going forward a loop gathers each window; going backward, the windows that each pixel lies in.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from refluid.kernels.autograd import Function
from refluid.kernels.compiler.decorators import inner
from refluid.kernels.compiler.lanes import LANES, full, load, relu_if, store
from refluid.kernels.compiler.threads import part_count, share, threaded
from refluid.kernels.image.axes import Axis
from refluid.kernels.tensors import Array, array, fresh
from refluid.kernels.torch_internals import conv2d_backward


def pixels(image: Tensor) -> Array:
    return array(image.permute(0, 2, 3, 1)).reshape(-1, image.shape[1])


def blank(like: Tensor, channels: int, height: int, width: int) -> Tensor:
    return fresh(len(like), channels, height, width, dtype=like.dtype, channels_last=True)


def parts_for(image: Tensor) -> int:
    return part_count(16 * image.numel(), len(image) * image.shape[2])


@inner
def taps_of(window: int, axis: Axis) -> tuple[int, int, int]:
    """Where a window begins, and which of its taps are inside the image."""
    size, _, length, stride, padding = axis
    start = window * stride - padding
    return start, max(-start, 0), min(length, size - start)


@inner
def windows_over(position: int, axis: Axis) -> tuple[int, int, int]:
    """The windows that hold a position, after its tap in window 0, which moves back by the stride."""
    _, count, length, stride, padding = axis
    tap = position + padding
    return tap, max((tap - length) // stride + 1, 0), min(tap // stride + 1, count)


@threaded
def _depthwise(
    part: int,
    parts: int,
    down: Axis,
    across: Axis,
    x: Array,
    w: Array,
    bias: Array,
    relu: bool,
    y: Array,
) -> None:
    lines, channels = len(y) // across.windows, x.shape[1]
    for line in range(*share(lines, part, parts)):
        top, first, last = taps_of(line % down.windows, down)
        top += line // down.windows * down.size
        for column in range(across.windows):
            left, begin, end = taps_of(column, across)
            for c in range(0, channels, 2 * LANES):
                n, d, m = channels - c, c + LANES, channels - c - LANES
                low, high = load(bias, 0, c, n), load(bias, 0, d, m)
                for i in range(first, last):
                    for j in range(begin, end):
                        pixel, tap = (top + i) * across.size + left + j, i * across.length + j
                        low = low + load(x, pixel, c, n) * load(w, tap, c, n)
                        high = high + load(x, pixel, d, m) * load(w, tap, d, m)
                store(y, line * across.windows + column, c, n, relu_if(relu, low))
                store(y, line * across.windows + column, d, m, relu_if(relu, high))


@threaded
def _depthwise_backward(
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
    lines, channels, own = len(x) // across.size, x.shape[1], part * len(w)
    for line in range(*share(lines, part, parts)):
        tap_row, first, last = windows_over(line % down.size, down)
        image = line // down.size * down.windows
        for column in range(across.size):
            tap_column, begin, end = windows_over(column, across)
            pixel = line * across.size + column
            for c in range(0, channels, 2 * LANES):
                n, d, m = channels - c, c + LANES, channels - c - LANES
                x_low, x_high = load(x, pixel, c, n), load(x, pixel, d, m)
                dx_low, dx_high = full(0), full(0)
                for i in range(first, last):
                    for j in range(begin, end):
                        window = (image + i) * across.windows + j
                        tap = (
                            (tap_row - i * down.stride) * across.length
                            + tap_column
                            - j * across.stride
                        )
                        dy_low, dy_high = load(dy, window, c, n), load(dy, window, d, m)
                        dx_low = dx_low + dy_low * load(w, tap, c, n)
                        dx_high = dx_high + dy_high * load(w, tap, d, m)
                        store(dw, own + tap, c, n, load(dw, own + tap, c, n) + dy_low * x_low)
                        store(dw, own + tap, d, m, load(dw, own + tap, d, m) + dy_high * x_high)
                store(dx, pixel, c, n, dx_low)
                store(dx, pixel, d, m, dx_high)


def convolve_depthwise(
    x: Tensor, taps: Array, bias: Array, relu: bool, down: Axis, across: Axis, y: Tensor
) -> None:
    _depthwise(parts_for(x), down, across, pixels(x), taps, bias, relu, pixels(y))


class Depthwise(Function):
    """A convolution of each channel with its own filter."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, filter: Tensor, down: Axis, across: Axis) -> Tensor:
        y = blank(x, x.shape[1], down.windows, across.windows)
        ctx.axes, ctx.taps = (down, across), array(filter.flatten(1).T.float())
        convolve_depthwise(x, ctx.taps, np.zeros_like(ctx.taps[:1]), False, down, across, y)
        ctx.save_for_backward(x, filter)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, filter), (dy,), (down, across) = ctx.saved_tensors, gradients, ctx.axes
        if torch.is_grad_enabled():
            return plain_gradients(dy, x, filter, down, across, len(filter))
        parts, dx = parts_for(x), blank(x, *x.shape[1:])
        sums = np.zeros((parts * len(ctx.taps), len(filter)), np.float32)
        _depthwise_backward(parts, down, across, pixels(x), ctx.taps, pixels(dy), pixels(dx), sums)
        d_taps = torch.from_numpy(sums).view(parts, *ctx.taps.shape).sum(0)
        return dx, d_taps.T.reshape(filter.shape).to(filter.dtype), None, None


def plain_gradients(
    dy: Tensor, x: Tensor, filter: Tensor, down: Axis, across: Axis, groups: int = 1
) -> tuple[Tensor | None, ...]:
    """A convolution's gradients in a form that can be differentiated again."""
    strides, paddings = (down.stride, across.stride), (down.padding, across.padding)
    return *conv2d_backward(dy, x, filter, strides, paddings, groups), None, None


@threaded
def _unfold(part: int, parts: int, down: Axis, across: Axis, x: Array, windows: Array) -> None:
    lines, channels = len(windows) // across.windows, x.shape[1]
    for line in range(*share(lines, part, parts)):
        top, first, last = taps_of(line % down.windows, down)
        top += line // down.windows * down.size
        for column in range(across.windows):
            left, begin, end = taps_of(column, across)
            for i in range(down.length):
                for j in range(across.length):
                    inside = first <= i < last and begin <= j < end
                    pixel, tap = (
                        (top + i) * across.size + left + j,
                        (i * across.length + j) * channels,
                    )
                    for c in range(0, channels, LANES):
                        value = load(x, pixel, c, channels - c) if inside else full(0)
                        store(windows, line * across.windows + column, tap + c, channels - c, value)


@threaded
def _fold(part: int, parts: int, down: Axis, across: Axis, windows: Array, dx: Array) -> None:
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
                        tap = (
                            (tap_row - i * down.stride) * across.length
                            + tap_column
                            - j * across.stride
                        )
                        total = total + load(
                            windows, (image + i) * across.windows + j, tap * channels + c, n
                        )
                store(dx, line * across.size + column, c, n, total)


def unfold(x: Tensor, down: Axis, across: Axis) -> Tensor:
    """Each window as a row, with the channels last."""
    count, taps = len(x) * down.windows * across.windows, down.length * across.length
    windows = fresh(count, taps * x.shape[1], dtype=x.dtype)
    _unfold(parts_for(x), down, across, pixels(x), array(windows))
    return windows


def fold(windows: Tensor, like: Tensor, down: Axis, across: Axis) -> Tensor:
    """The sum of each pixel's copies."""
    dx = blank(like, *like.shape[1:])
    _fold(parts_for(like), down, across, array(windows), pixels(dx))
    return dx
