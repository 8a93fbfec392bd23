"""Constants, copies and casts."""

from collections.abc import Sequence

import torch
from torch import Tensor

from refluid.ir import Spec, VarType, as_dtype
from refluid.ops.context import Run
from refluid.ops.define import operator
from refluid.ops.shapes import given_dims, same
from refluid.ops.support import integers, torch_dtype
from refluid.values import TensorArray, Value


def created(
    shape_tensor: Spec | None,
    shape_tensor_list: Sequence[Spec],
    *,
    shape: Sequence[int],
    dtype: int,
) -> Spec:
    return Spec(given_dims(shape, shape_tensor, shape_tensor_list), as_dtype(dtype))


@operator(shape_rule=created, lod=None)
def fill_constant(
    shape_tensor: Tensor | None = None,
    shape_tensor_list: Sequence[Tensor] = (),
    value_tensor: Tensor | None = None,
    *,
    shape: Sequence[int] = (),
    dtype: int = VarType.FP32,
    value: float = 0.0,
    str_value: str = "",
    run: Run,
) -> Tensor:
    if value_tensor is not None:
        value = value_tensor.item()
    elif str_value:  # Holds what a float32 attribute cannot.
        value = int(str_value) if str_value.lstrip("-").isdigit() else float(str_value)
    sizes = integers(shape, shape_tensor, shape_tensor_list) or [1]
    return torch.full(sizes, value, dtype=torch_dtype(dtype), device=run.device)


@operator(shape_rule=same)
def assign(x: Value) -> Value:
    return TensorArray(x) if isinstance(x, TensorArray) else x


@operator()
def cast(x: Tensor, *, in_dtype: int = VarType.FP32, out_dtype: int) -> Tensor:
    return x.to(torch_dtype(out_dtype))


@cast.shape_rule
def _cast_shape(x: Spec, *, out_dtype: int) -> Spec:
    return x.with_dtype(out_dtype)
