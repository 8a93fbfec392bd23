"""Reading and writing elements at places that a tensor names."""

import torch
from torch import Tensor

from refluid.errors import DTypeError, ShapeError
from refluid.ir import INTEGERS, AnyOp, Spec, VarType, show_shape
from refluid.ops.define import operator
from refluid.ops.shapes import agree, axis_of
from refluid.ops.support import check_range, torch_dtype


def require_integers(index: Spec, parameter: str = "index") -> None:
    if index.shape and index.dtype not in INTEGERS:
        raise DTypeError(
            f"needs integers in <{parameter}>, but it is {index.dtype.label}",
            fix="declare it as int64, or use fluid.layers.cast",
        )


def _checked(index: Tensor, x: Tensor, axis: int, parameter: str = "index") -> Tensor:
    check_range(index, x.shape[axis], parameter, f"axis {axis} of <x> has size {x.shape[axis]}")
    return index.long()


def _selected(x: Spec, index: Spec, axis: int) -> Spec:
    require_integers(index)
    axis_of(x, axis)
    if any(size not in (1, None) for size in index.shape[1:]):
        raise ShapeError(
            f"needs <index> as [count] or [count, 1], but it is {show_shape(index.shape)}",
            fix="reshape it to [-1], or use gather_nd for indices of several axes",
        )
    return x.with_dim(axis, index.shape[0])


@operator(inert="overwrite")
def gather(x: Tensor, index: Tensor, axis_: Tensor | None = None, *, axis: int = 0) -> Tensor:
    axis = axis if axis_ is None else int(axis_)
    return x.index_select(axis, _checked(index.reshape(len(index)), x, axis))


@gather.shape_rule
def _gather_shape(x: Spec, index: Spec, axis_: Spec | None, *, axis: int) -> Spec:
    return x.with_shape([None] * x.ndim) if axis_ else _selected(x, index, axis)


def _one_hot(name: str, drops_last: bool) -> AnyOp:
    def rule(x: Spec, depth_tensor: Spec | None, *, depth: int, dtype: int) -> Spec:
        require_integers(x, "x")
        if drops_last and not agree(x.shape[-1], 1):
            raise ShapeError(
                f"needs a last size of 1 in <x>, but it is {show_shape(x.shape)}",
                fix="use fluid.one_hot, which adds an axis, in place of fluid.layers.one_hot",
            )
        leading = x.shape[:-1] if drops_last else x.shape
        return x.with_shape([*leading, None if depth_tensor else depth]).with_dtype(dtype)

    @operator(name, slots={"depth_tensor": "depth_tensor"}, shape_rule=rule)
    def kernel(
        x: Tensor,
        depth_tensor: Tensor | None = None,
        *,
        depth: int = -1,
        dtype: int = VarType.FP32,
        allow_out_of_range: bool = False,
    ) -> Tensor:
        depth = depth if depth_tensor is None else int(depth_tensor)
        ids = x.reshape(*(x.shape[:-1] if drops_last else x.shape), 1).long()
        if not allow_out_of_range:
            check_range(ids, depth, "x", f"`depth` is {depth}")
        rows = ids.new_zeros(*ids.shape[:-1], depth, dtype=torch_dtype(dtype))
        inside = ids.clamp(0, depth - 1)
        return rows.scatter_(-1, inside, (inside == ids).to(rows.dtype))

    return kernel


one_hot = _one_hot("one_hot", drops_last=True)
one_hot_v2 = _one_hot("one_hot_v2", drops_last=False)


@operator(shape_rule=lambda x, index, *, dim: _selected(x, index, dim))
def index_select(x: Tensor, index: Tensor, *, dim: int = 0) -> Tensor:
    return gather(x, index, axis=dim)


def _places(x: Tensor, index: Tensor) -> tuple[Tensor, ...]:
    """One tensor of indices for each of the leading axes of x."""
    return tuple(_checked(column, x, axis) for axis, column in enumerate(index.unbind(-1)))


@operator()
def gather_nd(x: Tensor, index: Tensor) -> Tensor:
    if not index.shape[-1]:
        return x.expand(*index.shape[:-1], *x.shape)
    return torch.atleast_1d(x[_places(x, index)])


@gather_nd.shape_rule
def _gather_nd_shape(x: Spec, index: Spec) -> Spec:
    require_integers(index)
    depth = index.shape[-1]
    if depth is None:
        return x.with_shape(())
    if depth > x.ndim:
        raise ShapeError(
            f"finds {depth} indices in each row of <index>, but <x> has {x.ndim} dimensions",
            fix="to pick whole rows, give <index> a last size of 1",
        )
    return x.with_shape(index.shape[:-1] + x.shape[depth:] or [1])


@operator(shape_rule=lambda x: Spec((None, x.ndim or None), VarType.INT64), lod=None)
def where_index(condition: Tensor) -> Tensor:
    return condition.nonzero()
