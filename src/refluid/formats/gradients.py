"""Paddle saves a gradient operator for each forward one. refluid has one `backward` for them all."""

import re
from collections.abc import Sequence

from refluid.ir import FLOATS, GRAD_SUFFIX, Block, Operator, OpRole, Program
from refluid.ir.dataflow import walk
from refluid.ops.autodiff import backward

_DERIVATIVE = re.compile(r"_grad\d?$")
_SEEDS = ("fill_constant", "fill_any_like", "fill_constant_batch_size_like")


def is_derivative(op: Operator) -> bool:
    return op.type != backward.type and _DERIVATIVE.search(op.type) is not None


def _source(gradient: str) -> str:
    return re.sub(r"^(grad/)+", "", gradient.partition(GRAD_SUFFIX)[0])


def _is_whole(gradient: str) -> bool:
    """Not one of the terms that Paddle adds up afterwards."""
    return gradient.endswith(GRAD_SUFFIX) and gradient.count(GRAD_SUFFIX) == 1


def _is_seed(op: Operator) -> bool:
    written = op.output_arg_names
    return op.type in _SEEDS and len(written) == 1 and _is_whole(written[0])


def _end_of_pass(ops: Sequence[Operator], start: int) -> int:
    """The gradient of `scale` or `sum` is no `*_grad` operator, but it writes only gradients."""
    written: set[str] = set()
    for index in range(start, len(ops)):
        op, names = ops[index], ops[index].output_arg_names
        fresh = all(GRAD_SUFFIX in name and name not in written for name in names)
        if not (is_derivative(op) or (names and fresh and not op.role & OpRole.Optimize)):
            return index
        written.update(names)
    return len(ops)


def _one_operator(block: Block, seeds: Sequence[Operator], rest: Sequence[Operator]) -> Operator:
    seeded = [op.output_arg_names[0] for op in seeds]
    reached = {
        _source(name)
        for op in walk([*seeds, *rest])
        for name in op.output_arg_names
        if GRAD_SUFFIX in name
    }
    gradients = {
        _source(name): name
        for op in rest
        for name in op.output_arg_names
        if _is_whole(name) and block.has_var(_source(name)) and block.var(_source(name)).is_tensor
    }
    # The file does not say what was marked stop_gradient: it is whatever got no gradient.
    floats = {v.name for v in block.program.list_vars() if v.dtype in FLOATS and v.is_tensor}
    stops = sorted(name for name in floats - reached if GRAD_SUFFIX not in name)
    inputs = {"Targets": [*map(_source, seeded)], "X": list(gradients), "TargetGrads": seeded}
    attrs = {"seeded": list(range(len(seeded))), "stop_gradients": stops}
    outputs = {"Grads": list(gradients.values())}
    return Operator(block, backward.type, inputs, outputs, attrs, OpRole.Backward)


def _is_plain(op: Operator) -> bool:
    """Not a second derivative, and not seeded with a variable of the user's."""
    incoming = [n for slot, names in op.inputs.items() if GRAD_SUFFIX in slot for n in names]
    return all(name.count(GRAD_SUFFIX) == 1 for name in incoming)


def collapse_gradients(program: Program) -> Program:
    """The program with one operator for each backward pass, or as it is if a pass is not plain.

    Then its gradient operators are refused when it runs: gradients clipped on their way back and
    recomputed segments cannot be told from the file with certainty.
    """
    block = program.global_block()
    for op in walk(block.ops):
        if op.type == "backward":  # Files have the operator under this name too.
            op.type = backward.type
    if not any(map(is_derivative, block.ops)):
        return program
    ops, index = [], 0
    while index < len(block.ops):
        if not _is_seed(block.ops[index]):
            ops.append(block.ops[index])
            index += 1
            continue
        end = _end_of_pass(block.ops, index)
        span, index = block.ops[index:end], end
        seeds, rest = [op for op in span if _is_seed(op)], [op for op in span if not _is_seed(op)]
        if not all(map(_is_plain, rest)):
            return program
        ops += [*seeds, _one_operator(block, seeds, rest)]
    if any(map(is_derivative, ops)):
        return program
    block.ops = ops
    return program.copy(lambda op: True)  # Without the sub-blocks of the gradients of loops.
