"""Batch normalization in training, with the shortcut that is added to it and the relu after."""

import torch
from torch import Tensor

from refluid.ir import FLOATS, Spec
from refluid.ops.context import compilable
from refluid.ops.define import operator
from refluid.ops.nn.batch_norm import batch_norm

_SMALLEST = 1 << 16  # Below this many values, loading a compiler would not pay.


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
    if (
        compilable(x, half=True)
        and compilable(scale, bias, mean, variance)
        and x.ndim == 4
        and x.numel() >= _SMALLEST
        and x.numel() > x.shape[1]
        and x.shape[1:2] == scale.shape == bias.shape == mean.shape
        and (z is None or (z.shape, z.dtype) == (x.shape, x.dtype))
    ):
        from refluid.kernels.image.batch_norm import Normalize

        running = torch.stack((mean, variance))
        y = Normalize.apply(x, scale, bias, z, running.numpy(), 1 - momentum, epsilon, relu)
        return y, running[0], running[1]
    y, mean, variance = batch_norm(
        x, scale, bias, mean, variance, momentum=momentum, epsilon=epsilon
    )
    y = y if z is None else y + z
    return y.relu() if relu else y, mean, variance
