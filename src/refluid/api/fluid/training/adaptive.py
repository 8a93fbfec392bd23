"""The optimizers that scale each element's step by its own earlier gradients."""

from collections.abc import Callable
from typing import Any

from refluid.build.training import rules
from refluid.build.training.optimizer import Clip, Optimizer, Parameters, Rate
from refluid.build.training.rules import Accumulator, Rule
from refluid.ir import Variable
from refluid.ops.update.rules import decayed_adagrad


class AdagradOptimizer(Optimizer):
    """moment += grad ** 2;  param -= rate * grad / (sqrt(moment) + epsilon)"""

    type = "adagrad"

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

    def _rule(self, param: Variable) -> Rule:
        return rules.adagrad(self._epsilon, self.initial_accumulator_value)


class AdamOptimizer(Optimizer):
    """param -= rate * mean(grad) / (sqrt(mean(grad ** 2)) + epsilon), over moving, unbiased means.

    With `lazy_mode`, a sparse gradient changes only its own rows.
    """

    type = "adam"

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

    def _rule(self, param: Variable) -> Rule:
        return rules.adam(self._beta1, self._beta2, self._epsilon, self._lazy_mode)


class AdamaxOptimizer(Optimizer):
    """Adam, with the largest recent gradient in place of the root of the mean square."""

    type = "adamax"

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

    def _rule(self, param: Variable) -> Rule:
        return rules.adamax(self._beta1, self._beta2, self._epsilon)


class LambOptimizer(AdamOptimizer):
    """Adam's direction plus weight decay, scaled to `rate` times each parameter's own norm."""

    type = "lamb"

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

    def _rule(self, param: Variable) -> Rule:
        exclude = self._exclude_from_weight_decay_fn
        decay = 0.0 if exclude and exclude(param) else self._weight_decay
        return rules.lamb(self._beta1, self._beta2, self._epsilon, decay)


class DecayedAdagradOptimizer(Optimizer):
    """Adagrad, with a moving mean of the squared gradients in place of their sum."""

    type = "decayed_adagrad"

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

    def _rule(self, param: Variable) -> Rule:
        state = [Accumulator("moment", "MomentOut")]
        return Rule(decayed_adagrad, state, {"decay": self._decay, "epsilon": self._epsilon})


class AdadeltaOptimizer(Optimizer):
    """param -= grad * rms(earlier steps) / rms(grad). As on Fluid, the learning rate has no part."""

    type = "adadelta"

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

    def _rule(self, param: Variable) -> Rule:
        return rules.adadelta(self._epsilon, self._rho)


class RMSPropOptimizer(Optimizer):
    """Momentum over rate * grad / rms(grad); `centered` takes the variance for the mean square."""

    type = "rmsprop"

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

    def _rule(self, param: Variable) -> Rule:
        return rules.rmsprop(self._rho, self._epsilon, self._momentum, self._centered)
