"""The optimizers that scale each element's step by its own earlier gradients."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from refluid.build.training.optimizer import Accumulator, Clip, Optimizer, Parameters, Rate
from refluid.build.training.support import Pair, number_or_tensor
from refluid.ir import Block, Variable, emit
from refluid.ops.math.activation import scale
from refluid.ops.update import adaptive, fused, rules


class AdagradOptimizer(Optimizer):
    """moment += grad ** 2;  param -= rate * grad / (sqrt(moment) + epsilon)"""

    _operator = fused.adagrad

    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon, self.initial_accumulator_value = epsilon, initial_accumulator_value

    def _state(self) -> Sequence[Accumulator]:
        return [Accumulator("moment", "MomentOut", self.initial_accumulator_value)]

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        return {"epsilon": self._epsilon}


def _power_of(beta: float | Variable, number: int, default: float) -> Accumulator:
    start = default if isinstance(beta, Variable) else beta
    return Accumulator(f"beta{number}_pow_acc", f"Beta{number}PowOut", start, [1])


class AdamOptimizer(Optimizer):
    """param -= rate * mean(grad) / (sqrt(mean(grad ** 2)) + epsilon), over moving, unbiased means.

    With `lazy_mode`, a sparse gradient changes only its own rows.
    """

    _operator = fused.adam

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float | Variable = 0.9,
        beta2: float | Variable = 0.999,
        epsilon: float | Variable = 1e-8,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
        lazy_mode: bool = False,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._beta1, self._beta2, self._epsilon, self._lazy_mode = beta1, beta2, epsilon, lazy_mode

    def _state(self) -> Sequence[Accumulator]:
        return [
            Accumulator("moment1", "Moment1Out"),
            Accumulator("moment2", "Moment2Out"),
            _power_of(self._beta1, 1, 0.9),
            _power_of(self._beta2, 2, 0.999),
        ]

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        return {
            **number_or_tensor("beta1", self._beta1),
            **number_or_tensor("beta2", self._beta2),
            **number_or_tensor("epsilon", self._epsilon),
            "lazy_mode": self._lazy_mode,
        }


class AdamaxOptimizer(Optimizer):
    """Adam, with the largest recent gradient in place of the root of the mean square."""

    _operator = adaptive.adamax

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._beta1, self._beta2, self._epsilon = beta1, beta2, epsilon

    def _state(self) -> Sequence[Accumulator]:
        return [
            Accumulator("moment", "MomentOut"),
            Accumulator("inf_norm", "InfNormOut"),
            Accumulator("beta1_pow_acc", None, self._beta1, [1]),
        ]

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        return {"beta1": self._beta1, "beta2": self._beta2, "epsilon": self._epsilon}

    def _finish_update(self, block: Block, parameters_and_grads: Sequence[Pair]) -> None:
        for param, grad in parameters_and_grads:
            if grad is not None and getattr(param, "trainable", True):
                power = self._get_accumulator("beta1_pow_acc", param)
                emit(scale, power, scale=self._beta1, into=power)


class LambOptimizer(AdamOptimizer):
    """Adam's direction plus weight decay, scaled to `rate` times each parameter's own norm."""

    _operator = adaptive.lamb

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        exclude_from_weight_decay_fn: Callable[[Variable], bool] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate, beta1, beta2, epsilon, parameter_list, regularization, grad_clip, name
        )
        self._weight_decay = lamb_weight_decay
        self._exclude_from_weight_decay_fn = exclude_from_weight_decay_fn

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        exclude = self._exclude_from_weight_decay_fn
        return {
            "weight_decay": 0.0 if exclude and exclude(param) else self._weight_decay,
            "beta1": self._beta1,
            "beta2": self._beta2,
            "epsilon": self._epsilon,
        }


class DecayedAdagradOptimizer(Optimizer):
    """Adagrad, with a moving mean of the squared gradients in place of their sum."""

    _operator = rules.decayed_adagrad

    def __init__(
        self,
        learning_rate: Rate,
        decay: float = 0.95,
        epsilon: float = 1e-6,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._decay, self._epsilon = decay, epsilon

    def _state(self) -> Sequence[Accumulator]:
        return [Accumulator("moment", "MomentOut")]

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        return {"decay": self._decay, "epsilon": self._epsilon}


class AdadeltaOptimizer(Optimizer):
    """param -= grad * rms(earlier steps) / rms(grad). As on Fluid, the learning rate has no part."""

    _operator = adaptive.adadelta

    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._epsilon, self._rho = epsilon, rho

    def _state(self) -> Sequence[Accumulator]:
        return [
            Accumulator("_avg_squared_grad", "AvgSquaredGradOut"),
            Accumulator("_avg_squared_update", "AvgSquaredUpdateOut"),
        ]

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        return {"epsilon": self._epsilon, "rho": self._rho}

    def _create_param_lr(self, param_and_grad: Pair) -> None:
        return None


class RMSPropOptimizer(Optimizer):
    """Momentum over rate * grad / rms(grad); `centered` takes the variance for the mean square."""

    _operator = adaptive.rmsprop

    def __init__(
        self,
        learning_rate: Rate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._rho, self._epsilon, self._momentum, self._centered = rho, epsilon, momentum, centered

    def _state(self) -> Sequence[Accumulator]:
        return [
            Accumulator("momentum", "MomentOut"),
            Accumulator("mean_square", "MeanSquareOut"),
            Accumulator("mean_grad", "MeanGradOut"),
        ]

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        return {
            "decay": self._rho,
            "epsilon": self._epsilon,
            "momentum": self._momentum,
            "centered": self._centered,
        }
