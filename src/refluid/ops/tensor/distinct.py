"""Distinct values, and counts of values. The sizes of the results depend on the data."""

from collections.abc import Sequence

import torch
from torch import Tensor

from refluid.ir import INTEGERS, Spec, VarType
from refluid.ops.define import operator
from refluid.ops.shapes import axis_of
from refluid.ops.support import check_range, torch_dtype


def _distinct_shapes(x: Spec, axis: Sequence[int], dtype: int) -> tuple[Spec, Spec, Spec]:
    """The distinct values, the place of each input among them, and one number for each of them."""
    values = x.with_dim(axis_of(x, axis[0]), None) if axis else x.with_shape([None])
    return values, Spec.of([x.shape[axis[0]] if axis else x.size], dtype), Spec.of([None], dtype)


@operator(
    outputs="Out Index Indices Counts", lod=None, inert="return_index return_inverse return_counts"
)
def unique(
    x: Tensor, *, dtype: int = VarType.INT64, axis: Sequence[int] = (), is_sorted: bool = False
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Fluid lists the values as they first appear; 2.x sets `is_sorted`."""
    along = axis[0] if axis else 0
    x = x if axis else x.reshape(-1)
    _, owner, counts = x.detach().unique(True, True, True, along if axis else None)
    order = torch.arange(len(owner), device=x.device)
    first = torch.empty_like(counts).scatter_reduce(0, owner, order, "amin", include_self=False)
    if not is_sorted:
        first, arrival = first.sort()
        owner, counts = arrival.argsort()[owner], counts[arrival]
    kind = torch_dtype(dtype)
    return x.index_select(along, first), owner.to(kind), first.to(kind), counts.to(kind)


@unique.shape_rule
def _unique_shape(x: Spec, *, axis: Sequence[int], dtype: int) -> tuple[Spec, ...]:
    values, owner, each = _distinct_shapes(x, axis, dtype)
    return values, owner, each, each


@operator(
    outputs="Out Index Count",
    lod=None,
    shape_rule=lambda x, *, dtype: _distinct_shapes(x, (), dtype),
)
def unique_with_counts(x: Tensor, *, dtype: int) -> tuple[Tensor, Tensor, Tensor]:
    values, owner, _, counts = unique(x, dtype=dtype)
    return values, owner, counts


@operator(
    outputs="Out Index Counts",
    lod=None,
    inert="return_inverse return_counts",
    shape_rule=lambda x, *, axis, dtype: _distinct_shapes(x, axis, dtype),
)
def unique_consecutive(
    x: Tensor, *, axis: Sequence[int] = (), dtype: int = VarType.INT64
) -> tuple[Tensor, Tensor, Tensor]:
    values, owner, counts = x.detach().unique_consecutive(True, True, axis[0] if axis else None)
    return values, owner.reshape(-1).to(torch_dtype(dtype)), counts.to(torch_dtype(dtype))


@operator(dtypes=INTEGERS, lod=None)
def bincount(x: Tensor, weights: Tensor | None = None, *, minlength: int = 0) -> Tensor:
    check_range(x, 2**31, "x", "only values from 0 up can be counted")
    if weights is None:
        return x.bincount(minlength=minlength)
    return x.bincount(weights.detach(), minlength).to(weights.dtype)


bincount.shape_rule(lambda x, weights: Spec((None,), weights.dtype if weights else VarType.INT64))


@operator(shape_rule=lambda *, bins: Spec((bins,), VarType.INT64), lod=None)
def histogram(x: Tensor, *, bins: int = 100, min: int = 0, max: int = 0) -> Tensor:
    return x.detach().double().histc(bins, min, max).long()
