"""Momentum with deep gradient compression."""

from collections.abc import Sequence
from typing import Any

from refluid.api.fluid.training.optimizers import MomentumOptimizer
from refluid.build.parameters import state
from refluid.build.training.optimizer import Clip, Parameters, Rate
from refluid.build.training.rules import Accumulator, Rule
from refluid.build.training.support import Pair
from refluid.errors import ArgumentError, UnsupportedError
from refluid.ir import Block, Variable, VarType, emit, emit_all
from refluid.ops.math.activation import scale
from refluid.ops.update.rules import compressed_momentum

_SMALLEST_COMPRESSED = 16384


class DGCMomentumOptimizer(MomentumOptimizer):
    """From `rampup_begin_step` on, only the largest changes to a large parameter are applied.

    The share that is held back goes through `sparsity` in `rampup_step` steps. Workers exchange
    whole gradients, so clipping and compression see their mean, whatever `num_trainers` is.
    """

    def __init__(
        self,
        learning_rate: Rate,
        momentum: float,
        rampup_begin_step: int,
        rampup_step: int = 1,
        sparsity: Sequence[float] = [0.999],
        parameter_list: Parameters = None,
        use_nesterov: bool = False,
        num_trainers: int | None = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        if rampup_begin_step < 0 or rampup_step < 1 or not sparsity:
            raise ArgumentError(
                "DGCMomentumOptimizer needs rampup_begin_step >= 0, rampup_step >= 1 and a sparsity"
            )
        if grad_clip is not None and num_trainers not in (None, 1):
            raise UnsupportedError(
                "DGCMomentumOptimizer does not scale its clipping by num_trainers",
                fix="pass num_trainers=1, and a clip_norm that is divided by their square root",
            )
        super().__init__(
            learning_rate, momentum, parameter_list, use_nesterov, regularization, grad_clip, name
        )
        self._ramp: dict[str, Any] = {
            "rampup_begin_step": rampup_begin_step,
            "rampup_step": rampup_step,
            "sparsity": sparsity,
        }

    def _rule(self, param: Variable) -> Rule:
        return super()._rule(param)._replace(state=[Accumulator("_dgc_u_", "VelocityOut")])

    def _create_accumulators(self, block: Block, parameters: Sequence[Variable]) -> None:
        super()._create_accumulators(block, parameters)
        self._step = state("__dgc_counter__", [1], VarType.FP32, -1)
        emit(scale, self._step, bias=1, into=self._step)

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param, grad = param_and_grad
        if param.spec.size < _SMALLEST_COMPRESSED or grad.type == VarType.SELECTED_ROWS:
            return super()._append_optimize_op(block, param_and_grad)
        velocity = self._get_accumulator("_dgc_u_", param)
        residual = self._add_accumulator("_dgc_v_", param)
        emit_all(
            compressed_momentum,
            *(param, grad, velocity, residual, self._create_param_lr(param_and_grad), self._step),
            into={"ParamOut": param, "VelocityOut": velocity, "ResidualOut": residual},
            **self._rule(param).attributes,
            **self._ramp,
        )
