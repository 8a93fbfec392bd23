"""Positions that no kept position attends to need not be computed.

Where a slice keeps only the first positions of a stack of attention layers, and all of the layers
have one mask, that mask says at each run how many positions matter. The stack's inputs are cut there.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from refluid.errors import RefluidError
from refluid.ir import OPERATORS, Operator, Variable, VarType, building, emit
from refluid.ir.dataflow import reads, slice_for, writes
from refluid.passes.inference.frozen import Frozen, FrozenGraph
from refluid.passes.matcher import Replacing, attributes_of

NAME = "padding_trim_pass"

# A key whose bias is this far below its row's best has a weight of exactly 0, unless the scores
# themselves differ by nearly as much. Masks use 10,000 or more.
_MASKED = 9000.0

_ATTENTION = "fused_dot_attention"
_POINTWISE = {"relu", "gelu", "tanh", "sigmoid", "swish", "silu", "scale", "cast", "assign"}
_BINARY = {f"elementwise_{name}" for name in ("add", "sub", "mul", "div")}
_FIRST_MIXED_AXIS = {
    "fc": "in_num_col_dims",
    "mul": "x_num_col_dims",
    "layer_norm": "begin_norm_axis",
}

Axes: TypeAlias = dict[str, int]  # For each input slot that has the positions, their axis.


def _input_axes(graph: FrozenGraph, op: Operator, axis: int, rank: int) -> Axes | None:
    """Where the positions are in `op`'s inputs, if those of its result need no later ones."""
    attrs, first = attributes_of(op), op.definition.inputs[0].name if op.definition.inputs else ""
    alone = len(op.input_arg_names) == 1
    if op.type in _POINTWISE or (
        op.type in _FIRST_MIXED_AXIS and axis < attrs[_FIRST_MIXED_AXIS[op.type]]
    ):
        return {first: axis}
    if op.type in _BINARY:
        axes = {}
        for slot, operand in zip("XY", graph.operands(op, "X", "Y"), strict=True):
            start = (
                attrs["axis"] if attrs["axis"] >= 0 and operand.ndim < rank else rank - operand.ndim
            )
            if not 0 < operand.ndim <= rank:
                return None
            if 0 <= axis - start < operand.ndim:
                axes[slot] = axis - start
        return axes
    if (
        op.type in ("reshape", "reshape2")
        and alone
        and attrs["shape"][: axis + 1] == [0] * (axis + 1)
    ):
        return {first: axis}
    if op.type in ("transpose", "transpose2"):
        return {first: attrs["axis"][axis] % rank}
    if op.type == _ATTENTION and axis == rank - 2 and not attrs["dropout_prob"]:
        masks = graph.operands(op, "Bias")
        return dict.fromkeys("QKV", axis) if masks and masks[0].ndim >= 3 else None
    return None


def _prefix(op: Operator) -> tuple[str, int, int] | None:
    """(input, axis, end) of a slice that keeps nothing beyond a fixed place."""
    if op.type != "slice" or len(op.input_arg_names) != 1:
        return None
    attrs = attributes_of(op)
    if (
        len(attrs["axes"]) != 1
        or not 0 <= attrs["starts"][0] < attrs["ends"][0]
        or attrs["axes"][0] < 1
    ):
        return None
    return op.inputs["Input"][0], attrs["axes"][0], attrs["ends"][0]


def _stack_before(graph: FrozenGraph, cuts: dict[Operator, Axes]) -> dict[Operator, Axes]:
    """The operators whose results reach the rest of the program only through these slices."""
    stack = dict(cuts)
    for op in reversed(graph.ordered()):
        results = writes(op)
        if op in cuts or len(results) != 1 or graph.is_pinned(results[0]):
            continue
        result = graph.block.resolve(results[0])
        wanted = {
            stack.get(reader, {}).get(slot)
            for reader in graph.readers[result.name]
            for slot, names in (reader.inputs if reader in stack else {"": results}).items()
            if result.name in names
        }
        axis = wanted.pop() if len(wanted) == 1 else None
        if axis is not None and axis < result.ndim and graph.maker(result, op.type):
            axes = _input_axes(graph, op, axis, result.ndim)
            if axes is not None and not result.lod_level:
                stack[op] = axes
    return {op: axes for op, axes in stack.items() if op not in cuts}


def _use(op_type: str, *inputs: Variable, **attrs: Any) -> Variable:
    return emit(OPERATORS[op_type], *inputs, **attrs)


def _peak(x: Variable, *axes: int, keep: bool = True) -> Variable:
    return _use("reduce_max", x, dim=axes, keep_dim=keep)


def _positions_needed(mask: Variable, kept: int) -> Variable:
    """One more than the last key that the first `kept` queries see.

    If those keys, as queries, see any other key, nothing is proved and all positions are needed.
    """
    queries, keys = mask.ndim - 2, mask.ndim - 1
    limit = _use("scale", _peak(mask, keys), bias=-_MASKED)
    hidden = _use("cast", _use("less_than", mask, limit), out_dtype=VarType.FP32)
    sees = _use("scale", hidden, scale=-1.0, bias=1.0)
    sees = _peak(sees, *range(1, queries)) if queries > 1 else sees  # In any head.
    first = _peak(_use("slice", sees, axes=[queries], starts=[0], ends=[kept]), queries)
    place = _use("cumsum", _use("scale", first, scale=0.0, bias=1.0), axis=keys)
    is_kept = _use("clip", _use("scale", place, scale=-1.0, bias=kept + 1.0), min=0.0, max=1.0)
    live = _use("elementwise_max", first, is_kept)
    as_queries = _use("transpose2", live, axis=[*range(queries), keys, queries])
    seen = _peak(_use("elementwise_mul", sees, as_queries), queries)
    leaks = _peak(_use("elementwise_sub", seen, live), keys)
    needed = _use("elementwise_mul", _use("elementwise_max", live, leaks), place)
    return _use("cast", _peak(needed, *range(mask.ndim), keep=False), out_dtype=VarType.INT32)


def _cut(x: Variable, axes: list[int], end: Variable) -> Variable:
    window: dict[str, Any] = {
        "starts": [0] * len(axes),
        "ends": [-1] * len(axes),
        "infer_flags": [-1] * len(axes),
    }
    return emit(OPERATORS["slice"], x, axes=axes, ends_tensor_list=[end] * len(axes), **window)


def _trim(graph: FrozenGraph, stack: dict[Operator, Axes], kept: int) -> bool:
    block, ops = graph.block, graph.ordered()
    masks = {op.inputs["Bias"][0] for op in stack if op.type == _ATTENTION}
    early = slice_for(ops, masks)
    inside = {name for op in stack for name in writes(op)}
    touched = {name for op in early for name in writes(op)} | {n for op in early for n in reads(op)}
    if len(masks) != 1 or inside & touched or any(len(graph.writers[name]) > 1 for name in touched):
        return False
    mask, block.ops = block.resolve(masks.pop()), list(early)
    with building(Replacing(block)):
        try:
            end = _positions_needed(mask, kept)
        except RefluidError:
            block.ops = ops
            return False
        short_mask = _cut(mask, [mask.ndim - 2, mask.ndim - 1], end)
        shortened: dict[tuple[str, int], Variable] = {}
        for op in (op for op in ops if op not in early):
            for slot, axis in stack.get(op, {}).items():
                x = block.resolve(op.inputs[slot][0])
                if x.name in inside:
                    x.spec = x.spec.with_dim(axis, None)
                    continue
                if (x.name, axis) not in shortened:
                    shortened[x.name, axis] = _cut(x, [axis], end)
                op.inputs[slot] = [shortened[x.name, axis].name]
            if op in stack and op.type == _ATTENTION:
                op.inputs["Bias"] = [short_mask.name]
            block.add(op)
    return True


def _candidates(graph: FrozenGraph) -> Iterator[tuple[Variable, int, dict[Operator, int]]]:
    ends: dict[tuple[str, int], dict[Operator, int]] = {}
    for op in graph.ordered():
        if prefix := _prefix(op):
            ends.setdefault(prefix[:2], {})[op] = prefix[2]
    return ((graph.block.resolve(name), axis, cuts) for (name, axis), cuts in ends.items())


def trim_padding(model: Frozen) -> int:
    if not any(op.type == _ATTENTION for op in model.program.global_block().ops):
        return 0
    graph, count = FrozenGraph(model), 0
    for x, axis, ends in _candidates(graph):
        stack = _stack_before(graph, {cut: {"Input": axis} for cut in ends})
        if _trim(graph, stack, max(ends.values())):
            x.spec = x.spec.with_dim(axis, None)
            graph, count = FrozenGraph(model), count + 1
    return count
