"""A convolution as one matrix product: the windows, as rows, times the filters."""

from typing import Any

import torch
from torch import Tensor

from refluid.kernels.autograd import Function
from refluid.kernels.gemm.product import multiply
from refluid.kernels.image.axes import Axis, is_pointwise
from refluid.kernels.image.sliding import fold, plain_gradients, unfold


def _rows(image: Tensor) -> Tensor:
    """A row of channels for each pixel; of a filter, one row for each output."""
    return image.permute(0, 2, 3, 1).reshape(-1, image.shape[1])


def _image(rows: Tensor, count: int, height: int, width: int) -> Tensor:
    """A tensor of its own, not a view, which autograd would forbid its users to change."""
    channels = rows.numel() // (count * height * width)
    strides = height * width * channels, 1, width * channels, channels
    return rows.new_empty(0).set_(
        rows.untyped_storage(), 0, (count, channels, height, width), strides
    )


def _windows(x: Tensor, down: Axis, across: Axis) -> Tensor:
    return _rows(x) if is_pointwise(down, across) else unfold(x, down, across)


class Unfolded(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, filter: Tensor, down: Axis, across: Axis) -> Tensor:
        ctx.axes = down, across
        ctx.save_for_backward(x, filter)
        y = multiply(_windows(x, down, across), _rows(filter).reshape(len(filter), -1).T)
        return _image(y, len(x), down.windows, across.windows)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, filter), (dy,), axes = ctx.saved_tensors, gradients, ctx.axes
        if torch.is_grad_enabled():
            return plain_gradients(dy, x, filter, *axes)
        dy, dx, d_filter = _rows(dy), None, None
        if ctx.needs_input_grad[1]:
            d_filter = _image(multiply(dy.T, _windows(x, *axes)), len(filter), *filter.shape[2:])
        if ctx.needs_input_grad[0]:  # Last, so that it is still in the cache for the next kernel.
            dx = multiply(dy, _rows(filter).reshape(len(filter), -1))
            dx = _image(dx, len(x), *x.shape[2:]) if is_pointwise(*axes) else fold(dx, x, *axes)
        return dx, d_filter, None, None
