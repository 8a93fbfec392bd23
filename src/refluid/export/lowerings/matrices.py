"""Diagonals, and the rarer products."""

import math

from refluid.export.graph import Sym, op
from refluid.export.support import (
    along,
    arange,
    at_least_1d,
    decline,
    pad,
    reshape,
    total,
    transpose,
)
from refluid.export.table import lowers
from refluid.ops.math.linalg import FIRST_OF_THREE


@lowers()
def diagonal(x: Sym, *, offset: int, axis1: int, axis2: int) -> Sym:
    axes = [axis1 % x.ndim, axis2 % x.ndim]
    x = transpose(x, *(axis for axis in range(x.ndim) if axis not in axes), *axes)
    x = x[..., max(-offset, 0) :, max(offset, 0) :]
    *leading, rows, columns = x.sizes()
    count = (
        min(rows, columns)
        if isinstance(rows, int) and isinstance(columns, int)
        else op.Min([rows], [columns])
    )
    return reshape(x, *leading, rows * columns)[..., arange(count) * (columns + 1)]


@lowers()
def trace(
    x: Sym, *, offset: int, dim1: int, dim2: int, axis1: int | None, axis2: int | None
) -> Sym:
    first, second = dim1 if axis1 is None else axis1, dim2 if axis2 is None else axis2
    return at_least_1d(total(diagonal(x, offset=offset, axis1=first, axis2=second), -1))


def _on_diagonal(x: Sym, offset: int, fill: float = 0) -> Sym:
    rows = pad(x, {-1: (max(-offset, 0), max(offset, 0))})
    places = arange(rows.size(-1))
    return op.Where(op.Equal(places[:, None] + offset, places), rows[..., None], fill)


@lowers()
def diag_v2(x: Sym, *, offset: int, padding_value: float) -> Sym:
    if x.ndim > 1:
        return diagonal(x, offset=offset, axis1=0, axis2=1)
    return _on_diagonal(x, offset, padding_value)


lowers("diag")(lambda x: _on_diagonal(reshape(x, -1), 0))


@lowers()
def diag_embed(x: Sym, *, offset: int, dim1: int, dim2: int) -> Sym:
    rank, order = x.ndim + 1, list(range(x.ndim - 1))
    for target, source in sorted([(dim1 % rank, rank - 2), (dim2 % rank, rank - 1)]):
        order.insert(target, source)
    return transpose(_on_diagonal(x, offset), *order)


@lowers()
def kron(x: Sym, y: Sym) -> Sym:
    rank = max(x.ndim, y.ndim)
    x, y = (each[(None,) * (rank - each.ndim)] for each in (x, y))
    pairs = op.Unsqueeze(x, list(range(1, 2 * rank, 2))) * op.Unsqueeze(
        y, list(range(0, 2 * rank, 2))
    )
    return reshape(pairs, *(a * b for a, b in zip(x.sizes(), y.sizes(), strict=True)))


@lowers()
def cross(x: Sym, y: Sym, *, dim: int) -> Sym:
    if dim == FIRST_OF_THREE and any(
        isinstance(size, str) for size in x.shape[: (*x.shape, 3).index(3) + 1]
    ):
        decline("when its axis depends on sizes that are not fixed")
    axis = x.shape.index(3) if dim == FIRST_OF_THREE else dim
    (x1, x2), (y1, y2) = (
        [along(each, axis, at) for at in ([1, 2, 0], [2, 0, 1])] for each in (x, y)
    )
    return x1 * y2 - x2 * y1


@lowers()
def atan2(x: Sym, y: Sym) -> Sym:
    angle = op.Atan(op.Where(op.Equal(x, 0), 0, x / y))
    return op.Where(y < 0, op.Where(x < 0, angle - math.pi, angle + math.pi), angle)
