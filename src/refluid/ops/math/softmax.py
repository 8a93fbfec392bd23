"""Softmax as Paddle computes it: a score counts as at most 64 below the best one.

So no probability is zero, and a logarithm of one stays finite, as does its gradient. The bound is
put on the result behind autograd's back. The derivative is then softmax's own at the bounded
probabilities, as Paddle's is, and a class that is sure to lose can still learn to win.
"""

import math

from torch import Tensor

LARGEST_GAP = 64.0
LEAST_RATIO = math.exp(-LARGEST_GAP)  # Of a probability to the largest beside it.


def _may_be_below(values: Tensor, least: float) -> bool:
    """On a CPU, one pass rules it out. A GPU is not made to wait for the answer."""
    return values.numel() > 0 and not (values.is_cpu and values.min().item() >= least)


def bounded_softmax(x: Tensor, axis: int) -> Tensor:
    y = x.softmax(axis)
    if _may_be_below(values := y.data, LEAST_RATIO):
        values.clamp_(min=values.amax(axis, keepdim=True) * LEAST_RATIO)
    return y


def bounded_log_softmax(x: Tensor, axis: int) -> Tensor:
    y = x.log_softmax(axis)
    if _may_be_below(values := y.data, -LARGEST_GAP):
        values.clamp_(min=values.amax(axis, keepdim=True) - LARGEST_GAP)
    return y
