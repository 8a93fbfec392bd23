"""Matrix products, and attention."""

import functools

from refluid.export.graph import Sym, op
from refluid.export.lowerings.activation import activate
from refluid.export.support import (
    as_matrix,
    at_least_1d,
    decline,
    move_axis,
    product,
    reshape,
    total,
)
from refluid.export.table import lowers


def _rows(x: Sym, split: int) -> Sym:
    """The axes from `split` on as one. MatMul takes any number before it."""
    if split in (1, x.ndim - 1):
        return as_matrix(x, 1) if split == 1 else x
    return reshape(x, *x.sizes()[:split], product(x.sizes()[split:]))


def linear(x: Sym, weight: Sym, bias: Sym | None) -> Sym:
    if bias is None:
        return x @ weight
    bias = reshape(bias, -1)
    return op.Gemm(x, weight, bias) if x.ndim == 2 else x @ weight + bias


@lowers()
def mul(x: Sym, y: Sym, *, x_num_col_dims: int, y_num_col_dims: int) -> Sym:
    result = _rows(x, x_num_col_dims) @ as_matrix(y, y_num_col_dims)
    if y.ndim - y_num_col_dims == 1:
        return result
    return reshape(result, *x.sizes()[:x_num_col_dims], *y.sizes()[y_num_col_dims:])


@lowers()
def fc(x: Sym, w: Sym, bias: Sym | None, *, in_num_col_dims: int, activation_type: str) -> Sym:
    return activate(linear(_rows(x, in_num_col_dims), w, bias), activation_type)


def _flipped(x: Sym, flip: bool = True) -> Sym:
    return move_axis(x, -1, -2) if flip and x.ndim > 1 else x


@lowers("matmul_v2")
def _product(x: Sym, y: Sym, *, trans_x: bool, trans_y: bool) -> Sym:
    return at_least_1d(_flipped(x, trans_x) @ _flipped(y, trans_y))


@lowers()
def matmul(x: Sym, y: Sym, *, transpose_X: bool, transpose_Y: bool, alpha: float) -> Sym:
    x = x[None] if transpose_X and x.ndim == 1 else x
    y = y[:, None] if transpose_Y and y.ndim == 1 else y
    return _product(x, y, trans_x=transpose_X, trans_y=transpose_Y) * alpha


lowers("bmm", "mv")(lambda x, y: x @ y)
lowers("dot")(lambda x, y: total(x * y, -1, keep=True))
lowers("addmm")(lambda input, x, y, *, Alpha, Beta: input * Beta + x @ y * Alpha)
lowers("multi_dot")(lambda x: at_least_1d(functools.reduce(op.MatMul, x)))
lowers("einsum")(lambda x, *, equation: at_least_1d(op.Einsum(*x, equation=equation)))


@lowers()
def fused_dot_attention(
    q: Sym, k: Sym, v: Sym, bias: Sym | None, *, scale: float, dropout_prob: float
) -> Sym:
    if dropout_prob:
        decline("with dropout, as in training")
    scores = q @ _flipped(k) * scale
    return op.Softmax(scores if bias is None else scores + bias.to(q.dtype), axis=-1) @ v
