"""`paddle.fluid.contrib.optimizer`, of Paddle 2.0."""

from typing import Any

from refluid.api.fluid.training.optimizers import MomentumOptimizer
from refluid.build.training.optimizer import Clip, Parameters, Rate
from refluid.build.training.regularizers import L2DecayRegularizer
from refluid.build.training.rules import Rule
from refluid.errors import UnsupportedError
from refluid.ir import Variable, VarType

__all__ = ["Momentum"]


class Momentum(MomentumOptimizer):
    """Momentum on `rescale_grad` times the gradient. An L2 decay is added after that scaling."""

    def __init__(
        self,
        learning_rate: Rate,
        momentum: float,
        parameter_list: Parameters = None,
        use_nesterov: bool = False,
        regularization: Any = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        name: str | None = None,
    ) -> None:
        self._extra: dict[str, Any] = {"rescale_grad": rescale_grad}
        self._multi_precision = multi_precision
        if isinstance(regularization, L2DecayRegularizer):
            self._extra["regularization_method"] = "l2_decay"
            self._extra["regularization_coeff"] = regularization._regularization_coeff
            regularization = None
        super().__init__(
            learning_rate, momentum, parameter_list, use_nesterov, regularization, grad_clip, name
        )

    def _rule(self, param: Variable) -> Rule:
        if self._multi_precision and param.dtype == VarType.FP16:
            raise UnsupportedError(
                f"refluid keeps no float32 copy of `{param.name}`, which is float16",
                fix="build the network in float32, and use fluid.contrib.mixed_precision.decorate",
            )
        return super()._rule(param).but(**self._extra)
