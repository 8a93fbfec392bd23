"""A Program, planned once for some feeds and fetches, and run many times."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from refluid.ir import Block, Operator, Program, VarType
from refluid.ir.dataflow import free_inputs, is_persistable, overwrites, reads, walk, writes
from refluid.ops.context import Run, plain_kernels
from refluid.passes import optimize_for_run
from refluid.passes.dead_code import remove_dead_code
from refluid.runtime.sources import missing_sources
from refluid.runtime.steps import Step, compile_step, own, unshared_from
from refluid.runtime.tape import Tape, Treatment, treat
from refluid.values import Scope, TensorArray


def _arrays(block: Block) -> list[str]:
    return [name for name, var in block.vars.items() if var.type == VarType.LOD_TENSOR_ARRAY]


def _last_uses(ops: Sequence[Operator], kept: Collection[str]) -> dict[Operator, list[str]]:
    last = {name: op for op in ops for name in (*reads(op), *writes(op)) if name not in kept}
    frees: dict[Operator, list[str]] = {op: [] for op in ops}
    for name, op in last.items():
        frees[op].append(name)
    return frees


def _stop_recording(run: Run) -> None:
    torch.set_grad_enabled(False)
    run.watched.clear()


def _detached(run: Run, name: str, value: torch.Tensor) -> torch.Tensor:
    return value.detach() if value.requires_grad else value


class Plan:
    """Straight-line steps that free each value after its last use.

    A plan holds no values, so threads can share it. What a run writes to persistable variables
    reaches the scope only when the run has succeeded; an optimizer's updates alone are in place.
    """

    def __init__(
        self,
        program: Program,
        feeds: Collection[str],
        fetches: Sequence[str],
        optimize: bool = True,
    ) -> None:
        self.program = program.copy(lambda op: op.type not in ("feed", "fetch"))
        self.fetches = fetches
        block = self.program.global_block()
        remove_dead_code(self.program, fetches)
        if optimize:
            optimize_for_run(self.program, feeds, fetches)
        ops = list(walk(block.ops))
        self.tape = Tape(block)
        self.updated = {name for op in ops if op.definition.in_place for name in writes(op)}
        self.loads = {
            name: op for name, op in free_inputs(block, fetches).items() if name not in feeds
        }
        self.fed_state = [name for name in feeds if is_persistable(block, name)]
        self.stores = {
            name
            for op in ops
            if not op.definition.in_place
            for name in writes(op)
            if is_persistable(op.block, name)
        }.union(self.fed_state)
        self.arrays = _arrays(block)
        self.inner = {
            inner: ([self._step(op, ()) for op in inner.ops], _arrays(inner))
            for inner in self.program.blocks[1:]
        }
        self.steps: list[Step] = []
        for op, frees in _last_uses(block.ops, self.stores.union(fetches)).items():
            self.steps.append(self._step(op, frees))
            if self.tape.ends_in(op):
                self.steps.append(_stop_recording)

    def _step(self, op: Operator, frees: Sequence[str]) -> Step:
        exposed = (
            []
            if op.sub_blocks or op in self.tape.passes
            else sorted(self.updated.intersection(reads(op)))
        )
        treatments: dict[str, list[Treatment]] = {}
        for name in overwrites(op):
            memory = [own] if name in self.stores else [unshared_from(exposed)] if exposed else []
            treatments[name] = [*memory, *self.tape.treatments.get(name, ())]
        return compile_step(op, treatments, frees)

    def start(self, feeds: Mapping[str, Any], scope: Scope, device: torch.device) -> "PlanRun":
        """A run with all of its inputs in place."""
        run = PlanRun(self, scope, device)
        values = run.values
        for name in self.arrays:
            values[name] = TensorArray(scope.read(name) or () if name in self.stores else ())
        values.update(feeds)
        for name in self.fed_state:
            values[name] = treat(own, run, name, values[name])
        for name in self.loads:
            values[name] = value = scope.read(name)
            if value is None:
                raise missing_sources(self.program, self.loads, feeds, scope)
        for name, pending in self.tape.treatments.items():
            if name in values:
                for treatment in pending:
                    values[name] = treat(treatment, run, name, values[name])
        return run

    def execute(self, feeds: Mapping[str, Any], scope: Scope, device: torch.device) -> list[Any]:
        """Run once, and give the fetched values."""
        token = plain_kernels.set(self.tape.second_order)
        try:
            with torch.set_grad_enabled(bool(self.tape.passes)):
                run = self.start(feeds, scope, device)
                for step in self.steps:
                    step(run)
        finally:
            plain_kernels.reset(token)
        values = run.values
        for name in self.stores:
            if values.get(name) is not None:
                scope.write(name, treat(_detached, run, name, values[name]))
        return [values.get(name) for name in self.fetches]


class PlanRun(Run):
    """The temporaries of one run."""

    def __init__(self, plan: Plan, scope: Scope, device: torch.device) -> None:
        super().__init__(device)
        self.plan = plan
        self.scope = scope

    def block(
        self, block: Block, given: Mapping[str, Any] | None = None, results: Sequence[str] = ()
    ) -> list[Any]:
        values, (steps, arrays) = self.values, self.plan.inner[block]
        hidden = {name: values.pop(name) for name in values.keys() & block.vars.keys()}
        values.update({name: TensorArray() for name in arrays})
        for name, value in (given or {}).items():
            for treatment in self.plan.tape.treatments.get(name, ()):
                value = treat(treatment, self, name, value)
            values[name] = value
        for step in steps:
            step(self)
        found = [values.get(name) for name in results]
        for name in block.vars:
            values.pop(name, None)
            if name not in hidden:
                self.watched.pop(name, None)
        values.update(hidden)
        return found
