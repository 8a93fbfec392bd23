"""Pooling the rows that share a number, as graph networks do."""

from typing import Literal, TypeAlias

import torch
from torch import Tensor

from refluid.errors import RangeError, ShapeError
from refluid.ir import NUMBERS, Spec, show_shape
from refluid.ops.define import operator
from refluid.ops.shapes import agree

Pooling: TypeAlias = Literal["SUM", "MEAN", "MAX", "MIN"]


def _require_rows(ids: Tensor, count: int, parameter: str) -> None:
    if len(ids) and not 0 <= ids.min() <= ids.max() < count:
        wrong = int(ids.min() if ids.min() < 0 else ids.max())
        raise RangeError(f"has {count} rows, but <{parameter}> holds {wrong}")


def _pooled(rows: Tensor, ids: Tensor, count: int, pooling: Pooling) -> Tensor:
    """A result that no row goes to is zero."""
    zeros, column = rows.new_zeros(count, *rows.shape[1:]), [-1] + [1] * (rows.ndim - 1)
    if pooling == "SUM":
        return zeros.index_add(0, ids, rows)
    if pooling == "MEAN":
        sizes = torch.bincount(ids, minlength=count).clamp(min=1).view(column)
        return (zeros.index_add(0, ids, rows) / sizes).to(rows.dtype)
    spread, reduction = ids.view(column).expand_as(rows), f"a{pooling.lower()}"
    best = zeros.scatter_reduce(0, spread, rows.detach(), reduction, include_self=False)
    if not rows.requires_grad:
        return best
    # On Paddle each row of a tie gets the whole gradient.
    winners = torch.where(rows == best[ids], (rows - rows.detach()).nan_to_num(), 0)
    return best.index_add(0, ids, winners)


def _require_ids(ids: Spec, count: int | None, parameter: str) -> None:
    if not agree(ids.size, count):
        raise ShapeError(
            f"needs {count} numbers in <{parameter}>, but it is {show_shape(ids.shape)}"
        )


@operator(outputs="Out ~SummedIds", dtypes=NUMBERS, lod=None)
def segment_pool(x: Tensor, segment_ids: Tensor, *, pooltype: Pooling = "SUM") -> Tensor:
    ids = segment_ids.flatten().long()
    count = int(ids.max()) + 1 if len(ids) else 0
    _require_rows(ids, count, "segment_ids")
    return _pooled(x, ids, count, pooltype)


@segment_pool.shape_rule
def _segment_pool_shape(x: Spec, segment_ids: Spec) -> Spec:
    _require_ids(segment_ids, x.shape[0], "segment_ids")
    return x.with_dim(0, None)


@operator(
    outputs="Out ~Dst_count",
    slots={"src_index": "Src_index", "dst_index": "Dst_index"},
    dtypes=NUMBERS,
    lod=None,
)
def graph_send_recv(
    x: Tensor, src_index: Tensor, dst_index: Tensor, *, pool_type: Pooling = "SUM"
) -> Tensor:
    sources, targets = src_index.flatten().long(), dst_index.flatten().long()
    _require_rows(sources, len(x), "src_index")
    _require_rows(targets, len(x), "dst_index")
    return _pooled(x[sources], targets, len(x), pool_type)


@graph_send_recv.shape_rule
def _send_recv_shape(x: Spec, src_index: Spec, dst_index: Spec) -> Spec:
    _require_ids(dst_index, src_index.size, "dst_index")
    return x
