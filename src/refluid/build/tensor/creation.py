"""Constants, copies, casts, and variables that last."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from refluid.build import parameters
from refluid.build.initializers import Constant, Initializer, exactly, listing_of
from refluid.build.support import Sizes, layer_name, sizes_or_tensors, stopped
from refluid.errors import ArgumentError
from refluid.ir import (
    DTypeLike,
    Spec,
    Variable,
    VarType,
    as_dtype,
    current_builder,
    emit,
    in_dygraph_mode,
    unique_name,
)
from refluid.ops.math.activation import increment
from refluid.ops.tensor import creation as ops
from refluid.values import to_torch

__all__ = [
    "assign",
    "autoincreased_step_counter",
    "cast",
    "create_global_var",
    "create_parameter",
    "create_tensor",
    "fill_constant",
    "fill_constant_batch_size_like",
    "is_empty",
    "ones",
    "ones_like",
    "rank",
    "shape",
    "size",
    "zeros",
    "zeros_like",
]


def shape_arguments(shape: Sizes) -> dict[str, Any]:
    return sizes_or_tensors(shape, "shape", "shape_tensor", "shape_tensor_list")


def fill_constant(
    shape: Sizes,
    dtype: DTypeLike,
    value: float | Variable,
    force_cpu: bool = False,
    out: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """A tensor with one value everywhere.

    Args:
        shape: a list of numbers and of tensors of one integer, or a tensor.
        dtype: the element type.
        value: a number, or a tensor of one.
        force_cpu: changes no result.
        out: a variable to write to.
    """
    dtype, name = as_dtype(dtype), layer_name("fill_constant", name)
    given = {"value_tensor": value} if isinstance(value, Variable) else exactly(value, dtype)
    given |= shape_arguments(shape)
    return stopped(emit(ops.fill_constant, dtype=dtype, into=out, name=name, **given))


def fill_constant_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    dtype: DTypeLike,
    value: float,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Variable:
    """A constant that takes one size from `input`: for sequences, how many there are.

    Args:
        dtype: the element type.
        input_dim_idx, output_dim_idx: the axis of `input` whose size is taken, and the axis that
            gets it.
        force_cpu: changes no result.
    """
    axes: dict[str, Any] = {"input_dim_idx": input_dim_idx, "output_dim_idx": output_dim_idx}
    given = exactly(value, as_dtype(dtype)) | axes
    op = ops.fill_constant_batch_size_like
    return stopped(emit(op, input, shape=shape, dtype=as_dtype(dtype), **given))


def zeros(
    shape: Sizes, dtype: DTypeLike, force_cpu: bool = False, name: str | None = None
) -> Variable:
    """A tensor of zeros."""
    return fill_constant(shape, dtype, 0.0, name=name)


def ones(shape: Sizes, dtype: DTypeLike, force_cpu: bool = False) -> Variable:
    """A tensor of ones."""
    return fill_constant(shape, dtype, 1.0)


def zeros_like(x: Variable, out: Variable | None = None) -> Variable:
    """Zeros with the shape, type and LoD of x."""
    return stopped(emit(ops.fill_zeros_like, x, into=out, name=layer_name("zeros_like")))


def ones_like(x: Variable, out: Variable | None = None) -> Variable:
    """Ones with the shape, type and LoD of x."""
    return emit(ops.fill_any_like, x, value=1.0, into=out, name=layer_name("ones_like"))


def assign(input: Any, output: Variable | None = None) -> Variable:
    """A copy of a Variable, or a constant from an array; into `output` if that is given."""
    name = layer_name("assign")
    if isinstance(input, Variable):
        return emit(ops.assign, input, into=output, name=name)
    if isinstance(input, list | tuple) and any(isinstance(item, Variable) for item in input):
        raise ArgumentError("assign cannot take a list of Variables", fix="use concat or stack")
    array = to_torch(input).numpy()
    if array.dtype == "float64" and not isinstance(input, np.ndarray):
        array = array.astype("float32")
    dtype = as_dtype(array.dtype)
    values = listing_of(array, dtype)
    return emit(ops.assign_value, shape=array.shape, dtype=dtype, into=output, name=name, **values)


def cast(x: Variable, dtype: DTypeLike) -> Variable:
    """x as another element type. Floats are rounded towards zero.

    Args:
        dtype: the element type.
    """
    known = x.dtype if isinstance(x, Variable) else None
    return emit(ops.cast, x, in_dtype=known, out_dtype=as_dtype(dtype))


def shape(input: Variable) -> Variable:
    """The sizes at run time, as int32."""
    return stopped(emit(ops.shape, input))


def size(input: Variable) -> Variable:
    """The number of elements at run time, as int64."""
    return emit(ops.size, input)


def rank(input: Variable) -> Variable:
    """The number of dimensions, as int32."""
    return assign(np.array([input.ndim], "int32"))


def is_empty(x: Variable, cond: Variable | None = None, name: str | None = None) -> Variable:
    """Whether x has no elements."""
    return stopped(emit(ops.is_empty, x, into=cond, name=name))


def create_tensor(dtype: DTypeLike, name: str | None = None, persistable: bool = False) -> Variable:
    """A Variable with no value yet, for a later layer to write to."""
    name = layer_name("create_tensor", name)
    return current_builder().block.create_var(name=name, dtype=dtype, persistable=persistable)


def create_parameter(
    shape: Sequence[int],
    dtype: DTypeLike,
    name: str | None = None,
    attr: parameters.AttrLike = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Variable | None:
    """A trainable tensor.

    Args:
        shape: its sizes.
        dtype: the element type.
        attr: a ParamAttr.
        is_bias: start it as zeros, not as Xavier's.
        default_initializer: gives its first values, unless `attr` has one.
    """
    layer = layer_name("create_parameter", name)
    if attr is False:
        return None
    make = parameters.bias if is_bias else parameters.weight
    return make(layer, name if attr is None else attr, shape, dtype, default_initializer)


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: DTypeLike,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Variable:
    """A Variable that the startup program sets to `value`.

    Args:
        dtype: the element type.
        persistable: it keeps its value from run to run, and is saved.
        force_cpu: changes no result.
    """
    layer_name("global_var", name)  # Fluid counts this name, though it does not use it.
    name = name or unique_name.generate("_generated_var")
    variable = stopped(current_builder().declare(name, Spec.of(shape, dtype), Constant(value)))
    if not (persistable or in_dygraph_mode()):
        # It does not outlive a run, so each run starts by setting it.
        variable.persistable = False
        attrs = {"shape": variable.shape, "dtype": variable.dtype, **exactly(value, variable.dtype)}
        variable.block._prepend_op("fill_constant", outputs={"Out": variable}, attrs=attrs)
    return variable


def autoincreased_step_counter(
    counter_name: str | None = None, begin: int = 1, step: int = 1
) -> Variable:
    """An int64 that starts at `begin - 1` and gains `step` at the start of every run."""
    name, block = counter_name or "@STEP_COUNTER@", current_builder().block.program.global_block()
    layer_name("global_step_counter")
    if block.has_var(name):
        return block.var(name)
    counter = parameters.state(name, [1], VarType.INT64, begin - 1)
    block._prepend_op(increment.type, {"X": counter}, {"Out": counter}, {"step": step})
    return counter
