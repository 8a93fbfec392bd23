"""Running a step once more, as it was written, to learn where each value came from.

A replay leaves no trace: it draws the same random numbers, updates copies, and is handed what
readers, the user's functions and other workers gave the first time.
"""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from refluid.errors import RefluidError
from refluid.ir import Operator, Program, Spec
from refluid.ir.dataflow import overwrites, reads, writes
from refluid.ops.context import Run
from refluid.ops.support import spec_of
from refluid.runtime.feeds import Feeds
from refluid.runtime.finite import flaw_of
from refluid.runtime.plan import Plan, PlanRun, advance
from refluid.runtime.steps import Step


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


class _CutShort(RefluidError):
    """The replay has come to an effect that the run never completed."""


def random_state(device: torch.device) -> torch.Tensor:
    return torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()


def _set_random_state(state: torch.Tensor, device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.set_rng_state(state, device)
    else:
        torch.set_rng_state(state)


class Replay:
    """What a second run of a step has shown."""

    def __init__(
        self,
        program: Program,
        run: PlanRun,
        feeds: Feeds,
        random: torch.Tensor | None,
        past_updates: bool = False,
    ) -> None:
        """Replay `run` on `program`, which becomes the replay's own, from the `random` state."""
        self.facts: dict[str, Fact] = {}
        self.failed: Fact | None = None  # Stands for the result that was never computed.
        self.error: RefluidError | None = None
        self._count = 0
        self._effects = {kind: collections.deque(each) for kind, each in run.effects.items()}
        plan, now = Plan(program, feeds, run.plan.fetches, self._observed), random_state(run.device)
        try:
            _set_random_state(now if random is None else random, run.device)
            with plan.modes():
                again = plan.start(feeds, run.scope, run.device, on_copies=past_updates)
                advance(plan.reversible, again)
                advance(plan.irreversible if past_updates else [], again)
        except _CutShort:
            pass
        except RefluidError as error:
            self.error = error
        finally:
            _set_random_state(now, run.device)

    def _repeat_effect(self, op: Operator, run: Run) -> None:
        if not self._effects.get(op.type):
            raise _CutShort(op.type)
        results: Sequence[Any] = self._effects[op.type].popleft()
        run.values.update(zip(overwrites(op), results, strict=False))

    def _observed(self, op: Operator, step: Step) -> Step:
        def observed(run: Run) -> None:
            inputs = {name: self._fact(name, run) for name in reads(op)}
            try:
                if op.definition.effect:
                    self._repeat_effect(op, run)
                else:
                    step(run)
            except RefluidError:
                self.failed = self.failed or Fact("", None, None, op, inputs, self._count)
                raise
            self._count += 1
            for name in writes(op):
                if not op.sub_blocks or self.facts.get(name) is inputs.get(name):
                    value = run.values.get(name)
                    self.facts[name] = Fact(
                        name, spec_of(value), flaw_of(value), op, inputs, self._count
                    )

        return observed

    def _fact(self, name: str, run: Run) -> Fact:
        if name not in self.facts:
            value = run.values.get(name)
            self.facts[name] = Fact(name, spec_of(value), flaw_of(value))
        return self.facts[name]
