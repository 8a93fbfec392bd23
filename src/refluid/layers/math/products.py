"""Products of matrices and vectors."""

from refluid.ir import Variable, emit
from refluid.ops.math import products as ops

__all__ = ["bmm", "matmul", "mul"]


def matmul(
    x: Variable,
    y: Variable,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
    name: str | None = None,
) -> Variable:
    """alpha * x @ y over the last two axes, which may each be transposed first."""
    return emit(
        ops.matmul, x, y, transpose_X=transpose_x, transpose_Y=transpose_y, alpha=alpha, name=name
    )


def mul(
    x: Variable,
    y: Variable,
    x_num_col_dims: int = 1,
    y_num_col_dims: int = 1,
    name: str | None = None,
) -> Variable:
    """The matrix product, where the first `*_num_col_dims` axes of each input count its rows."""
    return emit(
        ops.mul, x, y, x_num_col_dims=x_num_col_dims, y_num_col_dims=y_num_col_dims, name=name
    )


def bmm(x: Variable, y: Variable, name: str | None = None) -> Variable:
    """[batch, n, k] times [batch, k, m]."""
    return emit(ops.bmm, x, y, name=name)
