"""SGD and its relatives. An optimizer is an operator, its accumulators and its attributes."""

from collections.abc import Mapping, Sequence
from typing import Any

from refluid.build.training.optimizer import Accumulator, Clip, Optimizer, Parameters, Rate
from refluid.ir import Variable
from refluid.ops.update import fused, rules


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


class LarsMomentumOptimizer(Optimizer):
    """Momentum, with each rate scaled by the ratio of the parameter's norm to its gradient's."""

    _operator = rules.lars_momentum

    def __init__(
        self,
        learning_rate: Rate,
        momentum: float,
        lars_coeff: float = 0.001,
        lars_weight_decay: float = 0.0005,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
        *,
        exclude_from_weight_decay: Sequence[str] | None = None,
        epsilon: float = 0.0,
        rescale_grad: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._momentum, self._lars_coeff, self._epsilon = momentum, lars_coeff, epsilon
        self._lars_weight_decay, self._rescale_grad = lars_weight_decay, rescale_grad
        self._exclude_from_weight_decay = exclude_from_weight_decay or ()

    def _state(self) -> Sequence[Accumulator]:
        return [Accumulator("velocity", "VelocityOut")]

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        excluded = any(part in param.name for part in self._exclude_from_weight_decay)
        return {
            "mu": self._momentum,
            "lars_coeff": self._lars_coeff,
            "lars_weight_decay": 0.0 if excluded else self._lars_weight_decay,
            "epsilon": self._epsilon,
            "rescale_grad": self._rescale_grad,
        }


class FtrlOptimizer(Optimizer):
    """Follow the regularized leader, where `l1` drives small weights to exactly zero."""

    _operator = rules.ftrl

    def __init__(
        self,
        learning_rate: Rate,
        l1: float = 0.0,
        l2: float = 0.0,
        lr_power: float = -0.5,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list, regularization, grad_clip, name)
        self._l1, self._l2, self._lr_power = l1, l2, lr_power

    def _state(self) -> Sequence[Accumulator]:
        return [Accumulator("squared", "SquaredAccumOut"), Accumulator("linear", "LinearAccumOut")]

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        return {"l1": self._l1, "l2": self._l2, "lr_power": self._lr_power}


class DpsgdOptimizer(Optimizer):
    """SGD on gradients that are clipped to the norm `clip`, plus noise of `sigma / batch_size`."""

    _operator = rules.dpsgd

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        clip: float = 0.9,
        batch_size: float = 0.999,
        sigma: float = 1e-8,
        parameter_list: Parameters = None,
    ) -> None:
        super().__init__(learning_rate, parameter_list)
        self._clip, self._batch_size, self._sigma = clip, batch_size, sigma
        self._seed: int | None = None

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        return {
            "clip": self._clip,
            "batch_size": self._batch_size,
            "sigma": self._sigma,
            "seed": self._seed,
        }
