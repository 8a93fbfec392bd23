"""The operators that compute each row alone, so that rows which are dropped later can go earlier."""

import heapq
from collections.abc import Callable, Mapping
from typing import TypeAlias

from refluid.ir import Operator, Variable
from refluid.ir.dataflow import reads, writes
from refluid.ops.tensor.reshape import reshape2, transpose2
from refluid.passes.graph import Graph, Position
from refluid.passes.matcher import attributes_of

END = 2**31 - 1  # Beyond any size.

Axes: TypeAlias = dict[str, int]  # For each input slot that has the rows, their axis.
RowRule: TypeAlias = Callable[[Graph, Operator, int, int], Axes | None]


def operand_slots(op: Operator) -> list[str]:
    """The slots that a pointwise operator takes element by element."""
    return [slot.name for slot in op.definition.inputs if not slot.optional]


def _broadcast_axes(graph: Graph, op: Operator, axis: int, rank: int) -> Axes | None:
    axes, start = {}, attributes_of(op).get("axis", -1)
    for slot in operand_slots(op):
        (operand,) = graph.operands(op, slot)
        if operand.ndim > rank:
            return None
        own = axis - (start if start >= 0 and operand.ndim < rank else rank - operand.ndim)
        if 0 <= own < operand.ndim:
            axes[slot] = own
    return axes


def row_axes(graph: Graph, op: Operator, axis: int, rank: int) -> Axes | None:
    """Where the rows along `axis` of `op`'s result are in its inputs. None if it mixes them."""
    definition, attrs = op.definition, attributes_of(op)
    if definition.random and (attrs.get("fix_seed") or op.input("Seed")):
        return None  # Fewer rows would draw other numbers from the seed.
    if definition.pointwise:
        return _broadcast_axes(graph, op, axis, rank)
    if definition.mixes_from and axis < attrs[definition.mixes_from]:
        return {definition.inputs[0].name: axis}
    if definition.kernel is transpose2.kernel:
        return {"X": attrs["axis"][axis] % rank}
    if definition.kernel is reshape2.kernel and len(reads(op)) == 1:
        return {"X": axis} if attrs["shape"][: axis + 1] == [0] * (axis + 1) else None
    return None


def _axis_wanted(graph: Graph, name: str, region: Mapping[Operator, Axes]) -> int | None:
    """The axis on which every reader of `name` takes only the kept rows, if there is one."""
    wanted: set[int | None] = set()
    for reader in graph.readers[name]:
        if reader not in region or graph.producer(name, reader) is None:
            return None
        wanted.update(region[reader].get(s) for s, names in reader.inputs.items() if name in names)
    return wanted.pop() if len(wanted) == 1 else None


def region_before(
    graph: Graph, cuts: Mapping[Operator, Axes], rule: RowRule
) -> dict[Operator, Axes]:
    """The operators, in order, whose rows reach the rest of the program only through `cuts`.

    `rule` is `row_axes`, or one like it. The time taken is that of the region, not of the block.
    """
    region, seen = dict(cuts), set(cuts)
    pending: list[tuple[Position, Operator]] = []

    def visit_inputs(op: Operator) -> None:
        for x in graph.operands(op, *region[op]):
            maker = graph.producer(x.name, op)
            if maker is not None and maker not in seen:
                seen.add(maker)
                heapq.heappush(pending, (graph.latest_first(maker), maker))

    for cut in cuts:
        visit_inputs(cut)
    while pending:
        _, op = heapq.heappop(pending)
        name, *others = writes(op)
        result = graph.block.resolve(name)
        axis = None if others or graph.is_pinned(name) else _axis_wanted(graph, name, region)
        plain = all(
            graph.is_ranked(x) and not x.lod_level
            for x in [result, *map(graph.block.resolve, reads(op))]
        )
        if (
            axis is not None
            and plain
            and axis < result.ndim
            and (axes := rule(graph, op, axis, result.ndim))
        ):
            region[op] = axes
            visit_inputs(op)
    return {op: axes for op, axes in reversed(region.items()) if op not in cuts}


def cut_inputs(
    graph: Graph, region: Mapping[Operator, Axes], cut: Callable[[Variable, int], Variable]
) -> dict[Operator, list[Operator]]:
    """Give the region what `cut` emits of each of its inputs. For each operator, what must precede it."""
    inside = {name for op in region for name in writes(op)}
    shared: dict[tuple[str, int], Variable] = {}
    emitted = {}
    for op, axes in region.items():
        with graph.emitting(like=op) as emitted[op]:
            for slot, axis in axes.items():
                (x,) = graph.operands(op, slot)
                if x.name in inside:
                    x.spec = x.spec.with_dim(axis, None)
                    continue
                rows = shared[x.name, axis] if (x.name, axis) in shared else cut(x, axis)
                if graph.is_steady(x.name, op):
                    shared[x.name, axis] = rows
                graph.redirect(op, slot, 0, rows.name)
    return emitted


def window_of(op: Operator) -> tuple[int, int, int] | None:
    """(axis, start, end) of a slice with fixed bounds on one axis."""
    attrs = attributes_of(op)
    if (
        len(reads(op)) != 1
        or not len(attrs["axes"]) == len(attrs["starts"]) == len(attrs["ends"]) == 1
    ):
        return None
    (axis,), (start,), (end,) = attrs["axes"], attrs["starts"], attrs["ends"]
    end = END if end == 0 and attrs["decrease_axis"] else end  # The index -1 ends at 0.
    return (axis, start, min(end, END)) if axis >= 0 else None
