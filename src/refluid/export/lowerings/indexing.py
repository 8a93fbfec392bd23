"""Reading and writing elements at places that a tensor names."""

import numpy as np

from refluid.export.graph import Sym, op, several
from refluid.export.lowerings.reduce import best
from refluid.export.lowerings.shapes import axis_from
from refluid.export.support import (
    along,
    arange,
    as_count,
    at_least_1d,
    decline,
    expand,
    full,
    numpy_type,
    places_of,
    reshape,
    stack,
    total,
    transpose,
    where,
)
from refluid.export.table import lowers


def unwrapped(index: Sym) -> Sym:
    """ONNX would count a negative index from the end. Past the end, it fails as Fluid does."""
    index = index.to(np.int64)
    return index if index.known is not None else op.Where(index < 0, 2**31 - 1, index)


def flat_ids(index: Sym) -> Sym:
    return reshape(unwrapped(index), -1)


@lowers(moves_rows=True)
def gather(x: Sym, index: Sym, axis_: Sym | None, *, axis: int) -> Sym:
    return along(x, axis_from(axis_, axis), flat_ids(index))


lowers("index_select", moves_rows=True)(lambda x, index, *, dim: along(x, dim, flat_ids(index)))
lowers("index_sample")(lambda x, index: op.GatherElements(x, unwrapped(index), axis=1))
lowers("take_along_axis")(lambda x, index, *, Axis: op.GatherElements(x, index, axis=Axis))
lowers("where_index")(lambda condition: transpose(op.NonZero(condition.to(bool)), 1, 0))
lowers("masked_select")(
    lambda x, mask: reshape(x, -1)[places_of(reshape(expand(mask, x.sizes()), -1))]
)
lowers("multiplex")(
    lambda ids, x: op.GatherND(stack(x), stack([flat_ids(ids), arange(x[0].size(0))], 1))
)


@lowers(moves_rows=True)
def gather_nd(x: Sym, index: Sym) -> Sym:
    if index.shape[-1] == 0:
        return expand(x, [*index.sizes()[:-1], *x.sizes()])
    return at_least_1d(op.GatherND(x, unwrapped(index)))


def _one_hot(name: str, drops_last: bool) -> None:
    @lowers(name)
    def lowering(
        x: Sym, depth_tensor: Sym | None, *, depth: int, dtype: int, allow_out_of_range: bool
    ) -> Sym:
        classes = arange(depth if depth_tensor is None else as_count(depth_tensor), x.dtype)
        x = x if allow_out_of_range else classes[unwrapped(x)]
        return op.Equal(x if drops_last else x[..., None], classes).to(numpy_type(dtype))


_one_hot("one_hot", drops_last=True)
_one_hot("one_hot_v2", drops_last=False)


def look_up(table: Sym, ids: Sym, padding_idx: int = -1) -> Sym:
    # ONNX would count a negative id from the end. Past the end, it fails as Fluid does.
    rows = table[op.Where(ids < 0, table.size(0), ids)]
    return rows if padding_idx == -1 else op.Where(op.Equal(ids, padding_idx)[..., None], 0, rows)


@lowers(ignores="is_sparse")
def lookup_table(w: Sym, ids: Sym, *, padding_idx: int) -> Sym:
    return look_up(w, op.Squeeze(ids, [-1]) if ids.ndim > 1 else ids, padding_idx)


lowers("lookup_table_v2", ignores="is_sparse")(
    lambda w, ids, *, padding_idx: look_up(w, ids, padding_idx)
)


def add_rows(x: Sym, rows: Sym, updates: Sym, axis: int = 0) -> Sym:
    """Rows may repeat."""
    index = rows[(slice(None), *[None] * (x.ndim - 1 - axis % x.ndim))]
    return op.ScatterElements(
        x, expand(index, updates.sizes()), updates, axis=axis, reduction="add"
    )


@lowers()
def scatter(x: Sym, ids: Sym, updates: Sym, *, overwrite: bool) -> Sym:
    rows = flat_ids(ids)
    updates = reshape(updates[: rows.size(0)], rows.size(0), *x.sizes()[1:])
    if overwrite:  # Of repeated rows the last wins: ScatterElements writes in order.
        index = expand(rows[(slice(None), *[None] * (x.ndim - 1))], updates.sizes())
        return op.ScatterElements(x, index, updates)
    cleared = op.ScatterND(x, rows[:, None], full(updates.sizes(), 0, x.dtype))
    return add_rows(cleared, rows, updates)


@lowers()
def scatter_nd_add(x: Sym, index: Sym, updates: Sym) -> Sym:
    depth, sizes = index.shape[-1], x.sizes()
    if not isinstance(depth, int):
        decline("when the last size of <index> is not fixed")
    if not depth:
        return x + total(reshape(updates, -1, *sizes), 0)
    # Not ScatterND: ONNX Runtime's adds to a repeated place from several threads at once.
    rows = index.to(np.int64)[..., 0]
    for axis in range(1, depth):
        rows = rows * sizes[axis] + index.to(np.int64)[..., axis]
    table, updates = (reshape(each, -1, *sizes[depth:]) for each in (x, updates))
    return reshape(add_rows(table, flat_ids(rows), updates), *sizes)


lowers("index_add")(lambda x, index, value, *, axis: add_rows(x, flat_ids(index), value, axis))


@lowers()
def put_along_axis(x: Sym, index: Sym, value: Sym, *, Axis: int, Reduce: str) -> Sym:
    how = {"assign": "none", "add": "add", "mul": "mul", "multiply": "mul"}.get(Reduce)
    how = how or decline(f"with `Reduce` = {Reduce!r}")
    return op.ScatterElements(x, index, expand(value, index.sizes()), axis=Axis, reduction=how)


@lowers()
def shard_index(x: Sym, *, index_num: int, nshards: int, shard_id: int, ignore_value: int) -> Sym:
    size = -(-index_num // nshards)
    return where(op.Equal(x // size, shard_id), x % size, ignore_value)


@lowers()
def unique(x: Sym, *, dtype: int, axis: list[int], is_sorted: bool) -> list[Sym]:
    data = x if x.is_float else x.to(np.int64)
    values, first, owner, counts = several(4, "Unique", data, axis=axis[0] if axis else None)
    if not is_sorted:
        first, order = best(first, first.size(0), largest=False)
        values, counts = along(values, axis[0] if axis else 0, order), counts[order]
        owner = best(order, order.size(0), largest=False)[1][owner]
    return [values.to(x.dtype), *(each.to(numpy_type(dtype)) for each in (owner, first, counts))]


@lowers()
def unique_with_counts(x: Sym, *, dtype: int) -> tuple[Sym, Sym, Sym]:
    values, owner, _, counts = unique(x, dtype=dtype, axis=[], is_sorted=False)
    return values, owner, counts
