"""The optimizers: each is an operator, its accumulators and its attributes."""

from collections.abc import Mapping, Sequence
from typing import Any

from refluid.ir import Variable
from refluid.ops.update import fused
from refluid.training.optimizer import Accumulator, Clip, Optimizer, Parameters, Rate


class SGDOptimizer(Optimizer):
    """param -= rate * grad"""

    _operator = fused.sgd


class MomentumOptimizer(Optimizer):
    """velocity = momentum * velocity + grad;  param -= rate * velocity"""

    _operator = fused.momentum

    def __init__(
        self,
        learning_rate: Rate,
        momentum: float,
        parameter_list: Parameters = None,
        use_nesterov: bool = False,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        if isinstance(parameter_list, bool):  # The place of `use_nesterov` until Fluid 1.7.
            regularization = regularization or use_nesterov or None
            parameter_list, use_nesterov = None, parameter_list
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._momentum, self._use_nesterov = momentum, bool(use_nesterov)

    def _state(self) -> Sequence[Accumulator]:
        return [Accumulator("velocity", "VelocityOut")]

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        return {"mu": self._momentum, "use_nesterov": self._use_nesterov}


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


def _number_or_tensor(name: str, value: float | Variable) -> dict[str, Any]:
    return {f"{name}_tensor" if isinstance(value, Variable) else name: value}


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
            **_number_or_tensor("beta1", self._beta1),
            **_number_or_tensor("beta2", self._beta2),
            **_number_or_tensor("epsilon", self._epsilon),
            "lazy_mode": self._lazy_mode,
        }
