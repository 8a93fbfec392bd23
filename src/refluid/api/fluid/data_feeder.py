"""`paddle.fluid.data_feeder`: DataFeeder, and the checks that libraries' own layers call."""

from collections.abc import Collection
from typing import Any

from refluid.data.feeder import DataFeeder
from refluid.errors import ArgumentError, DTypeError
from refluid.ir import DTypeLike, Variable, as_dtype

__all__ = ["DataFeeder", "check_dtype", "check_type", "check_variable_and_dtype", "convert_dtype"]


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
