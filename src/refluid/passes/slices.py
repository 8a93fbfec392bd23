"""Rows that a slice drops need not be computed: it moves up past whatever works row by row."""

import functools

from refluid.ir import Operator, Variable, emit
from refluid.ops.tensor import slicing
from refluid.passes.graph import Graph
from refluid.passes.rows import END, Axes, cut_inputs, region_before, row_axes, window_of

NAME = "slice_hoist_pass"
ROOTS = {slicing.slice.type}


def _without_broadcast(graph: Graph, op: Operator, axis: int, rank: int) -> Axes | None:
    """Of two operands that have the rows, one may have a single row, which stands for them all."""
    axes = row_axes(graph, op, axis, rank)
    return axes if axes and len(axes) == 1 else None


def _rows(start: int, end: int, x: Variable, axis: int) -> Variable:
    return emit(slicing.slice, x, axes=[axis], starts=[start], ends=[end])


def _hoist(graph: Graph, cut: Operator) -> int:
    window = window_of(cut)
    if window is None or window[1:] == (0, END):
        return 0
    axis, start, end = window
    keeps_a_single_row = len(range(1)[start:end]) == 1
    region = region_before(
        graph, {cut: {"Input": axis}}, row_axes if keeps_a_single_row else _without_broadcast
    )
    if not region:
        return 0
    for op, slices in cut_inputs(graph, region, functools.partial(_rows, start, end)).items():
        graph.replace([op], [*slices, op])
    (x,) = graph.operands(cut, "Input")
    x.spec = x.spec.with_dim(axis, None)
    cut.attrs |= {"starts": [0], "ends": [END]}
    if not cut.attrs.get("decrease_axis") and graph.bypass(cut, cut.outputs["Out"][0], x.name):
        graph.remove([cut])
    return len(region)


def hoist_slices(graph: Graph) -> int:
    """Counts the operators that now compute only the rows that are kept."""
    count = sum(_hoist(graph, op) for op in reversed(graph.ordered()) if op.type in ROOTS)
    graph.store()
    return count
