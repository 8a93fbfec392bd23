"""Reductions, running totals, norms and orderings."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from refluid.export.bodies import scan
from refluid.export.graph import Count, Sym, op, several
from refluid.export.lowerings.activation import UNARY
from refluid.export.support import (
    along,
    as_count,
    at_least_1d,
    full,
    move_axis,
    numpy_type,
    product,
    reshape,
    size_of,
    total,
)
from refluid.export.table import lowers
from refluid.ir import Operator

Reducer: TypeAlias = Callable[[Sym, list[int], bool], Sym]


def _by(kind: str) -> Reducer:
    def reduce(x: Sym, axes: list[int], keep: bool) -> Sym:
        if kind == "Sum":
            return total(x.to(np.int64) if x.dtype == bool else x, *axes, keep=keep)
        data = x.to(np.int32) if x.dtype == bool else x
        return several(1, f"Reduce{kind}", data, axes=axes, keepdims=int(keep))[0].to(x.dtype)

    return reduce


_REDUCERS: dict[str, Reducer] = {
    **{f"reduce_{kind.lower()}": _by(kind) for kind in ("Sum", "Mean", "Prod", "Max", "Min")},
    "reduce_amax": _by("Max"),
    "reduce_amin": _by("Min"),
    "reduce_all": lambda x, *how: _by("Min")(x.to(bool), *how).to(x.dtype),
    "reduce_any": lambda x, *how: _by("Max")(x.to(bool), *how).to(x.dtype),
    "frobenius_norm": _by("L2"),
}


def _axes(x: Sym, axes: Sequence[int] = (), everything: bool = False) -> list[int]:
    return sorted({axis % x.ndim for axis in (range(x.ndim) if everything or not axes else axes)})


def _reduction(name: str) -> None:
    @lowers(name, moves_rows=True)
    def lowering(
        x: Sym, *, dim: list[int], keep_dim: bool, reduce_all: bool, out_dtype: int
    ) -> Sym:
        x = x if out_dtype < 0 else x.to(numpy_type(out_dtype))
        return at_least_1d(_REDUCERS[name](x, _axes(x, dim, reduce_all), keep_dim))


for _name in _REDUCERS:
    _reduction(_name)


def _whole(kind: str, x: Sym) -> Sym:
    return _by(kind)(x, _axes(x), False)[None]


def _verdict(name: str, kind: str) -> None:
    each = UNARY[f"{name}_v2"]
    lowers(name)(lambda x: _whole(kind, op.Concat(*(_whole(kind, each(t)) for t in x), axis=0)))


_verdict("isinf", "Max")
_verdict("isnan", "Max")
_verdict("isfinite", "Min")
lowers("mean")(lambda x: _whole("Mean", x))
lowers("squared_l2_norm")(lambda x: _whole("SumSquare", x))
lowers("l1_norm")(lambda x: _whole("L1", x))


@lowers(moves_rows=True)
def logsumexp(x: Sym, *, axis: list[int], keepdim: bool, reduce_all: bool) -> Sym:
    return at_least_1d(_by("LogSumExp")(x, _axes(x, axis, reduce_all), keepdim))


@lowers(moves_rows=True)
def p_norm(x: Sym, *, porder: float, axis: int, keepdim: bool, asvector: bool) -> Sym:
    how = _axes(x, [axis], asvector), keepdim
    if kind := {1: "L1", 2: "L2", math.inf: "Max", -math.inf: "Min"}.get(porder):
        return at_least_1d(_by(kind)(x if kind[0] == "L" else op.Abs(x), *how))
    if not porder:
        return at_least_1d(_by("Sum")(x.to(bool).to(x.dtype), *how))
    return at_least_1d(op.Pow(_by("Sum")(op.Pow(op.Abs(x), porder), *how), 1 / porder))


lowers("dist")(lambda x, y, *, p: p_norm(x - y, porder=p, axis=0, keepdim=False, asvector=True))


@lowers(moves_rows=True)
def cumsum(x: Sym, *, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Sym:
    x = reshape(x, -1) if flatten else x
    return op.CumSum(x, np.int64(axis), exclusive=int(exclusive), reverse=int(reverse))


def best(x: Sym, k: Count, axis: int = -1, largest: bool = True) -> list[Sym]:
    """The values and their places. Of equal values the earliest comes first."""
    dims = [size_of(k) if at == axis % x.ndim else size for at, size in enumerate(x.shape)]
    return [y.shaped(dims) for y in several(2, "TopK", x, [k], axis=axis, largest=int(largest))]


@lowers("top_k", "top_k_v2", ignores="sorted", moves_rows=True)
def top_k(x: Sym, k_: Sym | None, *, k: int, axis: int = -1, largest: bool = True) -> list[Sym]:
    return best(x, k if k_ is None else as_count(k_), axis, largest)


lowers("argsort")(lambda x, *, axis, descending: best(x, x.size(axis), axis, descending))


@lowers()
def kthvalue(x: Sym, *, k: int, axis: int, keepdim: bool) -> list[Sym]:
    last = slice(k - 1, k) if keepdim or x.ndim == 1 else k - 1
    return [along(y, axis, last) for y in best(x, k, axis, largest=False)]


def _place_of(name: str, kind: str) -> None:
    @lowers(name)
    def lowering(x: Sym, *, axis: int, keepdims: bool, flatten: bool, dtype: int) -> Sym:
        data, axis = (reshape(x, -1), 0) if flatten else (x, axis)
        places = getattr(op, kind)(data, axis=axis, keepdims=int(keepdims))
        places = reshape(places, *[1] * x.ndim) if flatten and keepdims else at_least_1d(places)
        return places if dtype < 0 else places.to(numpy_type(dtype))


_place_of("arg_max", "ArgMax")
_place_of("arg_min", "ArgMin")


@lowers()
def searchsorted(ordered: Sym, values: Sym, *, out_int32: bool, right: bool) -> Sym:
    ordered, values = ordered[..., None, :], values[..., None]
    below = ordered <= values if right else ordered < values
    return total(below.to(np.int32 if out_int32 else np.int64), -1)


lowers("is_empty")(lambda x: op.Equal([product(x.sizes())], [0]))


def order_of(keys: Sym, descending: bool = False) -> Sym:
    """The places that sort a vector. Ties keep their order."""
    return best(keys, keys.size(0), 0, descending)[1]


@lowers("allclose", "isclose")
def _close(x: Sym, y: Sym, *, rtol: float | str, atol: float | str, operator: Operator) -> Sym:
    close = op.Equal(x, y) | (op.Abs(x - y) <= op.Abs(y) * float(rtol) + float(atol))
    return _whole("Min", close) if operator.type == "allclose" else close


@lowers()
def cumprod(x: Sym, *, dim: int) -> Sym:
    steps = move_axis(x, dim, 0)
    first = full(steps.sizes()[1:], 1, x.dtype)
    (products,) = scan(
        lambda item, so_far: ([item * so_far], [so_far * item]), [steps], [first]
    ).history
    return move_axis(products, 0, dim)
