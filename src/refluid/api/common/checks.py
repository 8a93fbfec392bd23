"""The checks of arguments that libraries' own layers call."""

from collections.abc import Collection
from typing import Any

from refluid.errors import ArgumentError, DTypeError
from refluid.ir import DTypeLike, Variable, as_dtype

__all__ = ["check_dtype", "check_shape", "check_type", "check_variable_and_dtype", "convert_dtype"]


def convert_dtype(dtype: DTypeLike) -> str:
    """NumPy's name for an element type."""
    return as_dtype(dtype).label


def check_type(
    input: Any, input_name: str, expected_type: Any, op_name: str, extra_message: str = ""
) -> None:
    if not isinstance(input, expected_type):
        raise ArgumentError(
            f"{op_name} cannot take a {type(input).__name__} for `{input_name}`",
            fix=extra_message or f"pass {expected_type}",
        )


def check_dtype(
    input_dtype: DTypeLike,
    input_name: str,
    expected_dtype: Collection[str],
    op_name: str,
    extra_message: str = "",
) -> None:
    if convert_dtype(input_dtype) not in expected_dtype:
        raise DTypeError(
            f"{op_name} cannot take {convert_dtype(input_dtype)} for `{input_name}`",
            fix=extra_message or f"pass one of {expected_dtype}",
        )


def check_variable_and_dtype(
    input: Any,
    input_name: str,
    expected_dtype: Collection[str],
    op_name: str,
    extra_message: str = "",
) -> None:
    check_type(input, input_name, Variable, op_name, extra_message)
    check_dtype(input.dtype, input_name, expected_dtype, op_name, extra_message)


def check_shape(
    shape: Any,
    op_name: str,
    expected_shape_type: Any = (list, tuple, Variable),
    expected_element_type: Any = (int, Variable),
    expected_tensor_dtype: Collection[str] = ("int32", "int64"),
) -> None:
    """Raise unless `shape` is a tensor of integers, or a list of integers and of such tensors."""
    check_type(shape, "shape", expected_shape_type, op_name)
    for size in [shape] if isinstance(shape, Variable) else shape:
        if isinstance(size, Variable):
            check_dtype(size.dtype, "shape", expected_tensor_dtype, op_name)
        elif expected_element_type is not None:
            check_type(size, "shape", expected_element_type, op_name)
