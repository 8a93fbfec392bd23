"""The product of two tensors on all threads, and its derivative."""

import functools
from typing import Any

import torch
from torch import Tensor

from refluid.kernels.compiler.decorators import Array, array, compiled, fresh, needs_gradient, place
from refluid.kernels.compiler.lanes import LANES
from refluid.kernels.compiler.threads import part_count, threaded
from refluid.kernels.gemm.blocks import NO_FLOOR, ROOM, multiply_blocks, scratch
from refluid.ops.support import Function

# What it costs to bring a value of a or b to a thread, and to add up one of a partial result,
# in multiplications.
_FETCH, _JOIN = 10, 60
_WORTH_SIFTING = 1 << 27


@threaded
def _multiply(
    part: int, parts: int, down: int, across: int, out: int, out_row: int,
    a: int, a_row: int, a_column: int, b: int, b_row: int, b_column: int,
    rows: int, columns: int, depth: int, seed: int, seed_row: int, floor: float, room: int,
) -> None:  # fmt: skip
    """The parts are a grid, `down` by `across`. If there are more, each layer has its own result."""
    layers, layer = parts // (down * across), part // (down * across)
    i, j, vectors = part // across % down, part % across, -(-columns // (2 * LANES))
    top, bottom = rows * i // down, rows * (i + 1) // down
    left = vectors * j // across * 2 * LANES
    right = min(vectors * (j + 1) // across * 2 * LANES, columns)
    near, far = depth * layer // layers, depth * (layer + 1) // layers
    if top < bottom and left < right:
        multiply_blocks(
            out + (layer * rows + top) * out_row + left, out_row,
            a + top * a_row + near * a_column, a_row, a_column,
            b + near * b_row + left * b_column, b_row, b_column,
            bottom - top, right - left, far - near,
            seed + top * seed_row + left if seed else 0, seed_row, floor, room + part * ROOM,
        )  # fmt: skip


@functools.lru_cache(maxsize=4096)
def _grid(rows: int, columns: int, depth: int, parts: int, may_layer: bool) -> tuple[int, int, int]:
    """The division of rows, columns and depth that leaves the busiest thread least to do."""

    def cost(grid: tuple[int, int, int]) -> float:
        down, across, layers = grid
        height, length = -(-rows // down), depth / layers
        width = -(-columns // (2 * LANES * across)) * 2 * LANES
        fetching = _FETCH * length * (height + 2 * width)
        return height * width * (length + _JOIN * (layers > 1)) + fetching

    factors = [n for n in range(1, parts + 1) if parts % n == 0]
    grids = [
        (down, parts // (down * layers), layers)
        for layers in factors
        for down in reversed(factors)
        if parts % (down * layers) == 0 and (layers == 1 or (may_layer and layers <= depth))
    ]
    return min(grids, key=cost)


def _strided(x: Tensor) -> tuple[Tensor, int, int]:
    """The matrix with a stride of 1 along one of its axes, and its two strides."""
    row, column = x.stride()
    return (x, row, column) if column == 1 or row == 1 else (x.contiguous(), x.shape[1], 1)


def multiply(
    a: Tensor, b: Tensor, seed: Tensor | None = None, out: Tensor | None = None, relu: bool = False
) -> Tensor:
    """a @ b + seed, which is a row or a matrix, and may be `out` itself. Autograd sees nothing.

    The caller has checked the shapes, and that the rows of `seed` and `out` are contiguous.
    """
    (rows, depth), columns = a.shape, b.shape[1]
    if not depth:
        result = a.new_zeros(rows, columns) + (0 if seed is None else seed)
        return result if out is None else out.copy_(result)
    parts = part_count(rows * columns * depth >> 1, rows + columns)
    down, across, layers = _grid(rows, columns, depth, parts, seed is None and not relu)
    result = fresh(layers * rows, columns) if out is None or layers > 1 else out
    (a, a_row, a_column), (b, b_row, b_column) = _strided(a), _strided(b)
    _multiply(
        parts, down, across, place(result), result.stride(0),
        place(a), a_row, a_column, place(b), b_row, b_column, rows, columns, depth,
        0 if seed is None else place(seed), 0 if seed is None or seed.ndim == 1 else seed.stride(0),
        0.0 if relu else NO_FLOOR, scratch(parts * ROOM),
    )  # fmt: skip
    return result if layers == 1 else torch.sum(result.view(layers, rows, columns), 0, out=out)


def multiply_like(model: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """a @ b, by rows or by columns in memory as `model` is."""
    return multiply(b.T, a.T).T if model.stride(0) == 1 < model.stride(1) else multiply(a, b)


@compiled
def _find_live_rows(x: Array, found: Array) -> int:
    count = 0
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            if x[row, column] != 0:
                found[count] = row
                count += 1
                break
    return count


def _live_rows(gradient: Tensor) -> Tensor | None:
    """The rows that are not all zero, if enough are. A padded position's gradient is exactly zero."""
    if not gradient.is_contiguous():
        return None
    found = torch.empty(len(gradient), dtype=torch.int64, device="cpu")
    count = _find_live_rows(array(gradient), found.numpy())
    return found[:count] if 0 < count < 0.9 * len(found) else None


class _Product(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
        y = multiply(x, weight, bias, None, relu)
        ctx.save_for_backward(x, weight, y if relu else None)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, y), (dy,), wanted = ctx.saved_tensors, gradients, ctx.needs_input_grad
        if y is not None:
            dy = torch.ops.aten.threshold_backward(dy, y, 0)
        if torch.is_grad_enabled():  # The gradient will be differentiated in its turn.
            return dy @ weight.T, x.T @ dy, dy.sum(0) if wanted[2] else None, None
        rows = len(dy)
        live = _live_rows(dy) if rows * weight.numel() >= _WORTH_SIFTING else None
        if live is not None:
            dy, x = dy.index_select(0, live), x.index_select(0, live) if wanted[1] else x
        d_weight = multiply_like(weight, x.T, dy) if wanted[1] else None
        dx = multiply(dy, weight.T) if wanted[0] else None
        if live is not None and dx is not None:
            dx = dx.new_zeros(rows, len(weight)).index_copy_(0, live, dx)
        return dx, d_weight, dy.sum(0) if wanted[2] else None, None


def product(x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool = False) -> Tensor:
    """x @ weight + bias, with a derivative."""
    bias = None if bias is None else bias.contiguous()
    if needs_gradient(x, weight, bias):
        y: Tensor = _Product.apply(x, weight, bias, relu)
        return y
    return multiply(x, weight, bias, None, relu)
