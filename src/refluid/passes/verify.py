"""What must hold after each pass, and whose fault it is when a pass fails."""

import contextlib
import os
from collections.abc import Collection, Iterator

from refluid.errors import ProgramError, RefluidError, listing
from refluid.ir import Program
from refluid.ir.boundary import blame
from refluid.ir.dataflow import free_inputs, is_persistable, reads, walk, writes
from refluid.passes.graph import blocks_with
from refluid.passes.matcher import attributes_of
from refluid.passes.observed import passed_by_name


def _require_known_attributes(program: Program) -> None:
    for op in walk(program.global_block().ops):
        try:
            attributes_of(op)
        except RefluidError as error:
            inputs = {slot: [(name, None) for name in names] for slot, names in op.inputs.items()}
            raise blame(error, op.definition, inputs, op.source) from None


def _flaws(program: Program, fetches: Collection[str]) -> set[str]:
    """A user's program may have some of these. A pass must add none."""
    outer = program.global_block()
    owners = [op for op in walk(outer.ops) if op.sub_blocks]
    given = {name for op in owners for name in passed_by_name(op)}
    flaws = {
        f"`{name}` must be fed"
        for name in free_inputs(outer, fetches)
        if not is_persistable(outer, name)
    }
    for block in blocks_with(program):
        if program.blocks[block.idx] is not block:
            flaws.add(f"block {block.idx} is not the program's")
        if block is not outer:
            unwritten = (free_inputs(block).keys() & block.vars.keys()) - given
            flaws.update(f"`{name}` is read before it is written" for name in unwritten)
        for op in block.ops:
            if op.block is not block:
                flaws.add(f"a {op.type} operator is in another block than its own")
            undeclared = (name for name in (*reads(op), *writes(op)) if block.find(name) is None)
            flaws.update(f"`{name}` is not declared" for name in undeclared)
    return flaws


def _effects(program: Program) -> tuple[list[str], set[str]]:
    """The operators that act outside the program, in order, and the state that it changes."""
    ops = list(walk(program.global_block().ops))
    state = {name for op in ops for name in writes(op) if is_persistable(op.block, name)}
    return [op.type for op in ops if op.definition.effect], state


@contextlib.contextmanager
def checked(name: str, program: Program, fetches: Collection[str]) -> Iterator[None]:
    """Runs the pass `name`. Under REFLUID_VERIFY_PASSES, as in the tests, it checks the result."""
    verifies = os.environ.get("REFLUID_VERIFY_PASSES")
    before = (_flaws(program, fetches), _effects(program)) if verifies else None
    try:
        yield
        if before is not None:
            if flaws := _flaws(program, fetches) - before[0]:
                raise AssertionError(f"after it, {'; '.join(sorted(flaws))}")
            if _effects(program) != before[1]:
                raise AssertionError("it changed the program's effects, or the state that it keeps")
    except Exception as error:
        _require_known_attributes(program)
        raise ProgramError(
            f"refluid's own pass {listing([name])} failed, through no fault of the program",
            details=[f"because: {type(error).__name__}: {error!s:.300}"],
            fix="run with `refluid run --plain`, or inside `with refluid.plain():`, and report this",
        ) from error
