"""Moving out of a loop what need not wait for a turn of it."""

from collections.abc import Collection

from refluid.ir import Block, Operator, Program, Variable
from refluid.ir.dataflow import reads, walk, writes
from refluid.ops.autodiff import backward
from refluid.ops.control.blocks import conditional_block, recurrent, while_
from refluid.ops.math.products import matmul, matmul_v2
from refluid.ops.nn.embedding import lookup_table, lookup_table_v2
from refluid.passes.graph import Graph, blocks_with
from refluid.passes.matcher import attributes_of
from refluid.passes.observed import Observed
from refluid.passes.rows import operand_slots

NAME = "loop_hoist_pass"
_LOOPS = {while_.type, recurrent.type}


def _can_leave(body: Graph, op: Operator, outer: Block) -> bool:
    """Whether `op` does nothing but compute temporaries, which could as well be made outside."""
    definition = op.definition
    if op.sub_blocks or definition.random or definition.effect or definition.amends:
        return False
    return all(
        body.is_temporary(name)
        and name not in body.observed.gradients  # Each turn's is clipped by itself.
        and len(body.writers[name]) == 1
        and body.block.vars[name].is_tensor
        and outer.find(name) is None
        for name in writes(op)
    )


def _take_invariants(body: Graph, outer: Block, given: Collection[str]) -> list[Operator]:
    """Removes the operators that give the same in each turn, and declares their results outside."""
    invariants = []
    for op in body.ordered():
        varies = any(n in body.block.vars or n in given or body.writers[n] for n in reads(op))
        if not varies and _can_leave(body, op, outer):
            body.remove([op])
            for name in writes(op):
                body.block.vars.pop(name).copy_into(outer)
            invariants.append(op)
    return invariants


def _over_all_steps(body: Graph, op: Operator, steps: Collection[str]) -> dict[str, int] | None:
    """The attributes to change so that `op` takes all steps at once. None if it cannot."""
    definition, attrs = op.definition, attributes_of(op)
    slots = [slot for slot, names in op.inputs.items() if any(name in steps for name in names)]
    if not slots or not all(body.is_ranked(body.block.resolve(name)) for name in reads(op)):
        return None
    if definition in (lookup_table, lookup_table_v2):
        return {} if slots == ["Ids"] and body.operands(op, "Ids")[0].ndim > 1 else None
    if slots != [definition.inputs[0].name]:
        return None
    if definition.mixes_from and attrs[definition.mixes_from] > 0:
        return {definition.mixes_from: attrs[definition.mixes_from] + 1}
    if definition in (matmul, matmul_v2):
        x, y = body.operands(op, "X", "Y")
        return {} if x.ndim >= y.ndim == 2 else None
    if definition.pointwise:
        x, *others = body.operands(op, *operand_slots(op))
        if all(y.ndim < x.ndim for y in others) and attrs.get("axis", -1) >= 0:
            return {"axis": attrs["axis"] + 1}
        return {} if all(y.ndim <= x.ndim for y in others) and attrs.get("axis", -1) < 0 else None
    return None


def _take_input_work(body: Graph, loop: Operator) -> list[Operator]:
    """Removes what an RNN computes from each step's input alone, to be done for all steps at once.

    The results become inputs of the RNN, which have one name outside the block and inside it.
    """
    outer, moved = loop.block, []
    steps = {
        name for name in loop.inputs["inputs"] if name in body.block.vars and not body.writers[name]
    }
    steps -= body.observed.gradients
    for op in body.ordered():
        others = [name for name in reads(op) if name not in steps]
        if any(name in body.block.vars or body.writers[name] for name in others):
            continue
        changed = _over_all_steps(body, op, steps)
        if (
            changed is None
            or not _can_leave(body, op, outer)
            or any(map(body.is_pinned, writes(op)))
        ):
            continue
        body.remove([op])
        op.attrs |= changed
        for name in writes(op):
            spec = body.block.vars[name].spec
            Variable(outer, name=name, spec=spec.with_shape([None, *spec.shape]))
            steps.add(name)
        moved.append(op)
    loop.inputs["inputs"] += [name for op in moved for name in writes(op) if body.readers[name]]
    return moved


def _if_it_turns(loop: Operator, ops: list[Operator]) -> Operator:
    """A `while` may never turn, and then nothing of its body may run, for that could fail."""
    program = loop.block.program
    branch = Block(program, len(program.blocks), loop.block.idx)
    program.blocks.append(branch)
    for op in ops:
        op.block = branch
        branch.add(op)
    inputs, attrs = (
        {"Cond": loop.inputs["Condition"]},
        {"sub_block": branch, "is_scalar_condition": True},
    )
    return Operator(loop.block, conditional_block.type, inputs, {}, attrs, loop.role, loop.source)


def _hoist(loop: Operator, observed: Observed) -> tuple[list[Operator], int]:
    """What goes before the loop, and how many operators have left it."""
    if any(op.type == backward.type for op in walk([loop])):
        return [], 0
    body = Graph(loop.attrs["sub_block"], observed)
    given = {*loop.input("inputs"), *loop.attrs.get("ex_states", ())}
    moved = _take_invariants(body, loop.block, given)
    if loop.type == recurrent.type:
        moved += _take_input_work(body, loop)
    body.store()
    for op in moved:
        op.block = loop.block
    return [_if_it_turns(loop, moved)] if moved and loop.type == while_.type else moved, len(moved)


def hoist_out_of_loops(program: Program, observed: Observed) -> int:
    """Counts the operators that now run once, and not once in each turn."""
    total = 0
    for block in blocks_with(program, _LOOPS):
        ops: list[Operator] = []
        for op in block.ops:
            before, count = _hoist(op, observed) if op.type in _LOOPS else ([], 0)
            ops += [*before, op]
            total += count
        block.ops = ops
    program.touch()
    return total
