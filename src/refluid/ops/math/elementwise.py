"""Functions of two tensors, element by element, with Fluid's `axis` broadcasting."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from refluid.errors import ShapeError
from refluid.ir import AnyOp, Dim, Spec, show_shape
from refluid.ops.define import operator
from refluid.ops.shapes import agree

Size = TypeVar("Size", bound=Dim)


def placed(shape: Sequence[Size], rank: int, axis: int) -> list[Size | int]:
    """`shape` padded with ones to `rank` dimensions, so that it starts at `axis`."""
    if len(shape) >= rank:
        return list(shape)
    start = rank - len(shape) if axis < 0 else axis
    padded: list[Size | int] = [*[1] * start, *shape, *[1] * (rank - start - len(shape))]
    while len(padded) > rank and padded[-1] == 1:
        padded.pop()
    return padded


def _fit(one: Sequence[Dim], other: Sequence[Dim]) -> bool:
    pairs = zip(one, other, strict=False)
    return len(one) == len(other) and all(agree(a, b) or 1 in (a, b) for a, b in pairs)


def broadcast_shape(x: Spec, y: Spec, *, axis: int = -1) -> Spec:
    rank = max(x.ndim, y.ndim)
    one, other = placed(x.shape, rank, axis), placed(y.shape, rank, axis)
    if not _fit(one, other):
        starts = reversed(range(x.ndim - y.ndim + 1))
        better = next((at for at in starts if _fit(x.shape, placed(y.shape, rank, at))), None)
        raise ShapeError(
            f"cannot line up <y> {show_shape(y.shape)} with <x> {show_shape(x.shape)} "
            + ("at the last axis" if axis < 0 else f"from axis {axis}"),
            fix="make each size equal to the other's, or 1; `axis` says where the shorter shape starts"
            if better is None
            else f"pass axis={better}, where the sizes match",
        )
    pairs = zip(one, other, strict=True)
    return x.with_shape(b if a == 1 or (a is None and b != 1) else a for a, b in pairs)


def aligned(x: Tensor, y: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The operands, shaped so that torch's broadcasting is Fluid's."""
    if axis < 0 or x.ndim == y.ndim:
        return x, y
    if x.ndim < y.ndim:
        return x.reshape(placed(x.shape, y.ndim, axis)), y
    return x, y.reshape(placed(y.shape, x.ndim, axis))


def _binary(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> AnyOp:
    @operator(name, shape_rule=broadcast_shape, inert="x_data_format y_data_format")
    def kernel(x: Tensor, y: Tensor, *, axis: int = -1) -> Tensor:
        return function(*aligned(x, y, axis))

    return kernel


def _divide(x: Tensor, y: Tensor) -> Tensor:
    return x / y if x.is_floating_point() else torch.div(x, y, rounding_mode="trunc")


elementwise_add = _binary("elementwise_add", torch.add)
elementwise_sub = _binary("elementwise_sub", torch.sub)
elementwise_mul = _binary("elementwise_mul", torch.mul)
elementwise_div = _binary("elementwise_div", _divide)
