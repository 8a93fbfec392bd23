"""Tensor arrays: the lists that loops read and write."""

import torch
from torch import Tensor

from refluid.errors import MissingValueError, RangeError, ShapeError
from refluid.ir import Operator, Spec, VarType
from refluid.ir.dataflow import is_persistable
from refluid.ops.context import Run
from refluid.ops.control.blocks import one_value
from refluid.ops.define import operator
from refluid.ops.shapes import axis_of
from refluid.values import Ragged, TensorArray, dense


def written_items(array: TensorArray, parameter: str) -> list[Tensor | Ragged]:
    """The items of an array that must have some, and no gaps."""
    items = [item for item in array if item is not None]
    if not items or len(items) != len(array):
        gap = next((index for index, item in enumerate(array) if item is None), 0)
        raise MissingValueError(
            f"needs the items of <{parameter}>, but nothing was written at index {gap}",
            fix="write every index from 0 up, and see that the loop runs at least once",
        )
    return items


@operator(shape_rule=lambda x: x.with_kind(VarType.LOD_TENSOR_ARRAY), amends="Out")
def write_to_array(
    x: Tensor | Ragged, i: Tensor, out: TensorArray | None = None, *, op: Operator
) -> TensorArray:
    index, array = int(one_value(i, "i")), TensorArray(out or ())
    if index < 0:
        raise RangeError(f"finds {index} in <i>, but an array's indices start at 0")
    if is_persistable(op.block, op.inputs["X"][0]):  # An optimizer may update it in place.
        x = x.with_data(x.data.clone()) if isinstance(x, Ragged) else x.clone()
    array.extend([None] * (index + 1 - len(array)))
    array[index] = x
    return array


@operator(shape_rule=lambda x: x.with_kind(VarType.LOD_TENSOR), lod=None)
def read_from_array(x: TensorArray, i: Tensor) -> Tensor | Ragged:
    index = int(one_value(i, "i"))
    item = x[index] if 0 <= index < len(x) else None
    if item is None:
        raise RangeError(
            f"finds {index} in <i>, but nothing was written there in <x>, whose length is {len(x)}",
            fix="write that index with array_write first, or stop the loop at array_length",
        )
    return item


@operator(shape_rule=lambda: Spec((1,), VarType.INT64), lod=None)
def lod_array_length(x: TensorArray, *, run: Run) -> Tensor:
    return torch.tensor([len(x)], device=run.device)


@operator(outputs="Out OutIndex", lod=None)
def tensor_array_to_tensor(
    x: TensorArray, *, axis: int = 0, use_stack: bool = False
) -> tuple[Tensor, Tensor]:
    """The items joined or stacked, and the size of each along `axis`."""
    items = [dense(item) for item in written_items(x, "x")]
    try:
        joined = torch.stack(items, axis) if use_stack else torch.cat(items, axis)
    except RuntimeError:
        shapes = list(map(list, dict.fromkeys(item.shape for item in items)))
        raise ShapeError(
            f"cannot join the items of <x> along axis {axis}: their shapes are {shapes!s:.120}",
            fix="give them the same shape" + ("" if use_stack else " on every other axis"),
        ) from None
    sizes = [item.shape[axis] if -item.ndim <= axis < item.ndim else 1 for item in items]
    return joined, torch.tensor(sizes, dtype=torch.int32, device=joined.device)


@tensor_array_to_tensor.shape_rule
def _joined_shape(x: Spec, *, axis: int, use_stack: bool) -> tuple[Spec, Spec]:
    shape = list(x.shape)
    if shape:
        axis = axis_of(x, axis, extra=use_stack)
        shape[axis : axis + (not use_stack)] = [None]
    return Spec(tuple(shape), x.dtype), Spec((None,), VarType.INT32)
