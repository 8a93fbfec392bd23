"""A Program, run on tensors so that gradients flow through it."""

from collections.abc import Mapping, Sequence
from typing import Any

from refluid.eager.state import current_place
from refluid.eager.tensor import Tensor, computed
from refluid.ir import Operator, Program
from refluid.ir.dataflow import walk, writes
from refluid.ops.context import Run
from refluid.passes.dead_code import remove_dead_code
from refluid.runtime.plan import Plan
from refluid.runtime.steps import Step
from refluid.runtime.tape import treat
from refluid.values import Scope


def _stopping(op: Operator, step: Step) -> Step:
    """No gradient passes a variable whose `stop_gradient` is set."""
    variables = filter(None, map(op.block.find, op.output_arg_names))
    names = [variable.name for variable in variables if variable.stop_gradient]

    def stop(run: Run) -> None:
        step(run)
        for name in run.values.keys() & names:
            run.values[name] = treat(lambda _, __, x: x.detach(), run, name, run.values[name])

    return stop if names else step


class Runner:
    """`state` holds the tensors that the program's persistable variables stand for."""

    def __init__(
        self,
        program: Program,
        feeds: Sequence[str],
        fetches: Sequence[str],
        state: Mapping[str, Tensor],
        stops: bool = True,
    ) -> None:
        program = program.copy(lambda op: op.type not in ("feed", "fetch"))
        block = program.global_block()
        self._feeds, self._count, self._state = feeds, len(fetches), state
        changed = {name for op in walk(block.ops) for name in writes(op)}
        self._changed = sorted(changed & state.keys())
        for name in state.keys() & block.vars.keys():
            block.vars[name].persistable = False
        self._fetches = [*fetches, *self._changed]
        remove_dead_code(program, self._fetches)
        self._plan = Plan(program, {*feeds, *state}, self._fetches, _stopping if stops else None)

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        given = {**self._state, **dict(zip(self._feeds, inputs, strict=True))}
        values = {name: tensor._data for name, tensor in given.items()}
        run = self._plan.start(values, Scope(), current_place().device)
        for _, step in (*self._plan.reversible, *self._plan.irreversible):
            step(run)
        results: list[Any] = [run.values[name] for name in self._fetches]
        for name, value in zip(self._changed, results[self._count :], strict=True):
            self._state[name]._store(value)
        # A result may be a parameter's own memory, which the next update would change.
        return [
            computed(treat(lambda _, __, x: x.clone(), run, "", value))
            for value in results[: self._count]
        ]
