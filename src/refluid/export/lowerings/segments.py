"""Frames of signals, and pooling the rows that share a number."""

import numpy as np

from refluid.export.graph import Count, Sym, op
from refluid.export.support import arange, as_count, decline, full, greatest, move_axis, reshape
from refluid.export.table import lowers


def _added(rows: Sym, ids: Sym, count: Count) -> Sym:
    zeros = full([count, *rows.sizes()[1:]], 0, rows.dtype)
    return op.ScatterND(zeros, ids[:, None], rows, reduction="add")


def _positions(count: Count, length: Count, hop_length: int) -> Sym:
    return arange(count)[:, None] * hop_length + arange(length)


@lowers()
def frame(x: Sym, *, frame_length: int, hop_length: int, axis: int) -> Sym:
    count = 1 + (x.size(axis) - frame_length) // hop_length
    positions = _positions(count, frame_length, hop_length)
    return op.Gather(x, positions if axis == 0 else move_axis(positions, 0, 1), axis=axis)


@lowers()
def overlap_add(x: Sym, *, hop_length: int, axis: int) -> Sym:
    frames = x if axis == 0 else move_axis(move_axis(x, x.ndim - 2, 0), x.ndim - 1, 0)
    count, length, *others = frames.sizes()
    positions = reshape(_positions(count, length, hop_length), -1)
    rows = reshape(frames, count * length, *others)
    signal = _added(rows, positions, (count - 1) * hop_length + length)
    return signal if axis == 0 else move_axis(signal, 0, signal.ndim - 1)


def _pooled(rows: Sym, ids: Sym, count: Count, pooling: str) -> Sym:
    if pooling not in ("SUM", "MEAN"):
        decline("for the largest or the least")  # Opset 17 scatters only sums and products.
    sums = _added(rows, ids, count)
    if pooling == "SUM":
        return sums
    ones = full([rows.size(0)] + [1] * (rows.ndim - 1), 1, rows.dtype)
    return sums / op.Max(_added(ones, ids, count), 1)


@lowers()
def segment_pool(x: Sym, segment_ids: Sym, *, pooltype: str) -> Sym:
    ids = reshape(segment_ids, -1).to(np.int64)
    return _pooled(x, ids, as_count(greatest(ids, 0, keep=True)) + 1, pooltype)


@lowers()
def graph_send_recv(x: Sym, src_index: Sym, dst_index: Sym, *, pool_type: str) -> Sym:
    sources, targets = (reshape(ids, -1).to(np.int64) for ids in (src_index, dst_index))
    return _pooled(op.Gather(x, sources), targets, x.size(0), pool_type)
