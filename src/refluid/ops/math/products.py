"""Matrix products."""

import math

from torch import Tensor

from refluid.errors import ShapeError
from refluid.ir import FLOATS, Spec, product
from refluid.ops.define import operator
from refluid.ops.shapes import agree


def matrix_product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """[rows, k] times [k, n], plus a bias. Every kernel's large products go through here."""
    return x @ weight if bias is None else bias.addmm(x, weight)


def as_matrix(x: Tensor, split: int) -> Tensor:
    """The axes before `split` as rows, and the rest as columns."""
    if x.ndim == 2 and split == 1:
        return x
    return x.reshape(math.prod(x.shape[:split]), math.prod(x.shape[split:]))


@operator(dtypes=FLOATS)
def mul(x: Tensor, y: Tensor, *, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Tensor:
    result = matrix_product(as_matrix(x, x_num_col_dims), as_matrix(y, y_num_col_dims))
    shape = x.shape[:x_num_col_dims] + y.shape[y_num_col_dims:]
    return result if len(shape) == 2 else result.reshape(shape)


@mul.shape_rule
def _mul_shape(x: Spec, y: Spec, *, x_num_col_dims: int, y_num_col_dims: int) -> Spec:
    width, height = product(x.shape[x_num_col_dims:]), product(y.shape[:y_num_col_dims])
    if not agree(width, height):
        raise ShapeError(
            f"finds {width} values in each row of <x>, but <y> was made for {height}",
            fix=f"give it rows of {height} values, or build the layer for {width}",
        )
    return x.with_shape(x.shape[:x_num_col_dims] + y.shape[y_num_col_dims:])
