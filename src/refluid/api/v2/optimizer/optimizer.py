"""The Optimizer of Paddle 2: `step`, schedulers, and groups of parameters."""

import contextlib
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np
import torch

from refluid.api.v2.optimizer.scheduler import LRScheduler
from refluid.api.v2.tensor import get_default_dtype
from refluid.build.parameters import state
from refluid.build.tensor.creation import fill_constant
from refluid.build.training import optimizer as fluid
from refluid.build.training.backward import Named
from refluid.build.training.clipping import require_clip
from refluid.build.training.optimizer import Clip, Parameters
from refluid.build.training.regularizers import L2DecayRegularizer, WeightDecayRegularizer
from refluid.build.training.support import Pair, current_block
from refluid.errors import ArgumentError, MissingValueError, ProgramError, ShapeError, listing
from refluid.ir import (
    Operator,
    Program,
    Variable,
    as_dtype,
    default_main_program,
    in_dygraph_mode,
    unique_name,
)

Rate: TypeAlias = float | LRScheduler
Decay: TypeAlias = float | WeightDecayRegularizer | None

_SCHEDULER = "LR_Scheduler"


def _regularizer(decay: Decay) -> Any:
    return L2DecayRegularizer(float(decay)) if isinstance(decay, numbers.Real) else decay


def _listed(parameters: Iterable[Any], argument: str) -> list[Any]:
    if isinstance(parameters, Variable | Mapping) or not isinstance(parameters, Iterable):
        raise ArgumentError(
            f"{argument} must be a list, but it is a {type(parameters).__name__}",
            fix="pass model.parameters(), or put brackets around a single one",
        )
    return list(parameters)


class Optimizer(fluid.Optimizer):
    """Updates `parameters`: tensors, or dicts that hold some as "params" with settings of their own.

    A group's "learning_rate" is a factor on the optimizer's. That and the group's weight decay
    replace what a ParamAttr said.
    """

    # What else a group may set. The optimizer keeps each as `_<name>`.
    _group_settings: ClassVar[tuple[str, ...]] = ()

    _learning_rate: Any

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        if not isinstance(learning_rate, numbers.Real | LRScheduler):
            raise ArgumentError(
                f"learning_rate must be a number or an LRScheduler, but it is {learning_rate!r:.60}",
                fix="take a schedule from paddle.optimizer.lr",
            )
        given = None if parameters is None else _listed(parameters, "`parameters`")
        if not given and in_dygraph_mode():
            raise ArgumentError(
                "in imperative mode an optimizer must be told which parameters to train",
                fix="pass parameters=model.parameters()",
            )
        rate: Any = learning_rate
        fluid.Optimizer.__init__(self, rate, given, _regularizer(weight_decay), grad_clip, name)
        self._dtype = as_dtype(get_default_dtype())
        self._param_groups: list[Any] = self._parameter_list or []
        self._group_of: dict[str, int] = {}
        if given and isinstance(given[0], Mapping):
            self._parameter_list, self._param_groups = [], []
            for group in given:
                self._add_param_group(group)

    def _add_param_group(self, param_group: Mapping[str, Any]) -> None:
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise ArgumentError(
                f'each group of parameters must be a dict with "params", not {param_group!r:.60}'
            )
        members = param_group["params"]
        members = [members] if isinstance(members, Variable) else _listed(members, '"params"')
        if twice := [param.name for param in members if param.name in self._group_of]:
            raise ArgumentError(f"`{twice[0]}` is in more than one group of parameters")
        if param_group.get("grad_clip") is not None:
            require_clip(param_group["grad_clip"], "a group's grad_clip")
        for param in members:
            self._group_of[param.name] = len(self._param_groups)
            param.optimize_attr = {"learning_rate": param_group.get("learning_rate", 1.0)}
            if "weight_decay" not in self._group_settings:
                decay = param_group.get("weight_decay", self.regularization)
                param.regularizer = _regularizer(
                    0.0 if decay is None and self.regularization else decay
                )
        self._parameter_list = [*(self._parameter_list or ()), *members]
        self._param_groups.append({**param_group, "params": members})

    @contextlib.contextmanager
    def _set_for(self, group: Mapping[str, Any]) -> Iterator[None]:
        keys = (key for key in ("grad_clip", *self._group_settings) if key in group)
        theirs = {f"_{key}": group[key] for key in keys}
        ours = {name: getattr(self, name) for name in theirs}
        vars(self).update(theirs)
        try:
            yield
        finally:
            vars(self).update(ours)

    def _by_group(self, pairs: Iterable[Pair]) -> Iterator[tuple[Mapping[str, Any], list[Pair]]]:
        members: dict[int | None, list[Pair]] = {}
        for pair in pairs:
            members.setdefault(self._group_of.get(pair[0].name), []).append(pair)
        for index, found in members.items():
            yield {} if index is None else self._param_groups[index], found

    def apply_gradients(self, params_grads: Iterable[Pair]) -> list[Operator]:
        updates = []
        with torch.no_grad():
            for group, pairs in self._by_group(params_grads):
                with self._set_for(group):
                    updates += super().apply_gradients(pairs)
        return updates

    def step(self) -> None:
        """Imperative mode: update the parameters from the gradients that `backward` left."""
        self.apply_gradients(self._computed_gradients(self._imperative_parameters("step")))

    def minimize(  # type: ignore[override]
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameters: Parameters = None,
        no_grad_set: Iterable[Named] | None = None,
    ) -> tuple[list[Operator], list[Pair]]:
        """In a Program, differentiate `loss` and update. In imperative mode, `step`."""
        return super().minimize(loss, startup_program, parameters, no_grad_set)

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Imperative mode: forget the gradients that the parameters have gathered."""
        for param in self._imperative_parameters("clear_grad"):
            if not param.stop_gradient:
                param.clear_gradient(set_to_zero)

    def _computed_gradients(self, parameters: Iterable[Any]) -> list[Pair]:
        """Any tensor that takes a gradient can be trained, not only a Parameter."""
        pairs = ((param, param._grad_ivar()) for param in parameters if not param.stop_gradient)
        found = [(param, grad) for param, grad in pairs if grad is not None]
        for param, _ in found:
            param.persistable = True  # So that no other tensor shares the memory that is updated.
        return found

    def get_lr(self) -> float:
        """The learning rate of the next step."""
        rate: Any = self._learning_rate
        return float(rate() if isinstance(rate, LRScheduler) else rate)

    def set_lr(self, value: float) -> None:
        """Imperative mode: take this learning rate from now on."""
        self._imperative_parameters("set_lr")
        if isinstance(self._learning_rate, LRScheduler):
            raise ProgramError(
                "set_lr cannot change a learning rate that a scheduler gives",
                fix="call the scheduler's `step`, or make the optimizer with a number",
            )
        self._learning_rate = float(value)

    def _create_global_learning_rate(self) -> None:
        program = default_main_program()
        self._scaled_rates = {}
        if in_dygraph_mode():
            self._learning_rate_map[program] = fill_constant(
                [1], self._dtype, self.get_lr(), name="rate"
            )
        elif program not in self._learning_rate_map:
            name = unique_name.generate("learning_rate")
            self._learning_rate_map[program] = state(name, [1], self._dtype, self.get_lr())
            if isinstance(self._learning_rate, LRScheduler):
                program.schedules = {**program.schedules, name: self._learning_rate}
                vars(program).update(
                    lr_sheduler=self._learning_rate, lr_scheduler=self._learning_rate
                )

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Imperative mode: go on from what `state_dict` gave. Nothing changes unless all fits."""
        parameters = [
            p for p in self._imperative_parameters("set_state_dict") if not p.stop_gradient
        ]
        for group, pairs in self._by_group((param, None) for param in parameters):
            with self._set_for(group):
                self._create_accumulators(current_block(), [param for param, _ in pairs])
        # A name's last number only counts the optimizers that the process made before.
        saved = {
            key.rpartition("_")[0]: value
            for key, value in state_dict.items()
            if not isinstance(value, Mapping)
        }
        ours = {key.rpartition("_")[0]: value for key, value in self._all_accumulators().items()}
        if (lacking := ours.keys() - saved.keys()) and (spare := saved.keys() - ours.keys()):
            raise MissingValueError(
                f"the optimizer's saved state lacks `{min(lacking)}`",
                details=[f"it has instead: {listing(sorted(spare)[:3])}"],
                fix="load it into the same kind of optimizer, over parameters of the same names; "
                "to build a model again in one process, do so under paddle.utils.unique_name.guard()",
            )
        arrays = {key: np.atleast_1d(np.asarray(saved[key])) for key in ours.keys() & saved.keys()}
        for key, array in arrays.items():
            if list(array.shape) != ours[key].shape:
                raise ShapeError(
                    f"`{key}` was saved with the shape {list(array.shape)}, but here it is {ours[key].shape}",
                    fix="load the state of an optimizer of this very model",
                )
        if isinstance(self._learning_rate, LRScheduler) and _SCHEDULER in state_dict:
            self._learning_rate.set_state_dict(state_dict[_SCHEDULER])
        for key, array in arrays.items():
            ours[key].set_value(array)

    set_dict = set_state_dict
