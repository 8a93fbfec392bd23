"""The other update rules, each for one parameter."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import torch
from torch import Tensor

from refluid.ir import OpDef
from refluid.ops.define import operator
from refluid.ops.support import generator
from refluid.ops.update.batches import Gradient
from refluid.values import SelectedRows

P = ParamSpec("P")


def _bare(value: Any) -> Any:
    if isinstance(value, list):
        return [_bare(item) for item in value]
    if isinstance(value, SelectedRows):
        return SelectedRows(value.rows, value.values.data, value.height)
    return value.data if isinstance(value, Tensor) else value


def updating(outputs: str, **options: Any) -> Callable[[Callable[P, None]], OpDef[P, None]]:
    """An in-place operator whose kernel is given each tensor's `.data`, which autograd ignores."""

    def define(rule: Callable[P, None]) -> OpDef[P, None]:
        @functools.wraps(rule)
        def kernel(*args: Any, **kwargs: Any) -> None:
            rule(*map(_bare, args), **kwargs)

        return operator(outputs=outputs, in_place=True, **options)(kernel)

    return define


def _track_square(mean: Tensor, value: Tensor, decay: float) -> Tensor:
    return mean.mul_(decay).addcmul_(value, value, value=1 - decay)


@updating("ParamOut MomentOut")
def decayed_adagrad(
    param: Tensor,
    grad: Tensor,
    moment: Tensor,
    learning_rate: Tensor,
    *,
    decay: float = 0.95,
    epsilon: float = 1e-6,
) -> None:
    spread = _track_square(moment, grad, decay).sqrt().add_(epsilon)
    param.addcdiv_(grad, spread, value=-learning_rate.item())


@updating("ParamOut SquaredAccumOut LinearAccumOut")
def ftrl(
    param: Tensor,
    grad: Gradient,
    squared_accumulator: Tensor,
    linear_accumulator: Tensor,
    learning_rate: Tensor,
    *,
    l1: float = 0.0,
    l2: float = 0.0,
    lr_power: float = -0.5,
) -> None:
    """A sparse gradient changes only its own rows."""
    rows: Tensor | slice = slice(None)
    if isinstance(grad, SelectedRows):
        merged = grad.merged()
        rows, grad = merged.rows, merged.values
    rate, before = learning_rate.item(), squared_accumulator[rows]
    after = before + grad.square()
    firmness = after**-lr_power / rate
    linear = linear_accumulator[rows] + grad - (firmness - before**-lr_power / rate) * param[rows]
    param[rows] = ((l1 * linear.sign() - linear) / (firmness + 2 * l2)).where(linear.abs() > l1, 0)
    squared_accumulator[rows], linear_accumulator[rows] = after, linear


@updating("ParamOut VelocityOut", inert="multi_precision")
def lars_momentum(
    param: Tensor,
    grad: Tensor,
    velocity: Tensor,
    learning_rate: Tensor,
    *,
    mu: float,
    lars_coeff: float = 0.001,
    lars_weight_decay: Sequence[float] = (0.0005,),
    epsilon: float = 0.0,
    rescale_grad: float = 1.0,
) -> None:
    (decay,), grad = lars_weight_decay, grad * rescale_grad
    size, slope = param.norm(), grad.norm()
    trust = lars_coeff * size / (slope + decay * size + epsilon)
    rate = learning_rate * trust.where((size > 0) & (slope > 0), 1)
    param -= velocity.mul_(mu).addcmul_(grad.add_(param, alpha=decay), rate)


@updating("ParamOut", random=True)
def dpsgd(
    param: Tensor,
    grad: Tensor,
    learning_rate: Tensor,
    *,
    clip: float = 10.0,
    batch_size: float = 16.0,
    sigma: float = 1.0,
    seed: int = 0,
) -> None:
    """As on Fluid, one draw of noise serves the whole parameter."""
    noise = sigma * torch.randn(1, generator=generator(seed, param.device), device=param.device)
    param -= learning_rate * (grad / (grad.norm() / clip).clamp(min=1) + noise / batch_size)


def _proximal_step(param: Tensor, direction: Tensor, rate: float, l1: float, l2: float) -> None:
    moved = param - rate * direction
    param.copy_(moved.sign() * (moved.abs() - rate * l1).clamp(min=0) / (1 + rate * l2))


@updating("ParamOut")
def proximal_gd(
    param: Tensor, grad: Tensor, learning_rate: Tensor, *, l1: float = 0.0, l2: float = 0.0
) -> None:
    _proximal_step(param, grad, learning_rate.item(), l1, l2)


@updating("ParamOut MomentOut")
def proximal_adagrad(
    param: Tensor,
    grad: Tensor,
    moment: Tensor,
    learning_rate: Tensor,
    *,
    l1: float = 0.0,
    l2: float = 0.0,
) -> None:
    _proximal_step(param, grad / moment.addcmul_(grad, grad).sqrt(), learning_rate.item(), l1, l2)


@updating("ParamOut VelocityOut ResidualOut")
def compressed_momentum(
    param: Tensor,
    grad: Tensor,
    velocity: Tensor,
    residual: Tensor,
    learning_rate: Tensor,
    step: Tensor,
    *,
    mu: float,
    use_nesterov: bool = False,
    rampup_begin_step: int = 0,
    rampup_step: int = 1,
    sparsity: Sequence[float] = (0.999,),
) -> None:
    """Deep gradient compression: only the largest changes apply, and the rest wait in `residual`."""
    rate, elapsed = learning_rate.item(), int(step.item()) - rampup_begin_step
    if elapsed < 0:
        velocity.mul_(mu).add_(grad)
        param.sub_(grad + mu * velocity if use_nesterov else velocity, alpha=rate)
        return
    if use_nesterov:
        residual += velocity.add_(grad).mul_(mu) + grad
    else:
        residual += velocity.mul_(mu).add_(grad)
    held_back = sparsity[min(elapsed * len(sparsity) // rampup_step, len(sparsity) - 1)]
    sizes = residual.abs()
    sent = sizes >= sizes.flatten().topk(max(1, int(param.numel() * (1 - held_back)))).values[-1]
    param.sub_(residual * sent, alpha=rate)
    residual.masked_fill_(sent, 0)
    velocity.masked_fill_(sent, 0)
