"""The optimizers of Paddle 2.2: Fluid's rules under new signatures."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from refluid.api.v2.optimizer.optimizer import Decay, Optimizer, Rate
from refluid.build.training import adaptive, rules
from refluid.build.training.optimizer import Clip, Parameters
from refluid.build.training.support import Pair, training_only
from refluid.errors import ArgumentError
from refluid.ir import Variable
from refluid.ops.update import fused

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "Optimizer",
    "RMSProp",
]


def _betas(beta1: float | Variable, beta2: float | Variable) -> tuple[Any, Any]:
    for name, beta in ("beta1", beta1), ("beta2", beta2):
        if not isinstance(beta, Variable) and not 0 <= beta < 1:
            raise ArgumentError(f"`{name}` must be at least 0 and below 1, but it is {beta}")
    return beta1, beta2


class SGD(Optimizer, rules.SGDOptimizer):
    """param -= rate * grad"""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)


class Momentum(Optimizer, rules.MomentumOptimizer):
    """velocity = momentum * velocity + rescale_grad * grad;  param -= rate * velocity

    Mixed precision keeps parameters as float32, so `multi_precision` always holds.
    """

    _group_settings = ("momentum", "use_nesterov", "rescale_grad")

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._momentum, self._use_nesterov = momentum, bool(use_nesterov)
        self._rescale_grad = rescale_grad

    def _clipped(self, pairs: list[Pair]) -> list[Pair]:
        """The rescaling comes after clipping, and before weight decay."""
        pairs = super()._clipped(pairs)
        if self._rescale_grad == 1:
            return pairs
        with training_only():
            return [(p, None if grad is None else grad * self._rescale_grad) for p, grad in pairs]


class Adagrad(Optimizer, adaptive.AdagradOptimizer):
    """moment += grad ** 2;  param -= rate * grad / (sqrt(moment) + epsilon)"""

    _group_settings = ("epsilon", "initial_accumulator_value")

    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._epsilon, self._initial_accumulator_value = epsilon, initial_accumulator_value

    @property
    def initial_accumulator_value(self) -> float:  # type: ignore[override]
        return self._initial_accumulator_value


class Adam(Optimizer, adaptive.AdamOptimizer):
    """param -= rate * mean(grad) / (sqrt(mean(grad ** 2)) + epsilon), over moving, unbiased means."""

    _group_settings: ClassVar[tuple[str, ...]] = ("beta1", "beta2", "epsilon", "lazy_mode")

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float | Variable = 0.9,
        beta2: float | Variable = 0.999,
        epsilon: float | Variable = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._beta1, self._beta2 = _betas(beta1, beta2)
        self._epsilon, self._lazy_mode = epsilon, lazy_mode

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        return {**super()._attributes(param), "corrected_epsilon": True}


class AdamW(Adam):
    """Adam, after param -= rate * weight_decay * param.

    `apply_decay_param_fun` says by a parameter's name whether it decays, and `lr_ratio` gives a
    parameter's factor on the rate.
    """

    _operator = fused.adamw
    _group_settings = (*Adam._group_settings, "weight_decay")

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float | Variable = 0.9,
        beta2: float | Variable = 0.999,
        epsilon: float | Variable = 1e-8,
        parameters: Parameters = None,
        weight_decay: float = 0.01,
        lr_ratio: Callable[[Variable], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        if callable(weight_decay):
            raise ArgumentError(
                "AdamW's weight_decay is a number, not a regularizer",
                fix="pass the coefficient itself, or use Adam",
            )
        super().__init__(
            learning_rate, beta1, beta2, epsilon, parameters, None, grad_clip, lazy_mode, name=name
        )
        self._weight_decay, self._lr_ratio = weight_decay, lr_ratio
        self._apply_decay_param_fun = apply_decay_param_fun

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        decays = self._apply_decay_param_fun is None or self._apply_decay_param_fun(param.name)
        return {
            **super()._attributes(param),
            "with_decay": bool(decays),
            "coeff": float(self._weight_decay or 0),
            "lr_ratio": self._lr_ratio(param) if self._lr_ratio else 1.0,
        }


class Adamax(Optimizer, adaptive.AdamaxOptimizer):
    """Adam, with the largest recent gradient in place of the root of the mean square."""

    _group_settings = ("beta1", "beta2", "epsilon")

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        (self._beta1, self._beta2), self._epsilon = _betas(beta1, beta2), epsilon


class Adadelta(Optimizer, adaptive.AdadeltaOptimizer):
    """param -= grad * rms(earlier steps) / rms(grad). As on 2.2, the learning rate has no part."""

    _group_settings = ("epsilon", "rho")

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._epsilon, self._rho = epsilon, rho


class RMSProp(Optimizer, adaptive.RMSPropOptimizer):
    """Momentum over rate * grad / rms(grad); `centered` takes the variance for the mean square."""

    _group_settings = ("rho", "epsilon", "momentum", "centered")

    def __init__(
        self,
        learning_rate: Rate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._rho, self._epsilon, self._momentum, self._centered = rho, epsilon, momentum, centered


class Lamb(Optimizer, adaptive.LambOptimizer):
    """Adam's direction plus weight decay, scaled to `rate` times each parameter's own norm."""

    _group_settings = (
        "beta1",
        "beta2",
        "epsilon",
        "lamb_weight_decay",
        "exclude_from_weight_decay_fn",
    )

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        grad_clip: Clip = None,
        exclude_from_weight_decay_fn: Callable[[Variable], bool] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        (self._beta1, self._beta2), self._epsilon = _betas(beta1, beta2), epsilon
        self._lamb_weight_decay = lamb_weight_decay
        self._exclude_from_weight_decay_fn = exclude_from_weight_decay_fn

    @property
    def _weight_decay(self) -> float:  # type: ignore[override]
        return self._lamb_weight_decay

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        return {**super()._attributes(param), "bias_correction": True}
