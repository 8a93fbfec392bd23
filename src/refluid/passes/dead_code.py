"""Removing what neither the fetches nor any lasting effect depends on."""

from collections.abc import Iterable

from refluid.ir import Block, Operator, Program
from refluid.ir.dataflow import has_effect, is_persistable, overwrites, reads, walk, writes
from refluid.ops.autodiff import backward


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
