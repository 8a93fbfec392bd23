"""Batch normalization in training, with the shortcut that is added to it and the relu after."""

from torch import Tensor

from refluid.ir import FLOATS, Spec
from refluid.kernels import table
from refluid.ops.define import operator
from refluid.ops.nn.batch_norm import batch_norm


def _shapes(x: Spec, *, mean: Spec, variance: Spec) -> tuple[Spec, Spec, Spec]:
    return x, mean, variance


@operator(outputs="Y MeanOut VarianceOut", dtypes=FLOATS, shape_rule=_shapes, precision="any")
def fused_batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    z: Tensor | None = None,
    *,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    relu: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    if results := table.batch_norm(x, scale, bias, mean, variance, z, momentum, epsilon, relu):
        return results
    y, mean, variance = batch_norm(
        x, scale, bias, mean, variance, momentum=momentum, epsilon=epsilon
    )
    y = y if z is None else y + z
    return y.relu() if relu else y, mean, variance
