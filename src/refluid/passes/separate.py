"""Giving each value its own name, so that patterns can match across `reshape(inplace=True)`."""

import collections
from collections.abc import Collection

from refluid.errors import RefluidError
from refluid.ir import Block, Operator, Spec, Variable
from refluid.ir.attributes import complete
from refluid.ir.dataflow import overwrites, reads, walk, writes
from refluid.ops.autodiff import backward


def _result_spec(op: Operator, name: str) -> Spec:
    """A variable is declared as its last value, so an earlier one's Spec must be worked out."""
    block, definition = op.block, op.definition
    inputs = {slot: list(map(block.resolve, names)) for slot, names in op.inputs.items()}
    unknown = Spec(dtype=block.resolve(name).dtype)
    try:
        inferred = block.infer(definition, inputs, complete(definition, op.attrs))
    except RefluidError:  # An input is itself declared as a later value.
        return unknown
    for slot, specs in zip(definition.results, inferred, strict=True):
        if name in op.output(slot.name):
            return dict(zip(op.output(slot.name), specs, strict=False)).get(name, unknown)
    return unknown


def _pinned(block: Block) -> set[str]:
    """The names whose values are told apart by more than the order of the block's operators."""
    names: set[str] = set()
    for op in block.ops:
        touched = set(writes(op))
        names |= touched.union(reads(op)) if op.sub_blocks else touched.difference(overwrites(op))
    for op in walk(block.ops):
        if op.type == backward.type:
            lists = (op.attrs.get(key, ()) for key in ("stop_gradients", "clipped", "checkpoints"))
            names.update(op.inputs["X"], *lists)
    return names


def separate_values(block: Block, kept: Collection[str]) -> int:
    """Rename all values of a temporary but the last, except those in `kept`. Gives how many."""
    writers = collections.Counter(name for op in block.ops for name in writes(op))
    reused = [block.resolve(name) for name, count in writers.items() if count > 1]
    pinned = _pinned(block).union(kept) if reused else set()
    later = {
        variable.name: writers[variable.name]
        for variable in reused
        if variable.is_tensor and not variable.persistable and variable.name not in pinned
    }
    current: dict[str, str] = {}
    for op in block.ops if later else ():
        for name in current.keys() & op.input_arg_names:
            op._rename_input(name, current[name])
        for name in later.keys() & writes(op):
            later[name] -= 1
            current.pop(name, None)
            if later[name]:
                current[name] = fresh = f"{name}@{writers[name] - later[name]}"
                earlier = Variable(block, name=fresh, spec=_result_spec(op, name))
                earlier.stop_gradient = block.resolve(name).stop_gradient
                op._rename_output(name, fresh)
    return sum(writers[name] - 1 for name in later)
