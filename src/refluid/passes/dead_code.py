"""Removing what neither the fetches nor any lasting effect depends on."""

from collections.abc import Iterable

from refluid.ir import Block, Operator, Program
from refluid.ir.dataflow import has_effect, is_persistable, overwrites, reads, walk, writes
from refluid.ops.autodiff import backward
from refluid.passes.graph import Graph, blocks_with
from refluid.passes.observed import Observed


def _keep_gradients(op: Operator, needed: set[str]) -> None:
    pairs = zip(op.inputs["X"], op.outputs["Grads"], strict=True)
    kept = {x: grad for x, grad in pairs if grad in needed or is_persistable(op.block, grad)}
    op.inputs["X"], op.outputs["Grads"] = list(kept), list(kept.values())


def _trim_inner_gradients(block: Block, fetches: Iterable[str]) -> None:
    ops = list(walk(block.ops))
    inner = [op for op in ops if op.type == backward.type and op.block is not block]
    read = {*fetches, *(name for op in ops for name in op.input_arg_names)} if inner else set()
    for op in inner:
        _keep_gradients(op, read)


def remove_dead_code(program: Program, fetches: Iterable[str]) -> None:
    """Also leaves each backward operator with just the gradients that something reads."""
    block, needed, kept = program.global_block(), set(fetches), []
    _trim_inner_gradients(block, needed)
    for op in reversed(block.ops):
        if op.type == backward.type:
            _keep_gradients(op, needed)
        if not needed.isdisjoint(writes(op)) or has_effect(op):
            kept.append(op)
            needed.difference_update(overwrites(op))
            needed.update(reads(op))
    block.ops = kept[::-1]
    program.touch()


def remove_dead_temporaries(program: Program, observed: Observed) -> None:
    """The same inside loops and branches, where whatever is not a temporary is needed."""
    for graph in (Graph(block, observed) for block in blocks_with(program) if block.idx):
        for op in reversed(graph.ordered()):
            is_unread = all(graph.is_temporary(n) and not graph.readers[n] for n in writes(op))
            if is_unread and not has_effect(op):
                graph.remove([op])
        graph.store()
