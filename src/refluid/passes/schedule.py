"""Putting updates last, so that whatever can fail has run before any weight changes."""

from refluid.ir import Operator, Program
from refluid.ir.dataflow import reads, walk, writes
from refluid.ops.autodiff import backward


def updates_in_place(op: Operator) -> bool:
    return any(inner.definition.in_place for inner in walk([op]))


def delay_updates(program: Program) -> None:
    """Move ahead of the first update each operator that does not depend on an update."""
    block = program.global_block()
    early: list[Operator] = []
    late: list[Operator] = []
    read_late: set[str] = set()
    written_late: set[str] = set()
    for op in block.ops:
        read, written = reads(op), writes(op)
        # A backward pass sees updated weights through the graph, without naming them.
        keeps_order = any(
            inner.type == backward.type or inner.definition.effect for inner in walk([op])
        )
        depends = not (written_late.isdisjoint(read + written) and read_late.isdisjoint(written))
        if updates_in_place(op) or depends or (late and keeps_order):
            late.append(op)
            read_late.update(read)
            written_late.update(written)
        else:
            early.append(op)
    block.ops = early + late
