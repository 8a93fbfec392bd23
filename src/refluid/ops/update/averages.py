"""Averages of parameters over time, and other changes that need no gradient."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from refluid.kernels.torch_internals import (
    foreach_copy_,
    foreach_lerp_,
    foreach_mul_,
    foreach_zero_,
)
from refluid.ops.define import operator
from refluid.ops.shapes import same
from refluid.ops.update.rules import updating

_SUMS_BEFORE_CARRY = 16384  # A float32 sum of more terms would lose their low digits.
_WINDOW = "sum_1", "sum_2", "sum_3", "num_accumulates", "old_num_accumulates", "num_updates"


@updating(
    " ".join(f"out_{name}" for name in _WINDOW),
    slots={"param": "param"} | {name: f"in_{name}" for name in _WINDOW},
)
def average_accumulates(
    param: Tensor,
    sum_1: Tensor,
    sum_2: Tensor,
    sum_3: Tensor,
    num_accumulates: Tensor,
    old_num_accumulates: Tensor,
    num_updates: Tensor,
    *,
    average_window: float = 0.0,
    max_average_window: int,
    min_average_window: int = 10000,
) -> None:
    """The open window's sum is in `sum_1` and `sum_2`, and the last full window's in `sum_3`."""
    updates, count = int(num_updates.add_(1).item()), num_accumulates.add_(1).item()
    sum_1 += param
    if updates % _SUMS_BEFORE_CARRY == 0:
        sum_2 += sum_1
        sum_1.zero_()
    wanted = int(np.float32(updates) * np.float32(average_window))
    if count >= max(min_average_window, min(max_average_window, wanted)):
        sum_3.copy_(sum_1 + sum_2)
        old_num_accumulates.copy_(num_accumulates)
        foreach_zero_([sum_1, sum_2, num_accumulates])


@updating("*AverageOut")
def moving_average(average: Sequence[Tensor], param: Sequence[Tensor], decay: Tensor) -> None:
    """average = decay * average + (1 - decay) * param"""
    foreach_lerp_(list(average), list(param), 1 - decay.item())


@operator(shape_rule=same)
def average_or_keep(param: Tensor, total: Tensor, weight: Tensor) -> Tensor:
    """total / weight, or `param` itself while nothing has been averaged."""
    return total / weight.to(total.dtype) if weight.item() else param


@updating("*FastOut *SlowOut StepOut")
def lookahead(
    fast: Sequence[Tensor], slow: Sequence[Tensor], step: Tensor, k: Tensor, alpha: Tensor
) -> None:
    """Every k steps the slow weights go `alpha` of the way to the fast ones, which restart there."""
    if step.add_(1).item() % k.item() == 0:
        foreach_lerp_(list(slow), list(fast), alpha.item())
        foreach_copy_(list(fast), list(slow))


@updating("*ParamOut")
def decoupled_decay(
    param: Sequence[Tensor], coeff_tensor: Tensor | None = None, *, coeff: float = 0.0
) -> None:
    """param -= coeff * param"""
    foreach_mul_(list(param), 1 - (coeff if coeff_tensor is None else coeff_tensor.item()))
