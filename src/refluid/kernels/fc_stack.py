"""Small dense layers in a row, in one call of compiled code going forward and two going back.

Each thread takes its own rows of the batch through all the layers, so none waits for another.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from refluid.kernels.compiler.decorators import Array, inner, place
from refluid.kernels.compiler.lanes import LANES, if_greater, read, sigmoid, tanh, write
from refluid.kernels.compiler.threads import part_count, threaded
from refluid.kernels.gemm.blocks import NO_FLOOR, ROOM, multiply_blocks, scratch
from refluid.ops.support import Function

_ACTIVATIONS = "", "relu", "sigmoid", "tanh"
_NONE, _RELU, _SIGMOID, _TANH = range(4)
_SLOPES: dict[int, Callable[[Tensor, Tensor], Tensor]] = {
    _RELU: lambda dy, y: torch.ops.aten.threshold_backward(dy, y, 0),
    _SIGMOID: torch.ops.aten.sigmoid_backward,
    _TANH: torch.ops.aten.tanh_backward,
}

# The result; a and b, each with its two strides; rows, columns and depth; a bias or 0; an
# activation; and 0 to apply that, or else its earlier result, to multiply by its slope there.
Product: TypeAlias = tuple[int, ...]


@inner
def _activate(out: int, count: int, activation: int, y: int) -> None:
    for at in range(0, count, LANES):
        value = read(out + at, count - at)
        result = read(y + at, count - at) if y else value
        if activation == _RELU:
            value = if_greater(result, 0, value, 0) if y else if_greater(0, value, 0, value)
        elif activation == _SIGMOID:
            value = value * result * (1 - result) if y else sigmoid(value)
        else:
            value = value * (1 - result * result) if y else tanh(value)
        write(out + at, count - at, value)


@threaded
def _multiply_in_turn(part: int, parts: int, products: Array, room: int) -> None:
    for i in range(len(products)):
        out, a, a_row, a_column, b, b_row, b_column = products[i, :7]
        rows, columns, depth, bias, activation, y = products[i, 7:]
        top, bottom = rows * part // parts, rows * (part + 1) // parts
        if top < bottom:
            first = top * columns
            multiply_blocks(
                out + first, columns, a + top * a_row, a_row, a_column, b, b_row, b_column,
                bottom - top, columns, depth, bias, np.intp(0), NO_FLOOR, room + part * ROOM,
            )  # fmt: skip
            if activation:
                _activate(out + first, (bottom - top) * columns, activation, y + first if y else 0)


def _run(parts: int, products: Sequence[Product]) -> None:
    if products:
        _multiply_in_turn(parts, np.array(products, np.int64), scratch(parts * ROOM))


@functools.lru_cache(maxsize=4)
def _ones(count: int) -> Tensor:
    return torch.ones(count, dtype=torch.float32, device="cpu")


class Stack(Function):
    """Takes the layers' weights and then their biases. All are contiguous, and fit each other."""

    @staticmethod
    def forward(
        ctx: Any, activations: Sequence[str], work: int, x: Tensor, *given: Tensor
    ) -> Tensor:
        ctx.activations = [_ACTIVATIONS.index(name) for name in activations]
        weights, biases = given[: len(activations)], given[len(activations) :]
        rows, values, products = x.shape[0], [x], []
        for weight, bias, activation in zip(weights, biases, ctx.activations, strict=True):
            depth, columns = weight.shape
            a, b = (place(values[-1]), depth, 1), (place(weight), columns, 1)
            values.append(y := x.new_empty((rows, columns)))
            products.append((place(y), *a, *b, rows, columns, depth, place(bias), activation, 0))
        ctx.parts = part_count(work, rows)
        _run(ctx.parts, products)
        ctx.save_for_backward(*weights, *values)
        return values[-1]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> Any:
        activations, saved, wanted = ctx.activations, ctx.saved_tensors, ctx.needs_input_grad[2:]
        count, rows = len(activations), dy.shape[0]
        weights, values, ones = saved[:count], saved[count:], _ones(rows)
        if activations[-1]:
            dy = _SLOPES[activations[-1]](dy, values[-1])
        slopes, gradients = [dy.contiguous()], list[Tensor | None]([None] * len(wanted))
        by_rows, across_rows = list[Product](), list[Product]()
        for layer in reversed(range(count)):
            (width, outputs), x = weights[layer].shape, place(values[layer])
            slope, at = (place(slopes[-1]), outputs, 1), (1 + layer, 1 + count + layer)
            if wanted[at[0]]:
                gradients[at[0]] = out = torch.empty_like(weights[layer])
                across_rows.append((place(out), x, 1, width, *slope, width, outputs, rows, 0, 0, 0))
            if wanted[at[1]]:
                gradients[at[1]] = out = dy.new_empty((outputs,))
                a = place(ones), rows, 1
                across_rows.append((place(out), *a, *slope, 1, outputs, rows, 0, 0, 0))
            if layer or wanted[0]:
                slopes.append(out := torch.empty_like(values[layer]))
                b, before = (
                    (place(weights[layer]), 1, outputs),
                    activations[layer - 1] * (layer > 0),
                )
                by_rows.append((place(out), *slope, *b, rows, width, outputs, 0, before, x))
        _run(ctx.parts, by_rows)
        _run(ctx.parts, across_rows)
        return None, None, slopes[-1] if wanted[0] else None, *gradients[1:]
