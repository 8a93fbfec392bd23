"""Evaluating with parameters that are averaged over recent steps."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from refluid.api.fluid import layers
from refluid.build.parameters import state
from refluid.build.training.optimizer import Optimizer
from refluid.build.training.support import require_static, shared, training_only
from refluid.ir import (
    OpRole,
    Parameter,
    Program,
    Variable,
    default_main_program,
    emit,
    emit_all,
    program_guard,
    unique_name,
)
from refluid.ops.update import averages as ops

_SUMS = "sum_1", "sum_2", "sum_3"
_COUNTS = "num_accumulates", "old_num_accumulates", "num_updates"


def _averaged_parameters() -> list[Parameter]:
    return [p for p in default_main_program().all_parameters() if p.do_model_average is not False]


class _Swapping:
    """Puts averages in place of the parameters, and the parameters back."""

    def _build_programs(
        self,
        parameters: Sequence[Variable],
        total_and_weight: Callable[[Variable], tuple[Variable, Variable]],
    ) -> None:
        self.apply_program, self.restore_program = Program(), Program()
        for param in parameters:
            backup = unique_name.generate(f"{param.name}.tmp")
            with program_guard(self.apply_program):
                own = shared(param)
                layers.assign(own, shared(param, backup))
                emit(ops.average_or_keep, own, *total_and_weight(param), into=own)
            with program_guard(self.restore_program):
                layers.assign(shared(param, backup), shared(param))

    @contextlib.contextmanager
    def apply(self, executor: Any, need_restore: bool = True) -> Iterator[None]:
        """Inside the block the parameters hold their averages."""
        executor.run(self.apply_program)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Any) -> None:
        """Give the parameters the values that they had before `apply`."""
        executor.run(self.restore_program)


class ModelAverage(_Swapping, Optimizer):
    """Averages each parameter over a sliding window. Make it after `minimize`.

    The window is `average_window_rate` times the steps so far, kept within the two limits.
    """

    def __init__(
        self,
        average_window_rate: float,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        regularization: Any = None,
        name: str | None = None,
    ) -> None:
        require_static("ModelAverage")
        super().__init__(0.0, regularization=regularization, name=name)
        self.average_window = average_window_rate
        self.min_average_window, self.max_average_window = min_average_window, max_average_window
        parameters = _averaged_parameters()
        with training_only():
            for param in parameters:
                self._accumulate(param)
        self._build_programs(parameters, self._total_and_weight)

    def _accumulate(self, param: Variable) -> None:
        kept = {name: self._add_accumulator(name, param) for name in _SUMS}
        kept |= {name: self._add_accumulator(name, param, "int64", shape=[1]) for name in _COUNTS}
        emit_all(
            ops.average_accumulates,
            param,
            *kept.values(),
            into={f"out_{name}": variable for name, variable in kept.items()},
            average_window=self.average_window,
            min_average_window=self.min_average_window,
            max_average_window=self.max_average_window,
        )

    def _total_and_weight(self, param: Variable) -> tuple[Variable, Variable]:
        def added(names: Sequence[str]) -> Variable:
            return layers.sums([shared(self._get_accumulator(name, param)) for name in names])

        return added(_SUMS), added(_COUNTS[:2])


class ExponentialMovingAverage(_Swapping):
    """average = decay * average + (1 - decay) * param, corrected for its start at zero.

    With the Variable `thres_steps`, the decay is at most (1 + thres_steps) / (10 + thres_steps).
    """

    _step_counter_name = "@EMA_STEP_COUNTER@"

    def __init__(
        self, decay: float = 0.999, thres_steps: Variable | None = None, name: str | None = None
    ) -> None:
        require_static("ExponentialMovingAverage")
        self._decay_var = state("scheduled_ema_decay_rate", [1], "float32", decay)
        if thres_steps is not None:
            with training_only(OpRole.LRSched):
                steps = layers.cast(thres_steps, "float32")
                layers.assign(layers.clip((steps + 1) / (steps + 10), 0, decay), self._decay_var)
        self._parameters = _averaged_parameters()
        self._ema_vars = {
            p.name: state(unique_name.generate(f"{name or ''}{p.name}_ema"), p.shape, p.dtype)
            for p in self._parameters
        }
        self._build_programs(self._parameters, self._total_and_weight)

    def _total_and_weight(self, param: Variable) -> tuple[Variable, Variable]:
        steps = layers.cast(state(self._step_counter_name, [1], "int64"), "float32")
        return shared(self._ema_vars[param.name]), 1 - shared(self._decay_var) ** steps

    def update(self) -> None:
        """Have each run of the program update the averages. Call it after `minimize`."""
        averages = list(self._ema_vars.values())
        with training_only():
            layers.autoincreased_step_counter(self._step_counter_name).belong_to_optimizer = True
            if averages:
                inputs = averages, self._parameters, self._decay_var
                emit_all(ops.moving_average, *inputs, into={"AverageOut": averages})
