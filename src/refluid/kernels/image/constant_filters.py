"""Convolutions with constant filters: all that does not depend on the pixels is done beforehand."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from refluid.kernels.compiler.decorators import Array, array, place
from refluid.kernels.compiler.lanes import LANES, if_greater, read, write
from refluid.kernels.compiler.threads import part_count, threaded
from refluid.kernels.gemm.blocks import NO_FLOOR
from refluid.kernels.gemm.packed import division, multiply_packed, packed
from refluid.kernels.image import sliding as _sliding
from refluid.kernels.image import winograd as _winograd
from refluid.ops.constants import prepared
from refluid.ops.nn.windows import Window

# Takes a channels-last image, and the place of the shortcut or 0.
Convolve: TypeAlias = Callable[[Tensor, int], Tensor]


@threaded
def _finish(
    part: int, parts: int, pixels: int, channels: int, bias: int, floor: float, z: int, y: int
) -> None:
    for start in range(
        pixels * part // parts * channels, pixels * (part + 1) // parts * channels, channels
    ):
        for c in range(0, channels, LANES):
            n = channels - c
            value = read(y + start + c, n)
            if bias:
                value = value + read(bias + c, n)
            if z:
                value = value + read(z + start + c, n)
            write(y + start + c, n, if_greater(floor, value, floor, value))


def _panels(filter: Tensor) -> Tensor:
    return packed(filter.permute(2, 3, 1, 0).flatten(0, 2))


def _taps(filter: Tensor) -> Array:
    return array(filter.flatten(1).T)


def prepare(
    method: str, x: Tensor, filter: Tensor, bias: Tensor, found: Sequence[Window], relu: bool
) -> Convolve:
    """For images of the shape of `x`. The filter's forms, and so the result, live as long as it does."""
    (down, across), outputs = _sliding.axes_of(x, found), len(filter)
    pixels, floor = len(x) * down[1] * across[1], 0.0 if relu else NO_FLOOR
    height, width = down[1], across[1]
    blank = functools.partial(
        torch.empty_strided,
        (len(x), outputs, height, width),
        (height * width * outputs, 1, width * outputs, outputs),
        dtype=torch.float32,
    )
    parts, offsets = part_count(8 * pixels * outputs, pixels), bias.contiguous()

    if method == "depthwise":
        taps, start = prepared(filter, _taps), array(offsets[None])

        def convolve(x: Tensor, z: int) -> Tensor:
            y = blank()
            _sliding.weigh(x, taps, start, NO_FLOOR if z else floor, down, across, y)
            if z:
                _finish(parts, pixels, outputs, 0, floor, z, place(y))
            return y

    elif method == "winograd":
        spread = prepared(filter, _winograd.transformed)

        def convolve(x: Tensor, z: int) -> Tensor:
            y = _winograd.convolve(x, spread, outputs)
            _finish(parts, pixels, outputs, place(offsets), floor, z, place(y))
            return y

    else:
        panels, is_pointwise = prepared(filter, _panels), _sliding.is_pointwise(down, across)
        sizes = division(pixels, outputs, panels.shape[1])

        def convolve(x: Tensor, z: int) -> Tensor:
            y, rows = blank(), x if is_pointwise else _sliding.unfold(x, down, across)
            multiply_packed(*sizes, place(panels), place(offsets), floor, place(rows), z, place(y))
            return y

    return convolve
