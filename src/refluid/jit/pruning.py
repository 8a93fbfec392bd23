"""Removing what a traced Program computes for nothing, inside its loops and branches too.

Conversion gives a variable to every Python name that a loop or a branch changes, and most of those
are never read again.
"""

import collections
from collections.abc import Iterable

from refluid.build.control.blocks import outer_inputs, outer_outputs
from refluid.ir import Operator, Program
from refluid.ir.dataflow import walk

_LISTS_OF_INPUTS = {"while": "X", "conditional_block": "Input"}


def _own_inputs(op: Operator) -> list[str]:
    """What an operator reads itself. A loop or a branch also lists what its block reads."""
    listed = _LISTS_OF_INPUTS.get(op.type)
    return [name for slot, names in op.inputs.items() if slot != listed for name in names]


def needed_for(
    program: Program, names: Iterable[str], ops: Iterable[Operator] = ()
) -> tuple[set[str], set[Operator]]:
    """The variables and the operators that these depend on, with themselves."""
    writers: dict[str, list[Operator]] = collections.defaultdict(list)
    around: dict[Operator, list[Operator]] = collections.defaultdict(list)
    for op in walk(program.global_block().ops):
        for name in () if op.type in _LISTS_OF_INPUTS else op.output_arg_names:
            writers[name].append(op)
        for inner in (inner for block in op.sub_blocks for inner in block.ops):
            around[inner].append(op)
            if op.type not in _LISTS_OF_INPUTS:  # Its attributes may name any of their results.
                around[op].append(inner)
    variables, kept = set(names), set[Operator]()
    pending = [*ops, *(op for name in variables for op in writers[name])]
    while pending:
        if (op := pending.pop()) not in kept:
            kept.add(op)
            fresh = set(_own_inputs(op)) - variables
            variables |= fresh
            pending += [*around[op], *(writer for name in fresh for writer in writers[name])]
    return variables, kept


def pruned(program: Program, names: Iterable[str], ops: Iterable[Operator] = ()) -> Program:
    """A copy with only what these variables and operators depend on."""
    variables, kept = needed_for(program, names, ops)
    twin = program.copy(kept.__contains__)
    remaining = list(walk(twin.global_block().ops))
    for op in reversed(remaining):
        if op.type in _LISTS_OF_INPUTS:
            (body,) = op.sub_blocks
            op.inputs[_LISTS_OF_INPUTS[op.type]] = [v.name for v in outer_inputs(body)]
            op.outputs["Out"] = [v.name for v in outer_outputs(body)]
    variables.update(
        name for op in remaining for name in (*op.input_arg_names, *op.output_arg_names)
    )
    variables.update(v.name for v in twin.list_vars() if v.is_data or v.persistable)
    for block in twin.blocks:
        block.vars = {name: variable for name, variable in block.vars.items() if name in variables}
    return twin
