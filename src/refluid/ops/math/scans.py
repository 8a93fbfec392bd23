"""Running totals, norms, and verdicts on whole tensors."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from refluid.ir import FLOATS, AnyOp, Spec, VarType
from refluid.ops.define import operator
from refluid.ops.math.elementwise import aligned, ranked
from refluid.ops.math.reduce import axes_to_reduce, reduced
from refluid.ops.shapes import axis_of, same, same_as_bool, scalar


def _scan_shape(x: Spec, *, axis: int, flatten: bool) -> Spec:
    x = x.with_shape([x.size]) if flatten else x
    axis_of(x, axis)
    return x


def _scan(name: str, function: Callable[[Tensor, int], Tensor], start: float) -> AnyOp:
    @operator(name, shape_rule=_scan_shape)
    def kernel(
        x: Tensor,
        *,
        axis: int = -1,
        flatten: bool = False,
        exclusive: bool = False,
        reverse: bool = False,
    ) -> Tensor:
        x = x.reshape(-1) if flatten else x
        x = x.flip(axis) if reverse else x
        totals = function(x, axis)
        if exclusive and x.numel():
            first = torch.full_like(totals.narrow(axis, 0, 1), start)
            totals = torch.cat([first, totals.narrow(axis, 0, x.shape[axis] - 1)], axis)
        return totals.flip(axis) if reverse else totals

    return kernel


cumsum = _scan("cumsum", lambda x, axis: x.cumsum(axis, dtype=x.dtype), 0)
logcumsumexp = _scan("logcumsumexp", torch.logcumsumexp, -math.inf)


@operator(shape_rule=same)
def cumprod(x: Tensor, *, dim: int) -> Tensor:
    return x.cumprod(dim, dtype=x.dtype)


@operator(dtypes=FLOATS)
def logsumexp(
    x: Tensor, *, axis: Sequence[int] = (0,), keepdim: bool = False, reduce_all: bool = False
) -> Tensor:
    return ranked(x.logsumexp(axes_to_reduce(x, axis, reduce_all), keepdim))


@logsumexp.shape_rule
def _logsumexp_shape(x: Spec, *, axis: Sequence[int], keepdim: bool, reduce_all: bool) -> Spec:
    return reduced(x, () if reduce_all else axis, keepdim)


@operator(dtypes=FLOATS, inert="epsilon")
def p_norm(
    x: Tensor, *, porder: float = 2.0, axis: int = -1, keepdim: bool = False, asvector: bool = False
) -> Tensor:
    axes = axes_to_reduce(x, [axis], asvector)
    return ranked(torch.linalg.vector_norm(x, porder, axes, keepdim))


@p_norm.shape_rule
def _p_norm_shape(x: Spec, *, axis: int, keepdim: bool, asvector: bool) -> Spec:
    return reduced(x, [] if asvector else [axis], keepdim)


@operator(dtypes=FLOATS, shape_rule=scalar, lod=None)
def l1_norm(x: Tensor) -> Tensor:
    return x.abs().sum().reshape(1)


@operator(dtypes=FLOATS, shape_rule=scalar, lod=None)
def dist(x: Tensor, y: Tensor, *, p: float = 2.0) -> Tensor:
    return ranked(torch.linalg.vector_norm(x - y, p))


def _verdict() -> Spec:
    return Spec((1,), VarType.BOOL)


def _test(name: str, each: Callable[[Tensor], Tensor], whole: Callable[[Tensor], Tensor]) -> AnyOp:
    """`name` judges a whole tensor, and `name_v2` each element."""

    @operator(f"{name}_v2", shape_rule=same_as_bool)
    def elements(x: Tensor) -> Tensor:
        return each(x)

    @operator(name, shape_rule=_verdict, lod=None)
    def kernel(x: Sequence[Tensor]) -> Tensor:
        return whole(torch.stack([whole(each(tensor)) for tensor in x])).reshape(1)

    return kernel


isinf = _test("isinf", torch.isinf, torch.any)
isnan = _test("isnan", torch.isnan, torch.any)
isfinite = _test("isfinite", torch.isfinite, torch.all)


def _closeness(name: str, whole: bool) -> AnyOp:
    @operator(name, shape_rule=_verdict if whole else same_as_bool, lod=None)
    def kernel(
        input: Tensor,
        other: Tensor,
        rtol_: Tensor | None = None,
        atol_: Tensor | None = None,
        *,
        rtol: float | str = 1e-5,  # Text since 2.0.
        atol: float | str = 1e-8,
        equal_nan: bool = False,
    ) -> Tensor:
        relative, absolute = rtol if rtol_ is None else rtol_, atol if atol_ is None else atol_
        close = torch.isclose(input, other, float(relative), float(absolute), equal_nan)
        return close.all().reshape(1) if whole else close

    return kernel


allclose = _closeness("allclose", whole=True)
isclose = _closeness("isclose", whole=False)


@operator(shape_rule=_verdict, lod=None)
def equal_all(x: Tensor, y: Tensor) -> Tensor:
    return torch.tensor([torch.equal(x, y)], device=x.device)


@operator(shape_rule=_verdict, lod=None)
def equal_reduce(x: Tensor, y: Tensor, *, axis: int = -1) -> Tensor:
    return torch.eq(*aligned(x, y, axis)).all().reshape(1)
