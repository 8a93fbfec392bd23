"""What lies between a backward pass's checkpoints becomes `recompute` operators."""

from collections.abc import Collection, Iterator, Sequence

from refluid.ir import Block, Operator, Program
from refluid.ir.dataflow import free_inputs, is_persistable, reads, walk, writes
from refluid.ops.autodiff import backward
from refluid.ops.recompute import recompute


def _can_repeat(op: Operator, watched: set[str], clipped: set[str]) -> bool:
    definition, touched = op.definition, reads(op) + writes(op)
    return not (
        op.sub_blocks
        or op.type == backward.type
        or definition.effect
        or definition.in_place
        or definition.amends
        or watched.intersection(writes(op))
        or clipped.intersection(touched)
        or not all(op.block.resolve(name).is_tensor for name in touched if op.block.find(name))
    )


def _stretches(block: Block) -> Iterator[list[Operator]]:
    """Runs of operators up to each checkpoint. What follows the last is needed at once, and stays."""
    passes = [op for op in walk(block.ops) if op.type == backward.type]
    checkpoints, clipped = (
        {name for op in passes for name in op.attrs.get(key, ())}
        for key in ("checkpoints", "clipped")
    )
    watched = {name for op in passes for name in op.inputs["X"]}
    ends = {i for i, op in enumerate(block.ops) if checkpoints.intersection(writes(op))}
    stretch: list[Operator] = []
    for index, op in enumerate(block.ops[: max(ends) + 1] if ends else ()):
        repeatable = _can_repeat(op, watched, clipped)
        if repeatable:
            stretch.append(op)
        if index in ends or not repeatable:
            if len(stretch) > 1:
                yield stretch
            stretch = []


def _wrapped(stretch: Sequence[Operator], needed: set[str]) -> Operator:
    first = stretch[0]
    outer, program = first.block, first.block.program
    inner = Block(program, len(program.blocks), outer.idx)
    program.blocks.append(inner)
    for op in stretch:
        for variable in filter(None, map(outer.find, reads(op) + writes(op))):
            variable.copy_into(inner).persistable = False
        inner.add(Operator(inner, op.type, op.inputs, op.outputs, op.attrs, op.role, op.source))
    written = dict.fromkeys(name for op in stretch for name in writes(op))
    results = [name for name in written if name in needed or is_persistable(outer, name)]
    slots = {"X": list(free_inputs(inner))}, {"Out": results}
    return Operator(outer, recompute.type, *slots, {"sub_block": inner}, first.role, first.source)


def recompute_between_checkpoints(program: Program, fetches: Collection[str]) -> None:
    """Rewrite the Executor's own copy of a program. It hides operators, so it is the last pass."""
    block = program.global_block()
    if not any(op.attrs.get("checkpoints") for op in block.ops):
        return
    stretches = {stretch[-1]: stretch for stretch in _stretches(block)}
    hidden = {op for stretch in stretches.values() for op in stretch}
    needed, ops = set(fetches), []
    for op in reversed(block.ops):
        if op in stretches or op not in hidden:
            ops.append(_wrapped(stretches[op], needed) if op in stretches else op)
            needed.update(reads(ops[-1]))
    block.ops = ops[::-1]
    program.touch()
