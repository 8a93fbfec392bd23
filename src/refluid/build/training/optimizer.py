"""Optimizer: the loop that every update rule shares."""

import collections
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from refluid.build.parameters import state
from refluid.build.training.backward import Named, append_backward, require_loss
from refluid.build.training.clipping import (
    GradientClipBase,
    append_gradient_clip_ops,
    error_clip_callback,
    require_clip,
)
from refluid.build.training.merging import merging_updates
from refluid.build.training.regularizers import append_regularization_ops, l2_coefficients
from refluid.build.training.support import (
    LIVE_PARAMETERS,
    Pair,
    current_block,
    training_only,
)
from refluid.errors import ArgumentError, MissingValueError, ProgramError
from refluid.ir import (
    AnyOp,
    Block,
    DTypeLike,
    Operator,
    OpRole,
    Program,
    Variable,
    VarType,
    default_main_program,
    emit,
    emit_all,
    in_dygraph_mode,
    program_guard,
    unique_name,
)
from refluid.ir.garbage import uncollected
from refluid.ops.math.activation import scale
from refluid.ops.update.merging import MERGED

# In imperative mode it may be a schedule, which is called for each step's Variable.
Rate: TypeAlias = float | Variable | Callable[[], Variable]
Parameters: TypeAlias = Iterable[Any] | None
Clip: TypeAlias = GradientClipBase | None


class Accumulator(NamedTuple):
    """State that an optimizer keeps for each parameter, in the variable `<parameter>_<name>_0`."""

    name: str
    output: str | None  # The operator's slot for its new value.
    start: float = 0.0
    shape: Sequence[int] | None = None  # The parameter's by default.


class Optimizer:
    """Turns gradients into updates.

    A subclass names its `_operator`, which takes the parameter, the gradient, the accumulators and
    the learning rate in that order, and gives its `_state` and its `_attributes`. Or, as on Fluid,
    it overrides `_create_accumulators` and `_append_optimize_op`.
    """

    _operator: ClassVar[AnyOp]

    def __init__(
        self,
        learning_rate: Rate,
        parameter_list: Parameters = None,
        regularization: Any = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        if not (isinstance(learning_rate, numbers.Real | Variable) or callable(learning_rate)):
            raise ArgumentError(
                f"learning_rate must be a number or a Variable, but it is {learning_rate!r}"
            )
        if callable(parameter_list) and regularization is None:  # Its place until Fluid 1.7.
            parameter_list, regularization = None, parameter_list
        self.regularization = regularization
        self._learning_rate = learning_rate
        self._parameter_list = None if parameter_list is None else list(parameter_list)
        self._grad_clip = None if grad_clip is None else require_clip(grad_clip, "grad_clip")
        self._name = name
        self._dtype = VarType.FP32
        self._learning_rate_map: dict[Program, Variable] = {}
        if isinstance(learning_rate, Variable):
            self._learning_rate_map[default_main_program()] = learning_rate
        self._scaled_rates: dict[float, Variable] = {}
        self._accumulators: dict[str, dict[str, Any]] = collections.defaultdict(dict)
        self._pending_state: dict[str, Any] = {}  # Loaded for accumulators that do not exist yet.
        if hasattr(self, "_operator"):
            self.type = self._operator.type

    def _state(self) -> Sequence[Accumulator]:
        return ()

    def _attributes(self, param: Variable) -> Mapping[str, Any]:
        return {}

    @uncollected()
    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Parameters = None,
        no_grad_set: Iterable[Named] | None = None,
        *,
        grad_clip: Clip = None,
    ) -> tuple[list[Operator], list[Pair]]:
        """Differentiate `loss` and update the parameters. Gives the updates and the gradients."""
        pairs = self.backward(loss, startup_program, parameter_list, no_grad_set)
        with program_guard(_program_of(loss), startup_program):
            clipped = pairs if grad_clip is None else grad_clip(pairs)
        return self.apply_optimize(loss, startup_program, clipped), pairs

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Parameters = None,
        no_grad_set: Iterable[Named] | None = None,
        callbacks: Sequence[Any] | None = None,
    ) -> list[Pair]:
        """The first half of `minimize`: pair each parameter with its gradient."""
        parameters = list(parameter_list or self._parameter_list or ())
        if in_dygraph_mode():
            return self._computed_gradients(parameters or LIVE_PARAMETERS.values())
        self._dtype = require_loss(loss).dtype
        program = loss.block.program
        frozen = [param for param in program.all_parameters() if not param.trainable]
        callbacks = [error_clip_callback] if callbacks is None else callbacks
        with program_guard(program, startup_program):
            return append_backward(loss, parameters, [*(no_grad_set or ()), *frozen], callbacks)

    def _computed_gradients(self, parameters: Iterable[Any]) -> list[Pair]:
        """In imperative mode, `loss.backward()` has left the gradients on the parameters."""
        pairs = ((param, param._grad_ivar()) for param in parameters if param.trainable)
        return [(param, grad) for param, grad in pairs if grad is not None]

    def apply_optimize(
        self, loss: Variable, startup_program: Program | None, params_grads: Iterable[Pair]
    ) -> list[Operator]:
        """`apply_gradients`, in the program of `loss`."""
        with program_guard(_program_of(loss), startup_program):
            return self.apply_gradients(params_grads)

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[Operator]:
        """The second half of `minimize`: clip, add weight decay, and update."""
        pairs = self._clipped(sorted(params_grads, key=lambda pair: pair[0].name))
        if not in_dygraph_mode():
            decayed = append_regularization_ops(pairs, self.regularization)
            return self._create_optimization_pass(decayed)
        decays = l2_coefficients(pairs, self.regularization) if self._folds_decay(pairs) else {}
        others = [pair for pair in pairs if pair[0] not in decays]
        added = dict(append_regularization_ops(others, self.regularization))
        with merging_updates(decays):
            return self._create_optimization_pass([(p, added.get(p, grad)) for p, grad in pairs])

    def _clipped(self, pairs: list[Pair]) -> list[Pair]:
        return (self._grad_clip or append_gradient_clip_ops)(pairs)

    def _folds_decay(self, pairs: Sequence[Pair]) -> bool:
        """Whether the merged update is sure to run, and may add the L2 decay by itself."""
        plain = type(self)._append_optimize_op is Optimizer._append_optimize_op
        if not (pairs and plain and self._operator.type in MERGED):
            return False
        settings = self._attributes(pairs[0][0])
        tensors = any(isinstance(value, Variable) for value in settings.values())
        return not tensors and settings.get("rescale_grad", 1) == 1

    def _create_optimization_pass(self, parameters_and_grads: Sequence[Pair]) -> list[Operator]:
        block = current_block()
        start = len(block.ops)
        trained = [pair for pair in parameters_and_grads if getattr(pair[0], "trainable", True)]
        with training_only():
            self._create_accumulators(block, [param for param, _ in trained])
            self._create_global_learning_rate()
            for pair in trained:
                if pair[1] is not None:
                    self._append_optimize_op(block, pair)
            self._finish_update(block, parameters_and_grads)
        return block.ops[start:]

    def _create_accumulators(self, block: Block, parameters: Sequence[Variable]) -> None:
        kept = self._state()
        for param in parameters:
            for item in kept:
                self._add_accumulator(item.name, param, fill_value=item.start, shape=item.shape)

    def _append_optimize_op(self, block: Block, param_and_grad: Pair) -> None:
        param, grad = param_and_grad
        kept = [(item.output, self._get_accumulator(item.name, param)) for item in self._state()]
        emit_all(
            self._operator,
            param,
            grad,
            *(variable for _, variable in kept),
            self._create_param_lr(param_and_grad),
            into={"ParamOut": param} | {slot: variable for slot, variable in kept if slot},
            **self._attributes(param),
        )

    def _finish_update(self, block: Block, parameters_and_grads: Sequence[Pair]) -> None:
        """For what must follow all of the updates."""

    def _qualified(self, name: str) -> str:
        return name if self._name is None else f"{self._name}_{name}"

    def _add_accumulator(
        self,
        name: str,
        param: Variable,
        dtype: DTypeLike | None = None,
        fill_value: float = 0.0,
        shape: Sequence[int] | None = None,
        type: VarType | None = None,
        device: str | None = None,
    ) -> Variable:
        """Declare state for a parameter. A second `minimize`, in any program, shares it."""
        name = self._qualified(name)
        known: Variable | None = self._accumulators[name].get(param.name)
        if known is not None and in_dygraph_mode():
            return known
        key = unique_name.generate(f"{param.name}_{name}") if known is None else known.name
        sizes, element = shape or param.shape, param.dtype if dtype is None else dtype
        self._accumulators[name][param.name] = variable = state(key, sizes, element, fill_value)
        variable.belong_to_optimizer = True
        if key in self._pending_state:
            self._accumulators[name][param.name].set_value(self._pending_state.pop(key))
        return variable

    def _get_accumulator(self, name: str, param: Variable) -> Variable:
        found: Variable | None = self._accumulators[self._qualified(name)].get(param.name)
        if found is None:
            raise MissingValueError(f"the optimizer keeps no `{name}` for `{param.name}`")
        return found

    def _all_accumulators(self) -> dict[str, Any]:
        return {v.name: v for by_param in self._accumulators.values() for v in by_param.values()}

    def get_opti_var_name_list(self) -> list[str]:
        """The names of the accumulators."""
        return list(self._all_accumulators())

    def _global_learning_rate(self, program: Program | None = None) -> Variable | None:
        return self._learning_rate_map.get(program or default_main_program())

    def _create_global_learning_rate(self) -> None:
        rate, program = self._learning_rate, default_main_program()
        self._scaled_rates = {}
        if callable(rate):
            if not in_dygraph_mode():
                raise ArgumentError(
                    f"a {type(rate).__name__} can be the learning rate only in imperative mode",
                    fix="pass a number, or a schedule such as fluid.layers.piecewise_decay(...)",
                )
            self._learning_rate_map[program] = rate()
        elif program not in self._learning_rate_map:
            self._learning_rate_map[program] = (
                program.global_block().resolve(rate)
                if isinstance(rate, Variable)
                else state(unique_name.generate("learning_rate"), [1], self._dtype, float(rate))
            )

    def _create_param_lr(self, param_and_grad: Pair) -> Variable | None:
        """The global learning rate times the parameter's own factor."""
        factor = getattr(param_and_grad[0], "optimize_attr", {}).get("learning_rate", 1.0)
        if isinstance(factor, Variable):
            return factor
        rate = self._global_learning_rate()
        if factor != 1 and factor not in self._scaled_rates:
            with training_only(OpRole.Optimize | OpRole.LRSched):
                self._scaled_rates[factor] = emit(scale, rate, scale=factor, name="param_lr")
        return self._scaled_rates.get(factor, rate)

    def clear_gradients(self) -> None:
        """Imperative mode: forget the gradients that the parameters have gathered."""
        for param in self._imperative_parameters("clear_gradients"):
            if param.trainable:
                param.clear_gradient()

    def current_step_lr(self) -> float:
        """Imperative mode: the learning rate of the latest step, or else of the first."""
        self._imperative_parameters("current_step_lr")
        rate: Any = self._learning_rate_map.get(default_main_program(), self._learning_rate)
        rate = rate.current() if callable(rate) else rate
        return float(rate.numpy().item() if hasattr(rate, "numpy") else rate)

    def state_dict(self) -> dict[str, Any]:
        """Imperative mode: the accumulators by name, and the state of a schedule."""
        self._imperative_parameters("state_dict")
        schedule: Any = self._learning_rate
        saved = self._pending_state | self._all_accumulators()
        if hasattr(schedule, "step_num"):
            saved["global_step"] = np.array([schedule.step_num], "int32")
        return saved | ({"LR_Scheduler": schedule.state_dict()} if callable(schedule) else {})

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Imperative mode: go on from what `state_dict` gave."""
        self._imperative_parameters("set_dict")
        schedule: Any = self._learning_rate
        existing, given = self._all_accumulators(), dict(state_dict)
        if missing := sorted(existing.keys() - given.keys()):
            raise MissingValueError(f"the optimizer's saved state lacks `{missing[0]}`")
        if (progress := given.pop("LR_Scheduler", None)) is not None and callable(schedule):
            schedule.set_dict(progress)
        # All that Fluid 1.7 saved of a schedule.
        if (step := given.pop("global_step", None)) is not None and hasattr(schedule, "step_num"):
            schedule.step_num = int(np.asarray(step).item())
        for name, variable in existing.items():
            variable.set_value(given.pop(name))
        self._pending_state = given

    set_state_dict = set_dict

    def _imperative_parameters(self, method: str) -> list[Any]:
        if not in_dygraph_mode():
            raise ProgramError(
                f"Optimizer.{method} works only in imperative mode",
                fix="in a Program the optimizer's state is persistable variables: "
                "fetch them, or use fluid.save and fluid.load",
            )
        return self._parameter_list or list(LIVE_PARAMETERS.values())


def _program_of(loss: Variable) -> Program:
    return default_main_program() if in_dygraph_mode() else loss.block.program
