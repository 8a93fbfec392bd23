"""Mixed precision: casts put products, and the activations between them, in bfloat16.

Whatever is seen from outside stays float32: parameters, gradients, fetches and the state of loops.
"""

import dataclasses
from collections.abc import Collection, Iterator

import torch

from refluid.ir import Annotation, Block, Operator, Program, Variable, VarType, as_list
from refluid.ir.dataflow import reads, walk, writes
from refluid.ops import precision
from refluid.ops.autodiff import backward
from refluid.ops.precision import Policy
from refluid.ops.tensor.creation import cast

NAME = "bfloat16_pass"
_LOW, _FULL = VarType.BF16, VarType.FP32

POLICY = Annotation[Policy | None]("mixed precision", None)  # What computes in bfloat16.


def policy_for(program: Program, device: torch.device) -> Policy | None:
    """None unless the user has asked for bfloat16, and the device has it."""
    policy = POLICY.of(program) or (Policy() if precision.requested() else None)
    if not (policy and precision.usable(device)):
        return None
    black = (op for op in walk(program.global_block().ops) if op.type in policy.black)
    return dataclasses.replace(
        policy, black_results=frozenset(n for op in black for n in writes(op))
    )


def _is_black(op: Operator, policy: Policy) -> bool:
    named = not policy.black_names.isdisjoint(reads(op) + writes(op))
    return named or not policy.black_results.isdisjoint(writes(op))


def exact_names(program: Program, policy: Policy | None) -> set[str]:
    """What the black-listed operators read and write. Keeping these keeps them out of fusions."""
    ops = walk(program.global_block().ops) if policy else ()
    return {n for op in ops if policy and _is_black(op, policy) for n in reads(op) + writes(op)}


def _named_elsewhere(program: Program) -> Iterator[str]:
    """The names that a loop, a branch or a backward pass may use other than through a plain slot."""
    for op in walk(program.global_block().ops):
        if op.sub_blocks or op.type == backward.type:
            yield from (*reads(op), *writes(op), *op.input_arg_names, *op.output_arg_names)
        for value in op.attrs.values() if op.sub_blocks else ():
            items = as_list(value)
            yield from (item for item in items if isinstance(item, str))


class _Lowering:
    """Rewrites one block, in order."""

    def __init__(self, block: Block, policy: Policy, pinned: Collection[str]) -> None:
        self.block, self.policy, self.pinned = block, policy, pinned
        self.ops: list[Operator] = []
        self.low: set[str] = set()  # Names whose value is now in bfloat16.
        self.rounded: set[str] = set()  # Pinned names that were computed in it.
        self.copies: dict[str, str] = {}  # Each name's present value, in the other type.
        self.count = 0

    def _is_float(self, name: str) -> bool:
        variable = self.block.find(name)
        return variable is not None and variable.is_tensor and variable.dtype == _FULL

    def _twin(self, name: str, dtype: VarType) -> str:
        twin = f"{name}@{dtype.label}_{self.block.idx}_{len(self.block.vars)}"
        return Variable(
            self.block, name=twin, spec=self.block.resolve(name).spec.with_dtype(dtype)
        ).name

    def _cast(self, op: Operator, source: str, target: str, dtype: VarType) -> None:
        slots = {"X": [source]}, {"Out": [target]}
        self.ops.append(
            Operator(self.block, cast.type, *slots, {"out_dtype": int(dtype)}, op.role, op.source)
        )

    def _given(self, op: Operator, name: str, low: bool) -> str:
        if not self._is_float(name) or (name in self.low) == low:
            return name
        if name not in self.copies:
            dtype = _LOW if low else _FULL
            self.copies[name] = self._twin(name, dtype)
            self._cast(op, name, self.copies[name], dtype)
        return self.copies[name]

    def _slots_to_lower(self, op: Operator) -> Collection[str]:
        floats = {slot: [*filter(self._is_float, names)] for slot, names in op.inputs.items()}
        floats = {slot: names for slot, names in floats.items() if names}
        result = op.output(op.definition.results[0].name) if op.definition.results else []
        if (
            op.sub_blocks
            or _is_black(op, self.policy)
            or not (result and all(map(self._is_float, result)))
        ):
            return ()
        computed = {
            s: [n for n in names if not self.block.resolve(n).persistable]
            for s, names in floats.items()
        }
        arriving = {
            s: all(n in self.low or n in self.rounded for n in names)
            for s, names in computed.items()
            if names
        }
        return self.policy.lowered_slots(op.type, floats, arriving)

    def add(self, op: Operator) -> None:
        lowered = self._slots_to_lower(op)
        for slot in op.definition.inputs:
            if slot.accepts and slot.name in op.inputs:
                op.inputs[slot.name] = [
                    self._given(op, n, slot.name in lowered) for n in op.inputs[slot.name]
                ]
        self.ops.append(op)
        for name in writes(op):
            self.low.discard(name)
            self.rounded.discard(name)
            self.copies.pop(name, None)
        if not lowered:
            return
        self.count += 1
        # Results after the first are statistics, which follow their own inputs.
        names = op.outputs[op.definition.results[0].name]
        for index, name in enumerate(names):
            if (
                name in self.pinned
                or name not in self.block.vars
                or self.block.vars[name].persistable
            ):
                names[index] = self._twin(name, _LOW)
                self._cast(op, names[index], name, _FULL)
                self.rounded.add(name)
            else:
                self.low.add(name)


def lower_precision(program: Program, policy: Policy, kept: Collection[str]) -> int:
    """Rewrite the Executor's own copy of a program, and count the operators that take bfloat16."""
    pinned, count = {*kept, *_named_elsewhere(program)}, 0
    for block in program.blocks:
        lowering = _Lowering(block, policy, pinned)
        for op in block.ops:
            lowering.add(op)
        block.ops = lowering.ops
        count += lowering.count
    program.touch()
    return count
