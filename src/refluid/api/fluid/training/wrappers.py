"""Optimizers that are built around another one."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from refluid.api.fluid import layers
from refluid.build.parameters import state
from refluid.build.training.optimizer import Optimizer
from refluid.build.training.support import Pair, number_or_tensor, training_only
from refluid.build.training.wrappers import OptimizerWrapper, require_period
from refluid.errors import ArgumentError, UnsupportedError
from refluid.interrupts import uninterrupted
from refluid.ir import (
    Operator,
    Variable,
    current_builder,
    default_startup_program,
    emit_all,
)
from refluid.ops.update import averages as ops


class LookaheadOptimizer(OptimizerWrapper):
    """Every `k` steps slow weights go `alpha` of the way to the parameters, which restart there."""

    def __init__(self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5) -> None:
        super().__init__(inner_optimizer)
        if not 0 <= alpha <= 1:
            raise ArgumentError(f"`alpha` must be from 0 to 1, but it is {alpha}")
        self.alpha, self.k, self.type = alpha, require_period(k, "k"), "lookahead"

    @staticmethod
    def _slow_copy(param: Variable) -> Variable:
        first = default_startup_program().global_block().var(param.name)
        initialize = functools.partial(layers.assign, first)
        return current_builder().declare(f"{param.name}@SLOW", param.spec, initialize)

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[Operator]:
        updates = super().apply_gradients(params_grads)
        step = state("lookahead_step", [1], "int32")
        fast = step.block.all_parameters()
        slow = [self._slow_copy(param) for param in fast]
        k = state("lookahead_k", [1], "int32", self.k)
        alpha = state("lookahead_alpha", [1], "float32", self.alpha)
        with training_only():
            into: dict[str, Any] = {"FastOut": fast, "SlowOut": slow, "StepOut": step}
            emit_all(ops.lookahead, fast, slow, step, k, alpha, into=into)
        return updates


class PipelineOptimizer:
    """Refused: refluid does not split a program across devices."""

    def __init__(
        self,
        optimizer: Optimizer,
        cut_list: Any = None,
        place_list: Any = None,
        concurrency_list: Any = None,
        queue_size: int = 30,
        sync_steps: int = 1,
        start_cpu_core_id: int = 0,
        *,
        num_microbatches: int = 1,
    ) -> None:
        raise UnsupportedError(
            "refluid has no pipeline training, so it has no PipelineOptimizer",
            fix="call the inner optimizer's own minimize; for small batches that add up to a "
            "large one, wrap it in fluid.optimizer.GradientMergeOptimizer",
        )


def extend_with_decoupled_weight_decay(base_optimizer: type[Optimizer]) -> type[Optimizer]:
    """A subclass that takes `weight_decay * param` off each parameter before it updates that."""
    if not (isinstance(base_optimizer, type) and issubclass(base_optimizer, Optimizer)):
        raise ArgumentError(
            f"extend_with_decoupled_weight_decay needs a class of optimizer, not {base_optimizer!r}"
        )

    class OptimizerWithDecoupledWeightDecay(base_optimizer):  # type: ignore[valid-type,misc]
        """`apply_decay_param_fun` says by a parameter's name whether it decays."""

        def __init__(
            self,
            weight_decay: float | Variable,
            apply_decay_param_fun: Callable[[str], bool] | None = None,
            **kwargs: Any,
        ) -> None:
            super().__init__(**kwargs)
            self._coeff = weight_decay
            self._apply_decay_param_fun = apply_decay_param_fun or (lambda name: True)

        def apply_gradients(self, params_grads: Iterable[Pair]) -> Any:
            pairs, wanted = list(params_grads), self._apply_decay_param_fun
            with uninterrupted():
                if chosen := [p for p, grad in pairs if grad is not None and wanted(p.name)]:
                    with training_only():
                        coeff = number_or_tensor("coeff", self._coeff)
                        emit_all(ops.decoupled_decay, chosen, into={"ParamOut": chosen}, **coeff)
                return super().apply_gradients(pairs)

    return OptimizerWithDecoupledWeightDecay
