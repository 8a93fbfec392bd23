"""Normalization of each sample by itself."""

import torch
from torch import Tensor

from refluid.errors import ShapeError
from refluid.ir import FLOATS, Spec, product
from refluid.ops.define import operator
from refluid.ops.shapes import agree, axis_of


@operator(outputs="~Mean ~Variance Y", dtypes=FLOATS)
def layer_norm(
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    begin_norm_axis: int = 1,
) -> Tensor:
    shape = x.shape[begin_norm_axis:]
    if len(shape) > 1:
        scale, bias = (None if part is None else part.reshape(shape) for part in (scale, bias))
    return torch.layer_norm(x, shape, scale, bias, epsilon)


@layer_norm.shape_rule
def _layer_norm_shape(x: Spec, scale: Spec | None, *, begin_norm_axis: int) -> Spec:
    width = product(x.shape[axis_of(x, begin_norm_axis) :])
    if scale and not agree(width, scale.size):
        raise ShapeError(
            f"finds {width} values to normalize in each row of <x>, "
            f"but <scale> was made for {scale.size}",
            fix="pass the `begin_norm_axis` from which the sizes are fixed, often the last axis",
        )
    return x
