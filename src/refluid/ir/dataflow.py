"""What operators read and write, sub-blocks included. Programs are not SSA: names are reused."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from refluid.ir.block import Block
from refluid.ir.dtypes import VarType
from refluid.ir.operator import Operator
from refluid.ir.table import OPERATORS


def walk(ops: Iterable[Operator]) -> Iterator[Operator]:
    """Each operator, followed by those of its sub-blocks."""
    for op in ops:
        yield op
        for block in op.sub_blocks:
            yield from walk(block.ops)


def _with_inner(own: list[str], op: Operator, names: Callable[[Operator], list[str]]) -> list[str]:
    """`own`, and the outer variables among the `names` of the sub-blocks' operators, each once."""
    for block in op.sub_blocks:
        own += [name for inner in block.ops for name in names(inner) if name not in block.vars]
    return own if len(own) < 2 else list(dict.fromkeys(own))


def reads(op: Operator) -> list[str]:
    """The names that `op` needs from its own block and from those around it."""
    definition = OPERATORS.get(op.type)
    if definition is None:
        own = op.input_arg_names
    else:
        given = op.inputs.get
        own = [name for slot in definition.inputs if slot.accepts for name in given(slot.name, ())]
    return _with_inner(own, op, reads)


def overwrites(op: Operator) -> list[str]:
    """The names whose earlier value nothing can see after `op`."""
    definition = OPERATORS.get(op.type)
    if definition is None:
        return op.output_arg_names
    slots = [output.name for output in definition.results if output.name not in definition.amends]
    return [name for slot in slots for name in op.output(slot)]


def writes(op: Operator) -> list[str]:
    """The names that `op` may change, in whole or in part."""
    definition = OPERATORS.get(op.type)
    if definition is None:
        own = op.output_arg_names
    else:
        made = op.outputs.get
        own = [name for slot in definition.outputs if slot.computed for name in made(slot.name, ())]
    return _with_inner(own, op, writes)


def is_persistable(block: Block, name: str) -> bool:
    variable = block.find(name)
    return variable is not None and variable.persistable


def has_effect(op: Operator) -> bool:
    """Whether running `op` can be seen other than through the temporaries that it computes."""
    return any(
        (inner.type in OPERATORS and inner.definition.effect)
        or any(is_persistable(inner.block, name) for name in writes(inner))
        for inner in walk([op])
    )


def slice_for(
    ops: Sequence[Operator], wanted: Iterable[str], given: Iterable[str] = ()
) -> list[Operator]:
    """The operators that `wanted` depends on, in order, when the values of `given` are at hand."""
    cut = set(given)
    needed, kept = set(wanted) - cut, []
    for op in reversed(ops):
        if not needed.isdisjoint(writes(op)):
            kept.append(op)
            needed.difference_update(overwrites(op))
            needed.update(name for name in reads(op) if name not in cut)
    return kept[::-1]


def free_inputs(block: Block, wanted: Iterable[str] = ()) -> dict[str, Operator | None]:
    """What the block reads before writing it, each with its first reader (None: only `wanted`)."""
    written: set[str] = set()
    free: dict[str, Operator | None] = {}
    for op in block.ops:
        # A loop or a branch may make a value itself before it reads it.
        made_inside = set(writes(op)) if op.sub_blocks else set()
        for name in reads(op):
            if name not in written and (name not in made_inside or _holds_input(block, name)):
                free.setdefault(name, op)
        written.update(writes(op))
    free |= {name: None for name in wanted if name not in written and name not in free}
    return {name: op for name, op in free.items() if not _starts_empty(block, name)}


def _holds_input(block: Block, name: str) -> bool:
    variable = block.find(name)
    return variable is not None and (variable.persistable or variable.is_data)


def _starts_empty(block: Block, name: str) -> bool:
    variable = block.find(name)
    return variable is not None and variable.type == VarType.LOD_TENSOR_ARRAY
