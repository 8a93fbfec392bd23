"""Positions that no kept position attends to need not be computed.

Where a slice keeps only the first positions of a stack of self-attention layers, and all of the
layers have one mask, that mask says at each run how many positions matter. The stack's inputs are
cut there.

A mask lowers a score, and a large score can outweigh it. So each run proves that none does: a key
is hidden only if the mask puts it further below the best than any two scores can differ. By
Cauchy-Schwarz a score is at most |q| |k|, and those are bounded by the weights and by the length of
the layer's input. That is known for the result of a layer norm, and is measured otherwise.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from refluid.ir import OPERATORS, Operator, Variable, VarType, emit
from refluid.ir.dataflow import reads, writes
from refluid.ops.fused.attention import fused_dot_attention
from refluid.ops.fused.linear import fc
from refluid.ops.math.activation import scale
from refluid.ops.nn.normalization import layer_norm
from refluid.ops.tensor import slicing
from refluid.ops.tensor.reshape import reshape2, transpose2
from refluid.passes.graph import Graph
from refluid.passes.inference.frozen import Frozen, FrozenGraph
from refluid.passes.matcher import attributes_of
from refluid.passes.rows import END, Axes, cut_inputs, region_before, row_axes, window_of

NAME = "padding_trim_pass"

_UNDERFLOW = 110.0  # exp(-110) is 0 in float32.
_ROUNDING = 1.01  # Room for the rounding of the scores, and of their bound.


class _Bound(NamedTuple):
    """A vector's length is at most `gain` times that of the same position of `x`, plus `offset`."""

    x: Variable
    gain: float
    offset: float


def _position_axes(graph: Graph, op: Operator, axis: int, rank: int) -> Axes | None:
    """As `row_axes`, with attention, and without what could make a hidden position NaN."""
    if not all(graph.is_steady(name, op) for name in reads(op)):
        return None
    if op.definition is fused_dot_attention:
        masked = [mask.ndim >= 3 for mask in graph.operands(op, "Bias")] == [True]
        fits = masked and (axis, rank) == (2, 4) and not attributes_of(op)["dropout_prob"]
        return dict.fromkeys("QKV", axis) if fits else None
    if op.definition.pointwise and op.definition.precision != "any":
        return None
    return row_axes(graph, op, axis, rank)


def _head_bound(graph: FrozenGraph, heads: Variable) -> _Bound | None:
    """For any one head of transpose(reshape(fc(x))), which is [batch, heads, positions, width]."""
    turn = graph.maker(heads, transpose2.type, "transpose")
    split = turn and graph.maker(graph.operands(turn, "X")[0], reshape2.type, "reshape")
    product = split and graph.maker(graph.operands(split, "X")[0], fc.type)
    if not (turn and split and product) or turn.attrs["axis"] != [0, 2, 1, 3]:
        return None
    x, *parameters = graph.operands(product, "Input", "W", "Bias")
    values = [value for value in map(graph.value, parameters) if value is not None]
    shape, attrs = attributes_of(split)["shape"], attributes_of(product)
    if len(values) < len(parameters) or attrs["activation_type"] or len(reads(split)) > 1:
        return None
    if (x.ndim, attrs["in_num_col_dims"], len(shape), shape[:2]) != (3, 2, 4, [0, 0]):
        return None
    weight = values[0].unflatten(1, shape[2:]).transpose(0, 1)
    squares = weight.mT @ weight
    if not squares.isfinite().all():
        return None
    gain = torch.linalg.eigvalsh(squares).max().clamp(min=0).sqrt()  # The largest singular value.
    return _Bound(x, float(gain), sum(float(bias.norm()) for bias in values[1:]))


def _known_length(graph: FrozenGraph, x: Variable) -> float | None:
    """The most that a position of `x` can measure, if it comes from a layer norm."""
    factor = 1.0
    if (op := graph.maker(x, scale.type)) and len(reads(op)) == 1 and not op.attrs.get("bias"):
        factor, (x,) = abs(attributes_of(op)["scale"]), graph.operands(op, "X")  # Dropout's.
    norm = graph.maker(x, layer_norm.type)
    if norm is None or attributes_of(norm)["begin_norm_axis"] != 2:
        return None
    gain, bias = (graph.value(next(iter(norm.input(slot)), None)) for slot in ("Scale", "Bias"))
    if gain is None or bias is None or attributes_of(norm)["epsilon"] <= 0:
        return None
    return factor * float(math.sqrt(gain.numel()) * gain.abs().max() + bias.norm())


class _Scores(NamedTuple):
    """No score of a layer is further from 0 than `factor` times the bounds of `q` and `k`."""

    factor: float
    q: _Bound
    k: _Bound
    length: float | None  # The most that a position of their input measures, if that is known.


def _score_bound(graph: FrozenGraph, attention: Operator) -> _Scores | None:
    q, k, v = (_head_bound(graph, heads) for heads in graph.operands(attention, "Q", "K", "V"))
    if not (q and k and v and q.x is k.x is v.x):
        return None
    return _Scores(abs(attributes_of(attention)["scale"]), q, k, _known_length(graph, q.x))


def _provable_stack(
    graph: FrozenGraph, cuts: dict[Operator, Axes]
) -> tuple[dict[Operator, Axes], list[_Scores]]:
    """The stack ends at a layer that has no bound, and at an input that must be measured whole."""
    layers = (
        op
        for op in region_before(graph, cuts, _position_axes)
        if op.definition is fused_dot_attention
    )
    bounds = {op: _score_bound(graph, op) for op in layers}
    measured = {bound.q.x.name for bound in bounds.values() if bound and bound.length is None}

    def within(graph: Graph, op: Operator, axis: int, rank: int) -> Axes | None:
        ends = (op in bounds and bounds[op] is None) or not measured.isdisjoint(writes(op))
        return None if ends else _position_axes(graph, op, axis, rank)

    stack = region_before(graph, cuts, within) if bounds else {}
    return stack, [bound for op, bound in bounds.items() if bound and op in stack]


def _use(op_type: str, *inputs: Variable, **attrs: Any) -> Variable:
    return emit(OPERATORS[op_type], *inputs, **attrs)


def _peak(x: Variable, *axes: int, keep: bool = True) -> Variable:
    return _use("reduce_max", x, dim=axes, keep_dim=keep)


def _margin(scores: list[_Scores], inputs: list[Variable]) -> Variable:
    """How far below the best a key's mask must be, for its weight to be 0 whatever the scores.

    It is NaN, which hides nothing, if an input is not finite: a hidden NaN reaches every position.
    """
    terms = [
        _use("scale", _use("reduce_sum", _use("square", x), reduce_all=True), scale=0.0)
        for x in inputs
    ]
    known = [0.0]
    for factor, q, k, length in scores:
        if length is not None:
            known.append(factor * (q.gain * length + q.offset) * (k.gain * length + k.offset))
            continue
        squares = _use("reduce_sum", _use("square", q.x), dim=[2])
        longest = _use("sqrt", _peak(squares, 0, 1, keep=False))
        q_most, k_most = (_use("scale", longest, scale=b.gain, bias=b.offset) for b in (q, k))
        terms.append(_use("scale", _use("elementwise_mul", q_most, k_most), scale=factor))
    least = 2 * _ROUNDING * float(np.max(known)) + _UNDERFLOW
    return _use("scale", emit(OPERATORS["sum"], terms), scale=2 * _ROUNDING, bias=least)


def _positions_needed(mask: Variable, margin: Variable, kept: int) -> Variable:
    """One more than the last key that the first `kept` queries see, or more than there are.

    If those keys, as queries, see any other key, nothing is proved and all positions are needed.
    """
    queries, keys, every = mask.ndim - 2, mask.ndim - 1, range(mask.ndim)
    best = _peak(mask, keys)
    # In a row that is all masked, the scores are rounded as coarsely as the mask is large.
    room = _use("elementwise_add", _use("scale", _use("abs", best), scale=_ROUNDING - 1), margin)
    hidden = _use("less_than", mask, _use("elementwise_sub", best, room))
    sees = _use("scale", _use("cast", hidden, out_dtype=VarType.FP32), scale=-1.0, bias=1.0)
    sees = _peak(sees, *range(1, queries)) if queries > 1 else sees  # In any head.
    first = _peak(_use("slice", sees, axes=[queries], starts=[0], ends=[kept]), queries)
    place = _use("cumsum", _use("scale", first, scale=0.0, bias=1.0), axis=keys)
    is_kept = _use("clip", _use("scale", place, scale=-1.0, bias=kept + 1.0), min=0.0, max=1.0)
    live = _use("elementwise_max", first, is_kept)
    as_queries = _use("transpose2", live, axis=[*range(queries), keys, queries])
    seen = _peak(_use("elementwise_mul", sees, as_queries), queries)
    leaks = _peak(_use("elementwise_sub", seen, live), keys)
    needed = _peak(
        _use("elementwise_mul", _use("elementwise_max", live, leaks), place), *every, keep=False
    )
    # A mask with one key stands for any number of them.
    is_all = _use(
        "cast",
        _use("greater_equal", needed, _peak(place, *every, keep=False)),
        out_dtype=VarType.FP32,
    )
    beyond = _use("scale", is_all, scale=END // 2)
    return _use("cast", _use("elementwise_max", needed, beyond), out_dtype=VarType.INT32)


def _cut(x: Variable, axes: list[int], end: Variable) -> Variable:
    starts, ends = [0] * len(axes), [-1] * len(axes)
    return emit(
        slicing.slice,
        x,
        axes=axes,
        starts=starts,
        ends=ends,
        infer_flags=ends,
        ends_tensor_list=[end] * len(axes),
    )


def _trim(graph: FrozenGraph, cuts: dict[Operator, Axes], kept: int) -> bool:
    stack, scores = _provable_stack(graph, cuts)
    layers = [op for op in stack if op.definition is fused_dot_attention]
    masks = {mask for op in layers for mask in graph.operands(op, "Bias")}
    if len(masks) != 1:
        return False
    inside = {name for op in stack for name in writes(op)}
    given = (x for op, axes in stack.items() for x in graph.operands(op, *axes))
    inputs = list(dict.fromkeys(x for x in given if x.name not in inside))
    (mask,) = masks
    if any(x.dtype != VarType.FP32 for x in (mask, *inputs)):
        return False
    with graph.emitting(like=layers[0]) as replacement:
        end = _positions_needed(mask, _margin(scores, inputs), kept)
        short_mask = _cut(mask, [mask.ndim - 2, mask.ndim - 1], end)
    for op in layers:
        graph.redirect(op, "Bias", 0, short_mask.name)
    for op, slices in cut_inputs(graph, stack, lambda x, axis: _cut(x, [axis], end)).items():
        replacement += [*slices, op]
    graph.replace(stack, replacement)
    return True


def _prefixes(graph: FrozenGraph) -> dict[tuple[str, int], dict[Operator, int]]:
    """For each variable and axis, the slices that keep nothing beyond a fixed end, with that end."""
    found: dict[tuple[str, int], dict[Operator, int]] = {}
    for op in graph.ordered():
        window = window_of(op) if op.definition is slicing.slice else None
        if window and window[0] > 0 and 0 <= window[1] < window[2] < END:
            found.setdefault((op.inputs["Input"][0], window[0]), {})[op] = window[2]
    return found


def trim_padding(model: Frozen) -> int:
    count = 0
    for graph in model.graphs({fused_dot_attention.type}):
        for (name, axis), ends in _prefixes(graph).items():
            if _trim(graph, {cut: {"Input": axis} for cut in ends}, max(ends.values())):
                x = graph.block.resolve(name)
                x.spec = x.spec.with_dim(axis, None)
                count += 1
        graph.store()
    return count
