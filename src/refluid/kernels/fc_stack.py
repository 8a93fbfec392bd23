"""Small dense layers in a row, in one call of compiled code going forward and two going back.

Each thread takes its own rows of the batch through all the layers, so none waits for another.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from refluid.kernels.autograd import Function
from refluid.kernels.compiler.decorators import inner
from refluid.kernels.compiler.lanes import LANES, if_greater, read, relu, sigmoid, tanh, write
from refluid.kernels.compiler.threads import part_count, share, threaded
from refluid.kernels.gemm.blocks import WORKSPACE, multiply_blocks, workspace
from refluid.kernels.gemm.tiles import Sizes, corner, transposed
from refluid.kernels.tensors import Array, Matrix, matrix, pointer
from refluid.kernels.torch_internals import relu_backward, sigmoid_backward, tanh_backward

_ACTIVATIONS = "", "relu", "sigmoid", "tanh"
_NONE, _RELU, _SIGMOID, _TANH = range(4)
_BACKWARD = {_RELU: relu_backward, _SIGMOID: sigmoid_backward, _TANH: tanh_backward}


class Product(NamedTuple):
    """out = activation(a @ b + bias), or with `result`, a @ b times the activation's slope there."""

    out: int
    a: Matrix
    b: Matrix
    sizes: Sizes
    bias: int = 0
    activation: int = _NONE
    result: int = 0


@inner
def _activate(out: int, count: int, activation: int, y: int) -> None:
    for at in range(0, count, LANES):
        value = read(out + at, count - at)
        result = read(y + at, count - at) if y else value
        if activation == _RELU:
            value = if_greater(result, 0, value, 0) if y else relu(value)
        elif activation == _SIGMOID:
            value = value * result * (1 - result) if y else sigmoid(value)
        else:
            value = value * (1 - result * result) if y else tanh(value)
        write(out + at, count - at, value)


@threaded
def _multiply_in_turn(part: int, parts: int, products: Array, space: int) -> None:
    """Each row of `products` is a Product, flattened."""
    for i in range(len(products)):
        p = products[i]
        a, b = Matrix(p[1], p[2], p[3]), Matrix(p[4], p[5], p[6])
        rows, columns, depth, bias, activation, y = p[7], p[8], p[9], p[10], p[11], p[12]
        top, bottom = share(rows, part, parts)
        if top < bottom:
            out, sizes = (
                corner(Matrix(p[0], columns, 1), top, 0),
                Sizes(bottom - top, columns, depth),
            )
            own = space + part * WORKSPACE
            multiply_blocks(out, corner(a, top, 0), b, sizes, Matrix(bias, 0, 1), False, own)
            if activation:
                result = y + top * columns if y else 0
                _activate(out.start, sizes.rows * columns, activation, result)


def _run(parts: int, products: Sequence[Product]) -> None:
    if products:
        table = np.array([(p.out, *p.a, *p.b, *p.sizes, *p[4:]) for p in products], np.int64)
        _multiply_in_turn(parts, table, workspace(parts * WORKSPACE))


@functools.lru_cache(maxsize=4)
def _ones(count: int) -> Tensor:
    return torch.ones(1, count, dtype=torch.float32, device="cpu")


class Stack(Function):
    """Takes the layers' weights and then their biases. All are contiguous."""

    @staticmethod
    def forward(ctx: Any, activations: Sequence[str], x: Tensor, *given: Tensor) -> Tensor:
        ctx.activations = [_ACTIVATIONS.index(name) for name in activations]
        weights, biases = given[: len(activations)], given[len(activations) :]
        rows, values, products = x.shape[0], [x], []
        for weight, bias, activation in zip(weights, biases, ctx.activations, strict=True):
            depth, columns = weight.shape
            a, b = matrix(values[-1], rows, depth), matrix(weight, depth, columns)
            values.append(x.new_empty((rows, columns)))
            out, sizes = pointer(values[-1], rows, columns), Sizes(rows, columns, depth)
            products.append(Product(out, a, b, sizes, pointer(bias, columns), activation))
        ctx.parts = part_count(rows * sum(map(Tensor.numel, weights)), rows)
        _run(ctx.parts, products)
        ctx.save_for_backward(*weights, *values)
        return values[-1]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> Any:
        activations, saved, wanted = ctx.activations, ctx.saved_tensors, ctx.needs_input_grad[1:]
        count, rows = len(activations), dy.shape[0]
        weights, values, ones = saved[:count], saved[count:], _ones(rows)
        if activations[-1]:
            dy = _BACKWARD[activations[-1]](dy, values[-1])
        d_sums = [dy.contiguous()]  # Of each layer before its activation, from the last one back.
        gradients: list[Tensor | None] = [None] * len(wanted)
        to_inputs: list[Product] = []
        to_parameters: list[Product] = []
        for layer in reversed(range(count)):
            width, outputs = weights[layer].shape
            x, d_sum = matrix(values[layer], rows, width), matrix(d_sums[-1], rows, outputs)
            of_weight, of_bias = 1 + layer, 1 + count + layer
            if wanted[of_weight]:
                gradients[of_weight] = d_weight = dy.new_empty((width, outputs))
                out, sizes = pointer(d_weight, width, outputs), Sizes(width, outputs, rows)
                to_parameters.append(Product(out, transposed(x), d_sum, sizes))
            if wanted[of_bias]:
                gradients[of_bias] = d_bias = dy.new_empty((outputs,))
                out, sizes = pointer(d_bias, outputs), Sizes(1, outputs, rows)
                to_parameters.append(Product(out, matrix(ones, 1, rows), d_sum, sizes))
            if layer or wanted[0]:
                d_sums.append(dy.new_empty((rows, width)))
                out, sizes = pointer(d_sums[-1], rows, width), Sizes(rows, width, outputs)
                weight = transposed(matrix(weights[layer], width, outputs))
                before = activations[layer - 1] if layer else _NONE
                to_inputs.append(Product(out, d_sum, weight, sizes, 0, before, x.start))
        _run(ctx.parts, to_inputs)
        _run(ctx.parts, to_parameters)
        return None, d_sums[-1] if wanted[0] else None, *gradients[1:]
