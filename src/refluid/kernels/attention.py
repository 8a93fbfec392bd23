"""Compiled attention: each thread takes whole heads, whose scores stay in its cache."""

from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

from refluid.kernels.compiler.decorators import inner, needs_gradient, place
from refluid.kernels.compiler.lanes import LANES, exp, full, maximum, peak, read, total, write
from refluid.kernels.compiler.threads import part_count, threaded
from refluid.kernels.gemm.blocks import NO_FLOOR, ROOM, multiply_blocks, scratch
from refluid.ops.support import Function

Heads: TypeAlias = tuple[int, int, int, int]  # A place, and its strides by sample, head and row.
Sizes: TypeAlias = tuple[int, int, int, int, int, int]  # Samples, heads, queries, keys, two widths.


@inner
def _head(heads: Heads, index: int, count: int) -> tuple[int, int, int]:
    """One head's matrix: its place and two strides."""
    return heads[0] + index // count * heads[1] + index % count * heads[2], heads[3], np.intp(1)  # type: ignore[return-value]


@inner
def _flipped(matrix: tuple[int, int, int]) -> tuple[int, int, int]:
    return matrix[0], matrix[2], matrix[1]


@inner
def _multiply(out: Any, a: Any, b: Any, rows: int, columns: int, depth: int, room: int) -> None:
    none = np.intp(0)
    multiply_blocks(out[0], out[1], *a, *b, rows, columns, depth, none, none, NO_FLOOR, room)


@inner
def _softmax(row: int, keys: int, scale: float, bias: int) -> None:
    """`scale` is positive. The row has room for whole vectors, and zeros are left there."""
    best, sums = full(-np.inf), full(0)
    write(row + keys, -keys % LANES, best)
    for j in range(0, keys, LANES):
        score = read(row + j, LANES) * scale + read(bias + j, keys - j if bias else 0)
        write(row + j, LANES, score)
        best = maximum(best, score)
    top = peak(best)
    for j in range(0, keys, LANES):
        weight = exp(read(row + j, LANES) - top)
        write(row + j, LANES, weight)
        sums = sums + weight
    share = 1 / total(sums)
    for j in range(0, keys, LANES):
        write(row + j, LANES, read(row + j, LANES) * share)


@threaded
def _forward(
    part: int, parts: int, sizes: Sizes, scale: float, q: Heads, k: Heads, v: Heads, bias: Heads,
    weights: Heads, y: Heads, room: int,
) -> None:  # fmt: skip
    samples, count, queries, keys, width, wide = sizes
    room += part * ROOM
    for index in range(samples * count * part // parts, samples * count * (part + 1) // parts):
        scores, offsets = _head(weights, index, count), _head(bias, index, count)
        _multiply(
            scores,
            _head(q, index, count),
            _flipped(_head(k, index, count)),
            queries,
            keys,
            width,
            room,
        )
        for i in range(queries):
            _softmax(scores[0] + i * scores[1], keys, scale, offsets[0] + i * offsets[1])
        _multiply(_head(y, index, count), scores, _head(v, index, count), queries, wide, keys, room)


@threaded
def _backward(
    part: int, parts: int, sizes: Sizes, scale: float, q: Heads, k: Heads, v: Heads,
    weights: Heads, dy: Heads, dq: Heads, dk: Heads, dv: Heads, room: int,
) -> None:  # fmt: skip
    samples, count, queries, keys, width, wide = sizes
    room += part * (ROOM + queries * weights[3])
    slopes = room + ROOM, weights[3], np.intp(1)
    for index in range(samples * count * part // parts, samples * count * (part + 1) // parts):
        shares, given = _head(weights, index, count), _head(dy, index, count)
        _multiply(_head(dv, index, count), _flipped(shares), given, keys, wide, queries, room)
        _multiply(slopes, given, _flipped(_head(v, index, count)), queries, keys, wide, room)
        for i in range(queries):
            row, share, sums = slopes[0] + i * slopes[1], shares[0] + i * shares[1], full(0)
            for j in range(0, keys, LANES):
                sums = sums + read(row + j, keys - j) * read(share + j, LANES)
            mean = total(sums)
            for j in range(0, keys, LANES):
                write(
                    row + j,
                    LANES,
                    (read(row + j, keys - j) - mean) * read(share + j, LANES) * scale,
                )
        _multiply(
            _head(dq, index, count), slopes, _head(k, index, count), queries, width, keys, room
        )
        _multiply(
            _head(dk, index, count),
            _flipped(slopes),
            _head(q, index, count),
            keys,
            width,
            queries,
            room,
        )


def _heads(x: Tensor | None) -> Heads:
    return (0, 0, 0, 0) if x is None else (place(x), x.stride(0), x.stride(1), x.stride(2))


def _by_rows(x: Tensor) -> Tensor:
    return x if x.stride(3) == 1 else x.contiguous()


def _blank(like: Tensor, width: int) -> Tensor:
    """With the heads of a token side by side, where the next product wants them."""
    samples, count, rows, _ = like.shape
    strides = rows * count * width, width, count * width, 1
    return like.new_empty_strided((samples, count, rows, width), strides)


def _sizes(q: Tensor, v: Tensor) -> tuple[int, Sizes]:
    (samples, count, queries, width), (keys, wide) = q.shape, v.shape[2:]
    return part_count(q.numel() * keys, samples * count), (
        samples,
        count,
        queries,
        keys,
        width,
        wide,
    )


def _attend(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    keys = k.shape[2]
    weights, y = q.new_empty(*q.shape[:3], keys + -keys % LANES), _blank(q, v.shape[3])
    parts, sizes = _sizes(q, v)
    _forward(parts, sizes, scale, *map(_heads, (q, k, v, bias, weights, y)), scratch(parts * ROOM))
    return y, weights


class _Attention(Function):
    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float
    ) -> Tensor:
        y, weights = _attend(q, k, v, bias, scale)
        ctx.scale = scale
        ctx.save_for_backward(q, k, v, weights)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (q, k, v, weights), dy = ctx.saved_tensors, _by_rows(gradients[0])
        found = [_blank(x, x.shape[3]) for x in (q, k, v)]
        parts, sizes = _sizes(q, v)
        room = scratch(parts * (ROOM + weights[0, 0].numel()))
        _backward(parts, sizes, ctx.scale, *map(_heads, (q, k, v, weights, dy, *found)), room)
        return *found, None, None


def attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    """All are [samples, heads, rows, width], and fit each other. The bias gets no gradient."""
    if bias is not None:
        bias = _by_rows(bias.expand(*q.shape[:3], k.shape[2]))
    given = _by_rows(q), _by_rows(k), _by_rows(v), bias, float(scale)
    y: Tensor = _Attention.apply(*given) if needs_gradient(q, k, v) else _attend(*given)[0]
    return y
