"""Batch normalization in training, with the shortcut that is added to it and the activation after."""

from operator import call

from torch import Tensor

from refluid.ir import FLOATS, Spec
from refluid.kernels import table
from refluid.ops.define import operator
from refluid.ops.fused.pointwise import Chain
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
    activation: Chain | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`activation` is a chain with one input, for which `relu` is the short way."""
    formula = None if activation is None else activation.formula
    if results := table.batch_norm(
        x, scale, bias, mean, variance, z, momentum, epsilon, relu, formula
    ):
        return results
    y, mean, variance = batch_norm(
        x, scale, bias, mean, variance, momentum=momentum, epsilon=epsilon
    )
    y = y if z is None else y + z
    y = y if activation is None else activation.run([y], call)
    return y.relu() if relu else y, mean, variance
