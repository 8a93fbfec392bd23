"""SGD, Momentum, Adagrad and Adam: each is written once, over lists, as one pass through memory.

`regularization_coeff` is each parameter's L2 decay, which the rule adds to its gradient.
"""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from refluid.ir import AnyOp
from refluid.kernels.torch_internals import (
    foreach_add,
    foreach_copy_,
    foreach_mul_,
    fused_adagrad_,
    fused_adam_,
    fused_sgd_,
)
from refluid.ops.define import operator
from refluid.ops.update.batches import (
    Gradient,
    Settings,
    by_rows,
    numbers,
    update,
)
from refluid.values import SelectedRows

Tensors = list[Tensor]
_MASTER = " ~MasterParamOut"
_ADAM_OUTPUTS = "ParamOut Moment1Out Moment2Out Beta1PowOut Beta2PowOut"
_ADAM_HINTS = "min_row_size_to_use_multithread multi_precision"


def _lists(outputs: str) -> str:
    return " ".join(f"*{slot}" for slot in outputs.split())


def _decays(coefficients: Sequence[float], count: int) -> Sequence[float]:
    return coefficients or [0.0] * count


def _rates(
    decays: Sequence[float], learning_rate: Sequence[Tensor], count: int
) -> list[tuple[float, float]]:
    return list(zip(_decays(decays, count), numbers(learning_rate, count), strict=True))


def _copy_master(param: Tensor, master: Tensor | None) -> None:
    """Under mixed precision the rule updates a float32 copy, and the parameter follows."""
    if master is not None:
        param.data.copy_(master)


def _descend(
    params: Tensors,
    grads: Tensors,
    velocities: Tensors,
    decay: float,
    rate: float,
    mu: float = 0.0,
    nesterov: bool = False,
) -> None:
    if velocities and not mu:  # torch keeps no velocity then, but Fluid's checkpoints hold one.
        foreach_copy_(velocities, foreach_add(grads, params, alpha=decay))
    fused_sgd_(params, grads, velocities, decay=decay, rate=rate, mu=mu, nesterov=nesterov)


def _sgd(params: Tensors, grads: Tensors, decay: float, rate: float) -> None:
    _descend(params, grads, [], decay, rate)


def _sparse_sgd(tables: Sequence[Tensor], grad: SelectedRows, settings: Settings) -> None:
    (param,), (decay, rate) = tables, settings
    if decay:
        param.mul_(1 - rate * decay)
    param.index_add_(0, grad.rows, grad.values, alpha=-rate)


@operator(outputs="*ParamOut", in_place=True)
def merged_sgd(
    param: Sequence[Tensor],
    grad: Sequence[Gradient],
    learning_rate: Sequence[Tensor],
    *,
    regularization_coeff: Sequence[float] = (),
) -> None:
    update(_sgd, _sparse_sgd, _rates(regularization_coeff, learning_rate, len(param)), param, grad)


@operator(outputs="ParamOut" + _MASTER, inert="multi_precision", in_place=True)
def sgd(
    param: Tensor, grad: Gradient, learning_rate: Tensor, master_param: Tensor | None = None
) -> None:
    """param -= rate * grad"""
    merged_sgd([param if master_param is None else master_param], [grad], [learning_rate])
    _copy_master(param, master_param)


_sparse_momentum = by_rows("momentum", _descend, lazy=False)


def _rescaled(grad: Gradient, factor: float) -> Gradient:
    if isinstance(grad, SelectedRows):
        return SelectedRows(grad.rows, grad.values * factor, grad.height)
    return grad * factor


@operator(outputs="*ParamOut *VelocityOut", in_place=True)
def merged_momentum(
    param: Sequence[Tensor],
    grad: Sequence[Gradient],
    velocity: Sequence[Tensor],
    learning_rate: Sequence[Tensor],
    *,
    mu: float,
    use_nesterov: bool = False,
    regularization_coeff: Sequence[float] = (),
    rescale_grad: float = 1.0,
) -> None:
    if rescale_grad != 1:
        grad = [_rescaled(item, rescale_grad) for item in grad]
    rates = _rates(regularization_coeff, learning_rate, len(param))
    settings = [(decay, rate, mu, use_nesterov) for decay, rate in rates]
    update(_descend, _sparse_momentum, settings, param, grad, velocity)


@operator(outputs="ParamOut VelocityOut" + _MASTER, inert="multi_precision", in_place=True)
def momentum(
    param: Tensor,
    grad: Gradient,
    velocity: Tensor,
    learning_rate: Tensor,
    master_param: Tensor | None = None,
    *,
    mu: float,
    use_nesterov: bool = False,
    regularization_method: str = "",
    regularization_coeff: float = 0.0,
    rescale_grad: float = 1.0,
) -> None:
    """velocity = mu * velocity + grad;  param -= rate * (velocity, or grad + mu * velocity)"""
    merged_momentum(
        [param if master_param is None else master_param],
        [grad],
        [velocity],
        [learning_rate],
        mu=mu,
        use_nesterov=use_nesterov,
        regularization_coeff=[regularization_coeff * (regularization_method == "l2_decay")],
        rescale_grad=rescale_grad,
    )
    _copy_master(param, master_param)


def _adagrad(
    params: Tensors, grads: Tensors, moments: Tensors, decay: float, rate: float, epsilon: float
) -> None:
    fused_adagrad_(params, grads, moments, decay=decay, rate=rate, epsilon=epsilon)


_sparse_adagrad = by_rows("adagrad", _adagrad, lazy=True)


@operator(outputs="*ParamOut *MomentOut", in_place=True)
def merged_adagrad(
    param: Sequence[Tensor],
    grad: Sequence[Gradient],
    moment: Sequence[Tensor],
    learning_rate: Sequence[Tensor],
    *,
    epsilon: float = 1e-6,
    regularization_coeff: Sequence[float] = (),
) -> None:
    rates = _rates(regularization_coeff, learning_rate, len(param))
    settings = [(decay, rate, epsilon) for decay, rate in rates]
    update(_adagrad, _sparse_adagrad, settings, param, grad, moment)


@operator(outputs="ParamOut MomentOut", in_place=True)
def adagrad(
    param: Tensor, grad: Gradient, moment: Tensor, learning_rate: Tensor, *, epsilon: float = 1e-6
) -> None:
    """moment += grad ** 2;  param -= rate * grad / (sqrt(moment) + epsilon)"""
    merged_adagrad([param], [grad], [moment], [learning_rate], epsilon=epsilon)


def _adam(
    params: Tensors,
    grads: Tensors,
    moments1: Tensors,
    moments2: Tensors,
    decay: float,
    rate: float,
    epsilon: float,
    beta1: float,
    beta2: float,
    shrink: float,
) -> None:
    """`rate` and `epsilon` hold the bias corrections. `shrink` is the share that AdamW takes off."""
    if shrink and decay:  # A fused kernel has one kind of decay.
        grads = list(foreach_add(grads, params, alpha=decay))
    fused_adam_(
        params,
        grads,
        moments1,
        moments2,
        decay=shrink / rate if shrink else decay,
        decoupled=bool(shrink),
        rate=rate,
        betas=(beta1, beta2),
        epsilon=epsilon,
    )


_sparse_adam, _lazy_adam = (by_rows("adam", _adam, lazy) for lazy in (False, True))


@functools.lru_cache(maxsize=16)
def _rounded(beta: float, dtype: torch.dtype) -> tuple[float, Tensor]:
    """A beta as its powers hold it, for `1 - beta` must agree with `1 - power`."""
    factor = torch.tensor(beta, dtype=torch.promote_types(dtype, torch.float32))
    return factor.item(), factor


@operator(outputs=_lists(_ADAM_OUTPUTS), inert=_ADAM_HINTS, in_place=True)
def merged_adam(
    param: Sequence[Tensor],
    grad: Sequence[Gradient],
    moment1: Sequence[Tensor],
    moment2: Sequence[Tensor],
    beta1_pow: Sequence[Tensor],
    beta2_pow: Sequence[Tensor],
    learning_rate: Sequence[Tensor],
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    lazy_mode: bool = False,
    corrected_epsilon: bool = False,
    use_global_beta_pow: bool = False,
    regularization_coeff: Sequence[float] = (),
    decoupled_coeff: Sequence[float] = (),
    lr_ratio: Sequence[float] = (),
) -> None:
    count = len(param)
    (beta1, factor1), (beta2, factor2) = (_rounded(b, beta1_pow[0].dtype) for b in (beta1, beta2))
    powers = numbers([*beta1_pow, *beta2_pow], 2 * count)
    settings = []
    for index, (decay, rate) in enumerate(_rates(regularization_coeff, learning_rate, count)):
        rate *= lr_ratio[index] if lr_ratio else 1
        shrink = rate * decoupled_coeff[index] if decoupled_coeff else 0.0
        power1, power2 = powers[index], powers[count + index]
        if isinstance(grad[index], SelectedRows) and not (decay or use_global_beta_pow):
            # Fluid's sparse kernel advances the powers before it uses them.
            power1, power2 = power1 * beta1, power2 * beta2
        root = math.sqrt(1 - power2)
        offset = epsilon * root if corrected_epsilon else epsilon
        settings.append((decay, rate * root / (1 - power1), offset, beta1, beta2, shrink))
    sparse_rule = _lazy_adam if lazy_mode else _sparse_adam
    update(_adam, sparse_rule, settings, param, grad, moment1, moment2)
    if not use_global_beta_pow:
        foreach_mul_(list(beta1_pow), factor1)
        foreach_mul_(list(beta2_pow), factor2)


def _number(given: Tensor | None, fixed: float) -> float:
    return fixed if given is None else given.item()


def _define_adam(name: str, decoupled: bool) -> AnyOp:
    @operator(name, outputs=_ADAM_OUTPUTS + _MASTER, inert=_ADAM_HINTS, in_place=True)
    def kernel(
        param: Tensor,
        grad: Gradient,
        moment1: Tensor,
        moment2: Tensor,
        beta1_pow: Tensor,
        beta2_pow: Tensor,
        learning_rate: Tensor,
        beta1_tensor: Tensor | None = None,
        beta2_tensor: Tensor | None = None,
        epsilon_tensor: Tensor | None = None,
        master_param: Tensor | None = None,
        skip_update: Tensor | None = None,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_mode: bool = False,
        corrected_epsilon: bool = decoupled,
        use_global_beta_pow: bool = False,
        with_decay: bool = False,
        coeff: float = 0.01,
        lr_ratio: float = 1.0,
    ) -> None:
        """Fluid adds epsilon to the root of the raw second moment; Paddle 2, of the corrected one."""
        if skip_update is not None and skip_update.item():
            return
        tensors = [moment1, moment2, beta1_pow, beta2_pow, learning_rate]
        merged_adam(
            [param if master_param is None else master_param],
            [grad],
            *([tensor] for tensor in tensors),
            beta1=_number(beta1_tensor, beta1),
            beta2=_number(beta2_tensor, beta2),
            epsilon=_number(epsilon_tensor, epsilon),
            lazy_mode=lazy_mode,
            corrected_epsilon=corrected_epsilon,
            use_global_beta_pow=use_global_beta_pow,
            decoupled_coeff=[coeff * with_decay],
            lr_ratio=[lr_ratio],
        )
        _copy_master(param, master_param)

    return kernel


adam = _define_adam("adam", decoupled=False)
adamw = _define_adam("adamw", decoupled=True)
