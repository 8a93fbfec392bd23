"""Compiled loops over the rows of sequences: pooling, and gathering each row's window."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from refluid.kernels.autograd import Function, needs_gradient
from refluid.kernels.compiler.lanes import LANES, full, if_greater, load, maximum, store
from refluid.kernels.compiler.threads import part_count, threaded
from refluid.kernels.tensors import (
    Array,
    array,
    host_offsets,
)
from refluid.values import LoD


def _loop(lod: LoD, largest: Tensor) -> tuple[int, Array]:
    return part_count(largest.nbytes, lod.num_sequences), host_offsets(lod)


@threaded
def _sums(part: int, parts: int, offsets: Array, power: float, x: Array, out: Array) -> None:
    width = x.shape[1]
    for sequence in range(part, len(offsets) - 1, parts):
        start, stop = offsets[sequence], offsets[sequence + 1]
        for row in range(start, stop):
            for j in range(0, width, LANES):
                total = load(out, sequence, j, width - j) + load(x, row, j, width - j)
                store(out, sequence, j, width - j, total)
        scale = max(stop - start, 1) ** -power
        for j in range(0, width, LANES):
            store(out, sequence, j, width - j, load(out, sequence, j, width - j) * scale)


@threaded
def _maxima(part: int, parts: int, offsets: Array, x: Array, out: Array, argmax: Array) -> None:
    width = x.shape[1]
    for sequence in range(part, len(offsets) - 1, parts):
        start = offsets[sequence]
        for row in range(start, offsets[sequence + 1]):
            position = full(row - start)
            for j in range(0, width, LANES):
                n, value = width - j, load(x, row, j, width - j)
                if row > start:
                    peak, best = load(out, sequence, j, n), load(argmax, sequence, j, n)
                    store(argmax, sequence, j, n, if_greater(value, peak, position, best))
                    value = maximum(value, peak)
                store(out, sequence, j, n, value)


@threaded
def _move_windows(
    part: int, parts: int, offsets: Array, shift: int, x: Array, windows: Array, backward: bool
) -> None:
    """Copy each row's neighbours into its window, or going backward, sum each row's copies."""
    width = x.shape[1]
    length, sign = windows.shape[1] // width, -1 if backward else 1
    for sequence in range(part, len(offsets) - 1, parts):
        start, stop = offsets[sequence], offsets[sequence + 1]
        for row in range(start, stop):
            for j in range(0, width, LANES):
                n, total = width - j, full(0)
                for k in range(length):
                    other = row + sign * (shift + k)
                    inside = start <= other < stop
                    if not backward:
                        value = load(x, other, j, n) if inside else full(0)
                        store(windows, row, k * width + j, n, value)
                    elif inside:
                        total = total + load(windows, other, k * width + j, n)
                if backward:
                    store(x, row, j, n, total)


def _pool(x: Tensor, lod: LoD, power: float | None) -> tuple[Tensor, Tensor | None]:
    out = x.new_zeros(lod.num_sequences, x.shape[1])
    if power is not None:
        _sums(*_loop(lod, x), power, array(x), array(out))
        return out, None
    argmax = torch.zeros_like(out)
    _maxima(*_loop(lod, x), array(x), array(out), array(argmax))
    return out, argmax


class _Pool(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, lod: LoD, power: float | None) -> Tensor:
        out, ctx.argmax = _pool(x, lod, power)
        ctx.lod, ctx.power = lod, power
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        lod, device = ctx.lod, gradient.device
        lengths = lod.lengths_on(device)[:, None]
        if ctx.argmax is None:
            shares = gradient / lengths**ctx.power
            return shares.index_select(0, lod.segment_ids(device)), None, None
        rows = (lod.offsets_on(device)[:-1, None] + ctx.argmax.long()).clamp_(max=lod.num_rows - 1)
        blank = gradient.new_zeros(lod.num_rows, gradient.shape[1])
        return blank.scatter_add_(0, rows, gradient * (lengths > 0)), None, None


def pool(x: Tensor, lod: LoD, power: float | None) -> Tensor:
    """Each sequence's sum over its length to this power, or without one, its maximum."""
    out: Tensor = _Pool.apply(x, lod, power) if needs_gradient(x) else _pool(x, lod, power)[0]
    return out


def _gather(x: Tensor, lod: LoD, shift: int, length: int) -> Tensor:
    out = x.new_empty(len(x), length * x.shape[1])
    _move_windows(*_loop(lod, out), shift, array(x), array(out), False)
    return out


class _Windows(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, lod: LoD, shift: int, length: int) -> Tensor:
        ctx.lod, ctx.shift, ctx.shape = lod, shift, x.shape
        return _gather(x, lod, shift, length)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        out = gradient.new_empty(ctx.shape)
        _move_windows(*_loop(ctx.lod, gradient), ctx.shift, array(out), array(gradient), True)
        return out, None, None, None


def windows(x: Tensor, lod: LoD, shift: int, length: int) -> Tensor:
    """For each row, `length` rows from `shift` rows away on, side by side; zeros outside."""
    out: Tensor = (_Windows.apply if needs_gradient(x) else _gather)(x, lod, shift, length)
    return out
