"""Optimizers that average the parameters over the steps of another."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from refluid.api.v2 import tensor
from refluid.api.v2.optimizer import Optimizer
from refluid.build.training.backward import Named
from refluid.build.training.optimizer import Parameters
from refluid.build.training.support import Pair
from refluid.errors import ArgumentError
from refluid.ir import (
    Block,
    Operator,
    Program,
    Variable,
    default_main_program,
    emit_all,
    in_dygraph_mode,
)
from refluid.ops.update import averages as ops
from refluid.values import global_scope

__all__ = ["LookAhead", "ModelAverage"]

_SUMS = "sum_1", "sum_2", "sum_3"
_COUNTS = "num_accumulates", "old_num_accumulates", "num_updates"


class LookAhead(Optimizer):
    """Every k steps, slow += alpha · (fast - slow), and the parameters go on from the slow ones.

    Args:
        inner_optimizer: moves the fast parameters.
        alpha: from 0 to 1.
        k: the steps between two updates of the slow parameters, which start after the first step.
    """

    def __init__(
        self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5, name: str | None = None
    ) -> None:
        if not 0 <= alpha <= 1 or k < 1:
            raise ArgumentError(
                f"LookAhead needs `alpha` from 0 to 1 and a positive `k`, not {alpha} and {k}"
            )
        super().__init__(alpha, inner_optimizer._parameter_list, name=name)
        self.inner_optimizer, self.alpha, self.k = inner_optimizer, alpha, k

    def _create_accumulators(self, block: Block, parameters: Sequence[Variable]) -> None:
        for param in parameters:
            self._add_accumulator("slow", param)
            self._add_accumulator("lookahead_step", param, "int64", shape=[1])

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        fast = param_and_grad[0]
        slow, step = (self._get_accumulator(name, fast) for name in ("slow", "lookahead_step"))
        tensor.assign(step + 1, step)
        first, due = (test.astype(fast.dtype) for test in (step == 1, step % self.k == 0))
        started = first * fast + (1 - first) * slow
        tensor.assign(started + due * self.alpha * (fast - started), slow)
        tensor.assign(due * slow + (1 - due) * fast, fast)

    def step(self) -> None:
        """Imperative mode: a step of the inner optimizer, and of the slow parameters if it is due."""
        self.inner_optimizer.step()
        super().step()

    def minimize(  # type: ignore[override]
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameters: Parameters = None,
        no_grad_set: Iterable[Named] | None = None,
    ) -> tuple[list[Operator], list[Pair]]:
        """In a Program, differentiate `loss` and update. In imperative mode, `step`."""
        updates, pairs = self.inner_optimizer.minimize(
            loss, startup_program, parameters, no_grad_set
        )
        self.apply_optimize(loss, startup_program, pairs)
        return updates, pairs


def _value(variable: Variable) -> Any:
    if in_dygraph_mode():
        return variable.numpy()
    return np.array(global_scope().var(variable.name).get_tensor())


class ModelAverage(Optimizer):
    """Keeps the mean of each parameter over recent steps. Call `step` after the real optimizer's.

    Args:
        average_window_rate: the share of all steps so far that the mean spans.
        parameters: which to average. In a Program, by default all.
        min_average_window, max_average_window: bounds on the number of those steps.
    """

    def __init__(
        self,
        average_window_rate: float,
        parameters: Parameters = None,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        name: str | None = None,
    ) -> None:
        super().__init__(0.0, parameters, name=name)
        self.average_window = average_window_rate
        self.min_average_window, self.max_average_window = min_average_window, max_average_window
        self._averaged: dict[int, Variable] = {}
        self._replaced: list[tuple[Variable, Any]] = []

    def _create_accumulators(self, block: Block, parameters: Sequence[Variable]) -> None:
        for param in parameters:
            self._averaged[id(param)] = param
            for name in _SUMS:
                self._add_accumulator(name, param)
            for name in _COUNTS:
                self._add_accumulator(name, param, "int64", shape=[1])

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        state = {
            name: self._get_accumulator(name, param_and_grad[0]) for name in (*_SUMS, *_COUNTS)
        }
        emit_all(
            ops.average_accumulates,
            param_and_grad[0],
            *state.values(),
            average_window=self.average_window,
            min_average_window=self.min_average_window,
            max_average_window=self.max_average_window,
            into={f"out_{name}": variable for name, variable in state.items()},
        )

    def minimize(  # type: ignore[override]
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameters: Parameters = None,
        no_grad_set: Iterable[Named] | None = None,
    ) -> None:
        """`step`, or in a Program the operators that do so in every run."""
        if in_dygraph_mode():
            return self.step()
        chosen: Any = parameters or self._parameter_list or default_main_program().all_parameters()
        self.apply_optimize(loss, startup_program, [(p, p) for p in chosen if p.trainable])

    @contextlib.contextmanager
    def apply(self, executor: object = None, need_restore: bool = True) -> Iterator[None]:
        """Inside the block each parameter is its mean, and afterwards too unless `need_restore`."""
        self._replaced = []
        for param in self._averaged.values():
            *sums, recent, old, _ = (
                _value(self._get_accumulator(name, param)) for name in (*_SUMS, *_COUNTS)
            )
            if steps := (recent + old).item():
                self._replaced.append((param, _value(param).copy()))
                param.set_value(sum(sums) / steps)
        try:
            yield
        finally:
            if need_restore:
                self.restore()

    def restore(self, executor: object = None) -> None:
        """Put back the values that `apply` replaced."""
        while self._replaced:
            param, value = self._replaced.pop()
            param.set_value(value)
