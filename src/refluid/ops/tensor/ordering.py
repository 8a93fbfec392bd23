"""The largest, the smallest, and sorting."""

from collections.abc import Callable

import torch
from torch import Tensor

from refluid.errors import ShapeError
from refluid.ir import AnyOp, Spec, VarType
from refluid.ops.define import operator
from refluid.ops.math.elementwise import ranked
from refluid.ops.math.reduce import reduced
from refluid.ops.shapes import axis_of
from refluid.ops.support import torch_dtype

_ranking = operator(outputs="Out Indices", lod={"Out": "x", "Indices": "x"})


def _with_indices(values: Spec) -> tuple[Spec, Spec]:
    return values, values.with_dtype(VarType.INT64)


def _best(x: Tensor, k: int, axis: int, largest: bool) -> tuple[Tensor, Tensor]:
    """Of equal values the earliest comes first, which torch.topk does not promise."""
    if k == 1:
        return x.max(axis, keepdim=True) if largest else x.min(axis, keepdim=True)
    values, indices = x.topk(k + (k < x.shape[axis]), axis, largest)
    if (values.diff(dim=axis) == 0).any():
        values, indices = x.sort(dim=axis, descending=largest, stable=True)
    return values.narrow(axis, 0, k), indices.narrow(axis, 0, k)


def _best_shape(x: Spec, k_: Spec | None, *, k: int, axis: int = -1) -> tuple[Spec, Spec]:
    size = x.shape[axis_of(x, axis)]
    if k_ is None and size is not None and not 0 <= k <= size:
        raise ShapeError(
            f"cannot take the best {k} of the {size} values along axis {axis} of <x>",
            fix=f"pass a `k` from 1 to {size}",
        )
    return _with_indices(x.with_dim(axis, None if k_ else k))


@_ranking
def top_k(x: Tensor, k_: Tensor | None = None, *, k: int = 1) -> tuple[Tensor, Tensor]:
    return _best(x, k if k_ is None else int(k_), -1, True)


@_ranking
def top_k_v2(
    x: Tensor,
    k_: Tensor | None = None,
    *,
    k: int = 1,
    axis: int = -1,
    largest: bool = True,
    sorted: bool = True,
) -> tuple[Tensor, Tensor]:
    return _best(x, k if k_ is None else int(k_), axis, largest)


@_ranking
def argsort(x: Tensor, *, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    return x.sort(dim=axis, descending=descending, stable=True)


top_k.shape_rule(lambda x, k_, *, k: _best_shape(x, k_, k=k))
top_k_v2.shape_rule(_best_shape)
argsort.shape_rule(lambda x, *, axis: _with_indices(x.with_dim(axis, x.shape[axis_of(x, axis)])))


def _place_shape(x: Spec, *, axis: int, keepdims: bool, flatten: bool, dtype: int) -> Spec:
    places = reduced(x, [] if flatten else [axis], keepdims)
    return places.with_dtype(VarType.INT64 if dtype < 0 else dtype)


def _place_of(name: str, function: Callable[..., Tensor]) -> AnyOp:
    @operator(name, shape_rule=_place_shape, lod=None)
    def kernel(
        x: Tensor, *, axis: int = 0, keepdims: bool = False, flatten: bool = False, dtype: int = -1
    ) -> Tensor:
        places = ranked(function(x, None if flatten else axis, keepdims))
        return places if dtype < 0 else places.to(torch_dtype(dtype))

    return kernel


arg_max = _place_of("arg_max", torch.argmax)
arg_min = _place_of("arg_min", torch.argmin)


def _picked_shape(x: Spec, *, axis: int, keepdim: bool) -> tuple[Spec, Spec]:
    return _with_indices(reduced(x, [axis], keepdim))


@operator(outputs="Out Indices", shape_rule=_picked_shape, lod=None)
def kthvalue(
    x: Tensor, *, k: int = 1, axis: int = -1, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    values, indices = x.kthvalue(k, axis, keepdim or x.ndim == 1)
    return values, indices


@operator(lod=None)
def searchsorted(
    sorted_sequence: Tensor, values: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    return torch.searchsorted(
        sorted_sequence.contiguous(), values.contiguous(), out_int32=out_int32, right=right
    )


@searchsorted.shape_rule
def _searchsorted_shape(sorted_sequence: Spec, values: Spec, *, out_int32: bool) -> Spec:
    return values.with_dtype(VarType.INT32 if out_int32 else VarType.INT64)
