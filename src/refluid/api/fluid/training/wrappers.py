"""Optimizers that are built around another one."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from refluid.api.fluid import layers
from refluid.build.parameters import state
from refluid.build.training.backward import Named, mark_checkpoints
from refluid.build.training.optimizer import Optimizer, Parameters
from refluid.build.training.support import Pair, number_or_tensor, require_static, training_only
from refluid.errors import ArgumentError, UnsupportedError
from refluid.interrupts import uninterrupted
from refluid.ir import (
    Operator,
    Program,
    Variable,
    current_builder,
    default_startup_program,
    emit_all,
)
from refluid.ops.update import averages as ops


def _require_period(steps: int, argument: str) -> int:
    if not isinstance(steps, int) or steps < 1:
        raise ArgumentError(f"`{argument}` must be a whole number above 0, but it is {steps!r}")
    return steps


class OptimizerWrapper(Optimizer):
    """Leaves to the inner optimizer all that a subclass does not override."""

    def __init__(self, inner_optimizer: Optimizer) -> None:
        require_static(type(self).__name__)
        if not hasattr(inner_optimizer, "minimize"):
            raise ArgumentError(
                f"{type(self).__name__} needs an optimizer to wrap, not {inner_optimizer!r}"
            )
        self.inner_optimizer = self._optimizer = inner_optimizer

    def __getattr__(self, name: str) -> Any:
        if name == "inner_optimizer":  # Only while it is being copied.
            raise AttributeError(name)
        return getattr(self.inner_optimizer, name)

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Parameters = None,
        no_grad_set: Iterable[Named] | None = None,
        callbacks: Sequence[Any] | None = None,
    ) -> list[Pair]:
        inner = self.inner_optimizer
        pairs = inner.backward(loss, startup_program, parameter_list, no_grad_set, callbacks)
        self._after_backward(loss)
        return pairs

    def _after_backward(self, loss: Variable) -> None:
        """For what must change the backward pass."""

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[Operator]:
        return self.inner_optimizer.apply_gradients(params_grads)


class RecomputeOptimizer(OptimizerWrapper):
    """Saves memory: what lies between the checkpoints is computed again for the backward pass."""

    def __init__(self, optimizer: Optimizer) -> None:
        super().__init__(optimizer)
        self._checkpoints: Sequence[Named] | None = None

    def _set_checkpoints(self, checkpoints: Sequence[Named]) -> None:
        self._checkpoints = checkpoints

    def _after_backward(self, loss: Variable) -> None:
        mark_checkpoints(loss.block.program.current_block(), self._checkpoints or ())

    def load(self, stat_dict: Any) -> None:
        raise UnsupportedError(
            "RecomputeOptimizer keeps no state of its own to load",
            fix="load the program's state with fluid.load or fluid.io.load_persistables",
        )


class LookaheadOptimizer(OptimizerWrapper):
    """Every `k` steps slow weights go `alpha` of the way to the parameters, which restart there."""

    def __init__(self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5) -> None:
        super().__init__(inner_optimizer)
        if not 0 <= alpha <= 1:
            raise ArgumentError(f"`alpha` must be from 0 to 1, but it is {alpha}")
        self.alpha, self.k, self.type = alpha, _require_period(k, "k"), "lookahead"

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


class GradientMergeOptimizer(OptimizerWrapper):
    """Updates once in `k_steps` runs, with the sum of their gradients, or with `avg` their mean."""

    def __init__(self, inner_optimizer: Optimizer, k_steps: int = 1, avg: bool = True) -> None:
        super().__init__(inner_optimizer)
        self.k_steps, self.avg = _require_period(k_steps, "k_steps"), avg
        self.type = "gradient_merge"

    def _is_due(self) -> Variable:
        k = state("gradient_merge_k", [1], "int32", self.k_steps)
        step = state("gradient_merge_step", [1], "int32")
        layers.assign(layers.elementwise_mod(layers.increment(step), k), step)
        return layers.equal(step, state("gradient_merge_zero", [1], "int32"))

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[Operator]:
        totals: list[Pair] = []
        updates: list[Operator] = []

        def update() -> None:
            share = 1 / self.k_steps if self.avg else 1
            pairs = [(param, layers.scale(total, share)) for param, total in totals]
            updates.extend(self.inner_optimizer.apply_gradients(pairs))
            for _, total in totals:
                layers.fill_constant(total.shape, total.dtype, 0, out=total)

        with training_only():
            for param, grad in params_grads:
                total = state(f"{param.grad_name}@GradientMerge", param.shape, param.dtype)
                totals.append((param, layers.sums([total, grad], out=total)))
            layers.cond(self._is_due(), update)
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
