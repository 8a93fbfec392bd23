"""Giving each value its own name, so that patterns can match across `reshape(inplace=True)`."""

import collections
from collections.abc import Collection, Mapping

from refluid.ir import Block, Operator, Spec, Variable
from refluid.ir.dataflow import overwrites, reads, walk, writes
from refluid.ops.autodiff import backward
from refluid.passes.observed import inferred_specs

NAME = "separate_names_pass"


def _pinned(block: Block) -> set[str]:
    """The names whose values are told apart by more than the order of the block's operators."""
    names: set[str] = set()
    for op in block.ops:
        touched = set(writes(op))
        names |= touched.union(reads(op)) if op.sub_blocks else touched.difference(overwrites(op))
    for op in walk(block.ops):
        if op.type == backward.type:
            lists = (op.attrs.get(key, ()) for key in ("stop_gradients", "clipped", "checkpoints"))
            names.update(op.inputs["X"], op.outputs["Grads"], *lists)
    return names


def _write_to(op: Operator, fresh: Mapping[str, str]) -> None:
    """A variable is declared as its last value, so an earlier one's Spec must be worked out."""
    specs = inferred_specs(op, {}) or {}
    for name, new in fresh.items():
        last = op.block.resolve(name)
        spec = specs.get(name, Spec(dtype=last.dtype))
        Variable(op.block, name=new, spec=spec, stop_gradient=last.stop_gradient)
    op.outputs = {slot: [fresh.get(n, n) for n in names] for slot, names in op.outputs.items()}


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
        op.inputs = {slot: [current.get(n, n) for n in names] for slot, names in op.inputs.items()}
        fresh = {}
        for name in filter(later.__contains__, writes(op)):
            later[name] -= 1
            current.pop(name, None)
            if later[name]:
                fresh[name] = current[name] = f"{name}@{writers[name] - later[name]}"
        if fresh:
            _write_to(op, fresh)
    return sum(writers[name] - 1 for name in later)
