"""Rank tables, by which DynamicRNN steps through all sequences at once.

With the longest sequence first, those that are still running are always the first few.
"""

import bisect

import numpy as np
import torch
from torch import Tensor

from refluid.errors import LoDError, ShapeError
from refluid.ir import Spec, VarType
from refluid.ops.context import Run
from refluid.ops.control import picking
from refluid.ops.control.arrays import written_items
from refluid.ops.control.blocks import one_value
from refluid.ops.define import operator
from refluid.ops.shapes import same
from refluid.values import Ragged, RankTable, TensorArray, dense


def _running(table: RankTable, step: int) -> int:
    """How many sequences are longer than `step`."""
    return bisect.bisect_left(table.lengths, -step, key=lambda length: -length)


def _longest(table: RankTable) -> int:
    return table.lengths[0] if table.lengths else 0


def _offsets_at(x: Ragged, level: int) -> picking.Indices:
    if not 0 <= level < x.lod.depth:
        raise LoDError(
            f"cannot use level {level} of <x>, whose LoD has {x.lod.depth}",
            fix=f"pass a level from 0 to {x.lod.depth - 1}",
        )
    return np.array(x.lod.levels[level])


def _require_items(x: Tensor | Ragged, wanted: int) -> None:
    if picking.count(x) < wanted:
        unit = "sequences" if isinstance(x, Ragged) else "rows"
        raise ShapeError(
            f"steps through {wanted} sequences, but <x> has {picking.count(x)} {unit}",
            fix="give each memory and static input one row, or one sequence, for each sequence",
        )


@operator(shape_rule=lambda: Spec(kind=VarType.LOD_RANK_TABLE))
def lod_rank_table(x: Ragged, *, level: int = 0) -> RankTable:
    lengths = np.diff(_offsets_at(x, level))
    order = np.argsort(-lengths, kind="stable")
    return RankTable(tuple(order.tolist()), tuple(lengths[order].tolist()), x.lod.levels[:level])


@operator(shape_rule=lambda: Spec((1,), VarType.INT64), lod=None)
def max_sequence_len(rank_table: RankTable, *, run: Run) -> Tensor:
    return torch.tensor([_longest(rank_table)], device=run.device)


@operator()
def lod_tensor_to_array(x: Ragged, rank_table: RankTable) -> TensorArray:
    """Item t holds step t of each sequence that is long enough."""
    level, order = len(rank_table.outer), np.array(rank_table.order, np.int64)
    starts = _offsets_at(x, level)
    lengths = np.diff(starts)
    if len(lengths) < len(order) or (lengths[order] < rank_table.lengths).any():
        wanted = np.array(rank_table.lengths)[np.argsort(order)].tolist()
        raise LoDError(
            f"steps through sequences of the lengths {wanted!s:.80}, "
            f"but those of <x> are {lengths.tolist()!s:.80}",
            fix="give all step inputs the same LoD; one that is read whole is a static_input",
        )
    inner, first = x.lod.levels[level + 1 :], starts[order]
    steps = [
        picking.locate(inner, first[: _running(rank_table, step)] + step)
        for step in range(_longest(rank_table))
    ]
    if not steps:
        return TensorArray()
    rows, levels = zip(*steps, strict=True)
    # One gather and one split, so that the backward pass is one join and one scatter.
    parts = picking.rows_at(x, np.concatenate(rows)).split(list(map(len, rows)))
    return TensorArray(map(picking.with_levels, parts, levels))


@lod_tensor_to_array.shape_rule
def _steps_shape(x: Spec) -> Spec:
    return x.with_kind(VarType.LOD_TENSOR_ARRAY).with_lod_level(max(x.lod_level - 1, 0))


@operator(lod=None)
def array_to_lod_tensor(x: TensorArray, rank_table: RankTable) -> Tensor | Ragged:
    """Undoes `lod_tensor_to_array`."""
    items = written_items(x, "x")
    counts = [picking.count(item) for item in items]
    for step in range(_longest(rank_table)):
        found, wanted = counts[step] if step < len(counts) else 0, _running(rank_table, step)
        if found < wanted:
            raise ShapeError(
                f"finds {found} rows at step {step} of <x>, where {wanted} sequences are running",
                fix="make each output of a step keep one row for each row of the step's input",
            )
    ranks = np.argsort(rank_table.order)
    lengths = np.array(rank_table.lengths, np.int64)[ranks]
    steps = picking.spans(np.zeros_like(lengths), lengths)
    picks = np.array(picking.offsets(counts))[steps] + np.repeat(ranks, lengths)
    outer = [*rank_table.outer, picking.offsets(lengths)]
    return picking.pick(picking.join(items, "the steps of <x>"), picks, outer=outer)


@array_to_lod_tensor.shape_rule
def _sequences_shape(x: Spec) -> Spec:
    return x.with_kind(VarType.LOD_TENSOR).with_lod_level(x.lod_level + 1)


@operator(shape_rule=same)
def shrink_rnn_memory(x: Tensor | Ragged, rank_table: RankTable, i: Tensor) -> Tensor | Ragged:
    """Drop what belongs to the sequences that have ended by step `i`."""
    kept = _running(rank_table, int(one_value(i, "i")))
    if kept == picking.count(x):
        return x
    _require_items(x, kept)
    levels = []
    for level in picking.levels_of(x):
        levels.append(level[: kept + 1])
        kept = level[kept]
    return picking.with_levels(dense(x)[:kept], levels)


@operator(shape_rule=same)
def reorder_lod_tensor_by_rank(x: Tensor | Ragged, rank_table: RankTable) -> Tensor | Ragged:
    _require_items(x, len(rank_table.order))
    return picking.pick(x, np.array(rank_table.order, np.int64))
