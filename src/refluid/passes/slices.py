"""Rows that a slice drops need not be computed: the slice moves up past whatever works row by row."""

from collections.abc import Collection
from typing import Any

from refluid.ir import OPERATORS, Operator, Program, Variable, emit
from refluid.ops.fused.linear import fc
from refluid.ops.math.elementwise import elementwise_add
from refluid.ops.nn.dropout import dropout
from refluid.ops.nn.normalization import layer_norm
from refluid.ops.tensor.reshape import squeeze2
from refluid.ops.tensor.slicing import slice
from refluid.passes.graph import Graph
from refluid.passes.matcher import apply_rewrites, attributes_of
from refluid.passes.patterns import Either, Maybe, Op, Var, rewrite

NAME = "slice_hoist_pass"

_ELEMENTWISE = [OPERATORS[name] for name in ("relu", "gelu", "tanh", "sigmoid", "scale")]
_FIRST_ROW_AXIS = {fc.type: "in_num_col_dims", layer_norm.type: "begin_norm_axis"}
_ROWWISE = Either(
    Op([*_ELEMENTWISE, dropout], Var("x"), bind="op"),
    Op([fc, layer_norm], Var("x"), Maybe("weight"), Maybe("bias"), bind="op"),
    Op(elementwise_add, Var("x"), Var("y"), bind="op"),
)


@rewrite(NAME, Op(slice, _ROWWISE, bind="cut"))
def hoist_slice(
    cut: Operator, op: Operator, x: Variable, y: Variable | None = None, **parameters: Any
) -> Variable | None:
    window, attrs = attributes_of(cut), attributes_of(op)
    dropped, axes = window.pop("decrease_axis"), window["axes"]
    free_axes = attrs[_FIRST_ROW_AXIS[op.type]] if op.type in _FIRST_ROW_AXIS else x.ndim
    if (
        not x.is_tensor
        or x.lod_level
        or attrs.get("fix_seed")
        or not all(0 <= a < free_axes for a in axes)
    ):
        return None
    if y is not None and (y.ndim != x.ndim or any(x.shape[a] != y.shape[a] for a in axes)):
        return None
    rows = [emit(slice, operand, **window) for operand in (x, y) if operand is not None]
    result = emit(op.definition, *rows, *parameters.values(), **attrs)
    return emit(squeeze2, result, axes=dropped) if dropped else result


def _merge_equal_slices(program: Program, kept: Collection[str]) -> None:
    graph, first = Graph(program, kept), dict[str, Operator]()
    for op in graph.ordered():
        if op.type == slice.type and graph.producer(op.inputs["Input"][0], op):
            twin = first.setdefault(repr((op.inputs, op.attrs)), op)
            plain = len(op.input_arg_names) == 1 and not graph.is_pinned(twin.outputs["Out"][0])
            if (
                twin is not op
                and plain
                and graph.bypass(op, op.outputs["Out"][0], twin.outputs["Out"][0])
            ):
                graph.remove([op])
    graph.store()


def hoist_slices(program: Program, kept: Collection[str]) -> int:
    """A residual branch brings one slice to its fork twice: as one, it moves on."""
    total = 0
    while count := apply_rewrites(program, [hoist_slice], kept)[NAME]:
        total += count
        _merge_equal_slices(program, kept)
    return total
