"""What a replay learns: for each value, what it was like and where it came from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from refluid.errors import RefluidError
from refluid.ir import Operator, Spec
from refluid.ir.dataflow import reads, writes
from refluid.ops.context import Run
from refluid.ops.support import spec_of
from refluid.runtime.steps import Step
from refluid.values import Ragged, SelectedRows, dense


@dataclass(eq=False)
class Fact:
    """One value of one variable. A feed's or a stored value's has no operator."""

    name: str
    spec: Spec | None
    flaw: str | None  # "NaN" or "infinity", if it holds one.
    op: Operator | None = None
    inputs: dict[str, "Fact"] = field(default_factory=dict)
    order: int = -1

    def ancestry(self) -> Iterator["Fact"]:
        """This fact and all that it derives from, the latest first."""
        seen, pending = {self}, [self]
        while pending:
            fresh = [fact for fact in pending.pop().inputs.values() if fact not in seen]
            seen.update(fresh)
            pending += fresh
        return iter(sorted(seen, key=lambda fact: (-fact.order, fact.name)))


def _flaw(value: Any) -> str | None:
    if not isinstance(value, torch.Tensor | Ragged | SelectedRows) or dense(value).isfinite().all():
        return None
    return "NaN" if dense(value).isnan().any() else "infinity"


class History:
    """An instrument for a Plan."""

    def __init__(self) -> None:
        self.facts: dict[str, Fact] = {}
        self.failed: Fact | None = None  # Stands for the result that was never computed.
        self._count = 0

    def __call__(self, op: Operator, step: Step) -> Step:
        def observed(run: Run) -> None:
            inputs = {name: self.fact(name, run) for name in reads(op)}
            try:
                step(run)
            except RefluidError:
                self.failed = self.failed or Fact("", None, None, op, inputs, self._count)
                raise
            self._count += 1
            for name in writes(op):
                if not op.sub_blocks or self.facts.get(name) is inputs.get(name):
                    value = run.values.get(name)
                    self.facts[name] = Fact(
                        name, spec_of(value), _flaw(value), op, inputs, self._count
                    )

        return observed

    def fact(self, name: str, run: Run) -> Fact:
        if name not in self.facts:
            value = run.values.get(name)
            self.facts[name] = Fact(name, spec_of(value), _flaw(value))
        return self.facts[name]
