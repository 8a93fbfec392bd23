"""`paddle.fluid.data_feeder`."""

from refluid.api.common.checks import (
    check_dtype,
    check_shape,
    check_type,
    check_variable_and_dtype,
    convert_dtype,
)
from refluid.data.feeder import DataFeeder

__all__ = [
    "DataFeeder",
    "check_dtype",
    "check_shape",
    "check_type",
    "check_variable_and_dtype",
    "convert_dtype",
]
