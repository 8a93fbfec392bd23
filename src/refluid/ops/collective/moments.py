"""Statistics of a batch that is spread over all the workers."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from refluid.kernels.autograd import Function
from refluid.ops.collective import world


class _Total(Function):
    """Each worker's term reaches every worker's loss, so the gradients are added up too."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        total = x.clone(memory_format=torch.contiguous_format)
        with world.exchange():
            dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        return _Total.apply(gradients[0])


def joint_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the (biased) variance of each channel. The workers' batches may differ in size."""
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    variance, mean = torch.var_mean(x, [0, *range(2, x.ndim)], correction=0)
    mean, variance = mean.double(), variance.double()  # The difference below cancels digits.
    share = torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
    count, first, second = _Total.apply(share * (x.numel() // x.shape[1]))
    mean = first / count
    return mean.to(x.dtype), (second / count - mean.square()).clamp(min=0).to(x.dtype)
