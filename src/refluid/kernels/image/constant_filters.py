"""Convolutions with constant filters: all that does not depend on the pixels is done beforehand."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from refluid.kernels.compiler.lanes import LANES, read, relu_if, write
from refluid.kernels.compiler.threads import part_count, share, threaded
from refluid.kernels.constants import prepared
from refluid.kernels.gates import Method
from refluid.kernels.gemm.packed import multiplier, packed
from refluid.kernels.gemm.tiles import Sizes
from refluid.kernels.image import sliding, winograd
from refluid.kernels.image.axes import Axis, is_pointwise
from refluid.kernels.tensors import Array, array, image_pointer, pointer

# Takes an image and a shortcut to add, both with their channels last in memory.
Convolve: TypeAlias = Callable[[Tensor, Tensor | None], Tensor]


@threaded
def _finish(
    part: int, parts: int, pixels: int, channels: int, bias: int, relu: bool, z: int, y: int
) -> None:
    """Add a bias and the shortcut `z` to `y`, where they are given."""
    for pixel in range(*share(pixels, part, parts)):
        start = pixel * channels
        for c in range(0, channels, LANES):
            n = channels - c
            value = read(y + start + c, n)
            if bias:
                value = value + read(bias + c, n)
            if z:
                value = value + read(z + start + c, n)
            write(y + start + c, n, relu_if(relu, value))


def _panels(filter: Tensor) -> Tensor:
    return packed(filter.permute(2, 3, 1, 0).flatten(0, 2))


def _taps(filter: Tensor) -> Array:
    return array(filter.flatten(1).T)


def prepare(
    method: Method, x: Tensor, filter: Tensor, bias: Tensor, down: Axis, across: Axis, relu: bool
) -> Convolve:
    """For images of the shape of `x`. The filter's forms, and so the result, live as long as it does."""
    given, outputs, height, width = x.shape, len(filter), down.windows, across.windows
    shape, pixels = (len(x), outputs, height, width), len(x) * height * width
    strides = height * width * outputs, 1, width * outputs, outputs
    blank = functools.partial(torch.empty_strided, shape, strides, dtype=torch.float32)
    parts, bias = part_count(8 * pixels * outputs, pixels), bias.contiguous()

    def finish(y: Tensor, offsets: Tensor | None, z: Tensor | None) -> Tensor:
        images = image_pointer(z, *shape), image_pointer(y, *shape)
        _finish(parts, pixels, outputs, pointer(offsets, outputs), relu, *images)
        return y

    if method == "depthwise":
        taps, start = prepared(filter, _taps), array(bias[None])

        def convolve(x: Tensor, z: Tensor | None) -> Tensor:
            y = blank()
            sliding.convolve_depthwise(x, taps, start, relu and z is None, down, across, y)
            return y if z is None else finish(y, None, z)

    elif method == "winograd":
        transformed = prepared(filter, winograd.transformed)

        def convolve(x: Tensor, z: Tensor | None) -> Tensor:
            return finish(winograd.convolve(x, transformed, outputs), bias, z)

    else:
        panels, needs_no_copy = prepared(filter, _panels), is_pointwise(down, across)
        depth = panels.shape[1]
        multiply = multiplier(Sizes(pixels, outputs, depth), panels, bias, relu)

        def convolve(x: Tensor, z: Tensor | None) -> Tensor:
            y, windows = blank(), x if needs_no_copy else sliding.unfold(x, down, across)
            rows = image_pointer(x, *given) if needs_no_copy else pointer(windows, pixels, depth)
            multiply(rows, image_pointer(z, *shape), image_pointer(y, *shape))
            return y

    return convolve
