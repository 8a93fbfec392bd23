"""A run of update operators, with the L2 decay that leads to them, becomes one operator."""

import collections
from collections.abc import Collection
from typing import Any

from refluid.errors import UnsupportedError
from refluid.ir import Block, Operator, Program
from refluid.ir.attributes import complete, refuse_unknown
from refluid.ir.dataflow import has_effect, is_persistable, reads, writes
from refluid.ops.update.merging import MERGED, split_settings


def _is_mergeable(op: Operator) -> bool:
    if op.type not in MERGED:
        return False
    filled = {slot for slot, names in op.inputs.items() if names}
    try:
        refuse_unknown(op.definition, op.attrs, filled)
    except UnsupportedError:  # Left for the plan to report, with the user's line.
        return False
    return filled == {slot.name for slot in MERGED[op.type].inputs}


class _Uses:
    """Where in a block each name is read and written."""

    def __init__(self, block: Block, fetches: Collection[str]) -> None:
        self.block, self.fetches = block, fetches
        self.readers: dict[str, list[int]] = collections.defaultdict(list)
        self.writers: dict[str, list[int]] = collections.defaultdict(list)
        for index, op in enumerate(block.ops):
            for name in reads(op):
                self.readers[name].append(index)
            for name in writes(op):
                self.writers[name].append(index)

    def private_source(self, name: str, reader: int, op_type: str) -> int | None:
        """The operator that computes `name`, if it has that type and only `reader` sees the value."""
        source = max((index for index in self.writers[name] if index < reader), default=None)
        if source is None or name in self.fetches or is_persistable(self.block, name):
            return None
        alone = [index for index in self.readers[name] if index > source] == [reader]
        return source if alone and self.block.ops[source].type == op_type else None

    def changes(self, name: str, after: int, before: int) -> bool:
        return any(after < index < before for index in self.writers[name])


def _fold_decay(uses: _Uses, at: int) -> tuple[float, list[Operator]]:
    """If the update's gradient is `coefficient * param + raw`, give it `raw` instead.

    Gives the coefficient, and the operators that are then of no use.
    """
    ops = uses.block.ops
    update = ops[at]
    (param,), (grad,) = update.inputs["Param"], update.inputs["Grad"]
    added = uses.private_source(grad, at, "sum")
    is_rescaled = update.attrs.get("rescale_grad", 1) != 1
    if is_rescaled or added is None or len(terms := ops[added].inputs["X"]) != 2:
        return 0.0, []
    for term, raw in (terms, terms[::-1]):
        scaled = uses.private_source(term, added, "scale")
        if scaled is None or uses.changes(param, scaled, at) or uses.changes(raw, added, at):
            continue
        scale = ops[scaled]
        plain = scale.input_arg_names == [param] and not scale.attrs.get("bias") and term != raw
        coefficient = scale.attrs.get("scale", 1.0)
        # Even a decay of zero makes a sparse gradient dense, and Adam treats the two differently.
        if plain and (coefficient or uses.block.resolve(raw).is_tensor):
            update.inputs["Grad"] = [raw]
            return coefficient, [scale, ops[added]]
    return 0.0, []


class _Batch:
    """Updates that wait to be put into the block as one."""

    def __init__(self, first: Operator, shared: dict[str, Any]) -> None:
        self.op = Operator(
            first.block, MERGED[first.type].type, {}, {}, shared, first.role, first.source
        )
        self.shared = shared
        self.read: set[str] = set()
        self.written: set[str] = set()

    def can_follow(self, op: Operator) -> bool:
        """Whether these updates, which stood before `op`, may as well come after it."""
        return self.written.isdisjoint(reads(op)) and self.read.isdisjoint(writes(op))

    def takes(self, op: Operator, shared: dict[str, Any]) -> bool:
        alike = MERGED[op.type].type == self.op.type and shared == self.shared
        return alike and self.can_follow(op)

    def add(self, op: Operator, own: dict[str, float]) -> None:
        for ours, theirs in ((self.op.inputs, op.inputs), (self.op.outputs, op.outputs)):
            for slot, names in theirs.items():
                ours.setdefault(slot, []).extend(names)
        for name, value in own.items():
            self.op.attrs.setdefault(name, []).append(value)
        self.read.update(reads(op))
        self.written.update(writes(op))

    def finished(self) -> Operator:
        rates = self.op.inputs.get("LearningRate", [])
        if len(set(rates)) == 1:
            del rates[1:]
        return self.op


def merge_updates(program: Program, fetches: Collection[str]) -> None:
    """Rewrite the Executor's own copy of a program."""
    block = program.global_block()
    updates = {op: index for index, op in enumerate(block.ops) if _is_mergeable(op)}
    if not updates:
        return
    uses = _Uses(block, fetches)
    decays = {op: _fold_decay(uses, index) for op, index in updates.items()}
    folded = {op for _, replaced in decays.values() for op in replaced}
    ops: list[Operator] = []
    batch: _Batch | None = None
    for op in block.ops:
        if op in updates:
            shared, own = split_settings(op.type, complete(op.definition, op.attrs))
            own["regularization_coeff"] += decays[op][0]
            if batch and not batch.takes(op, shared):
                ops.append(batch.finished())
                batch = None
            batch = batch or _Batch(op, shared)
            batch.add(op, own)
        elif op not in folded:
            if batch and (has_effect(op) or op.type == "backward" or not batch.can_follow(op)):
                ops.append(batch.finished())
                batch = None
            ops.append(op)
    block.ops = ops + ([batch.finished()] if batch else [])
    program.touch()
