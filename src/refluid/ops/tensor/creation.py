"""Constants, copies and casts."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from refluid.errors import DTypeError
from refluid.ir import Spec, VarType, as_dtype
from refluid.ops.context import Run
from refluid.ops.define import operator
from refluid.ops.shapes import axis_of, given_dims, same
from refluid.ops.support import fluid_dtype, integers, torch_dtype
from refluid.values import Ragged, TensorArray, Value, dense


def created(
    shape_tensor: Spec | None,
    shape_tensor_list: Sequence[Spec],
    *,
    shape: Sequence[int],
    dtype: int,
) -> Spec:
    return Spec(given_dims(shape, shape_tensor, shape_tensor_list) or (1,), as_dtype(dtype))


def exact_number(value: float, text: str) -> float:
    """The text, where there is one, holds what a float32 attribute cannot."""
    return int(text) if text.lstrip("-").isdigit() else float(text or value)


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
    value = exact_number(value, str_value) if value_tensor is None else value_tensor.item()
    sizes = integers(shape, shape_tensor, shape_tensor_list) or [1]
    return torch.full(sizes, value, dtype=torch_dtype(dtype), device=run.device)


def batch_sized(
    input: Spec, *, shape: Sequence[int], input_dim_idx: int, output_dim_idx: int, dtype: int
) -> Spec:
    size = input.shape[axis_of(input, input_dim_idx, "input")] if input.shape else None
    return Spec.of(shape, dtype).with_dim(output_dim_idx, size)


def batch_sizes(like: Tensor, shape: Sequence[int], source: int, target: int) -> list[int]:
    sizes = list(shape)
    sizes[target] = like.shape[source]
    return sizes


@operator(shape_rule=batch_sized)
def fill_constant_batch_size_like(
    input: Tensor | Ragged,
    *,
    shape: Sequence[int],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    dtype: int = VarType.FP32,
    value: float = 0.0,
    str_value: str = "",
    run: Run,
) -> Tensor:
    sizes = batch_sizes(dense(input), shape, input_dim_idx, output_dim_idx)
    if isinstance(input, Ragged) and input_dim_idx == 0:
        sizes[output_dim_idx] = input.lod.num_sequences
    return torch.full(
        sizes, exact_number(value, str_value), dtype=torch_dtype(dtype), device=run.device
    )


@operator(shape_rule=lambda x, *, dtype: x if dtype < 0 else x.with_dtype(dtype))
def fill_any_like(x: Tensor, *, value: float = 0.0, dtype: int = -1) -> Tensor:
    return torch.full_like(x, value, dtype=None if dtype < 0 else torch_dtype(dtype))


@operator(shape_rule=same)
def fill_zeros_like(x: Tensor) -> Tensor:
    return torch.zeros_like(x)


def listed(*, shape: Sequence[int], dtype: int) -> Spec:
    return Spec.of(shape or [1], dtype)


@operator(shape_rule=listed)
def assign_value(
    *,
    shape: Sequence[int] = (),
    dtype: int,
    bool_values: Sequence[int] = (),
    fp32_values: Sequence[float] = (),
    fp64_values: Sequence[float] = (),
    int32_values: Sequence[int] = (),
    int64_values: Sequence[int] = (),
    run: Run,
) -> Tensor:
    values = fp64_values or fp32_values or int32_values or int64_values or bool_values
    array = np.array(values)  # Several times as fast as torch at reading a long list.
    return torch.from_numpy(array).to(run.device, torch_dtype(dtype)).reshape(list(shape) or [1])


@operator(shape_rule=same, pointwise=True)
def assign(x: Value) -> Value:
    return TensorArray(x) if isinstance(x, TensorArray) else x


@operator(pointwise=True)
def cast(
    x: Tensor, *, in_dtype: int = VarType.FP32, out_dtype: int, exact: bool | None = None
) -> Tensor:
    """`exact` is refluid's own, and marks the right operand of Python's arithmetic on integers."""
    converted = x.to(torch_dtype(out_dtype))
    if exact and not x.is_meta and not torch.equal(converted.to(x.dtype), x):
        theirs, ours = fluid_dtype(x.dtype).label, VarType(out_dtype).label
        raise DTypeError(
            f"would change values of <x>, which is {theirs}, to meet a left operand that is {ours}",
            fix=f"convert the left operand first, with astype('{theirs}')",
        )
    return converted


@cast.shape_rule
def _cast_shape(x: Spec, *, out_dtype: int) -> Spec:
    return x.with_dtype(out_dtype)


@operator(shape_rule=lambda input: Spec((input.ndim or None,), VarType.INT32), lod=None)
def shape(input: Tensor) -> Tensor:
    return torch.tensor(input.shape, dtype=torch.int32, device=input.device)


@operator(shape_rule=lambda: Spec((1,), VarType.INT64), lod=None)
def size(input: Tensor) -> Tensor:
    return torch.tensor([input.numel()], device=input.device)


@operator(shape_rule=lambda: Spec((1,), VarType.BOOL), lod=None)
def is_empty(x: Tensor) -> Tensor:
    return torch.tensor([x.numel() == 0], device=x.device)


@operator(shape_rule=same)
def share_data(x: Tensor) -> Tensor:
    return x


@operator(shape_rule=created, lod=None)
def empty(
    shape_tensor: Tensor | None = None,
    shape_tensor_list: Sequence[Tensor] = (),
    *,
    shape: Sequence[int] = (),
    dtype: int = VarType.FP32,
    run: Run,
) -> Tensor:
    """Zeros: any values would do, and these make runs repeatable."""
    return fill_constant(shape_tensor, shape_tensor_list, shape=shape, dtype=dtype, run=run)


@operator(shape_rule=listed)
def fill(
    *, value: Sequence[float], shape: Sequence[int], dtype: int = VarType.FP32, run: Run
) -> Tensor:
    return assign_value(shape=shape, dtype=dtype, fp32_values=value, run=run)


@operator(shape_rule=lambda x, *, dtype: x.with_dtype(dtype))
def fill_zeros_like2(x: Tensor, *, dtype: int = VarType.FP32) -> Tensor:
    return torch.zeros_like(x, dtype=torch_dtype(dtype))
