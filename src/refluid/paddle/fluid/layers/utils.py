"""`paddle.fluid.layers.utils`."""

from typing import Any

from refluid.errors import ArgumentError
from refluid.paddle._lazy import on_demand

__getattr__ = on_demand(__name__, {"refluid.build.structures": "*"})


def convert_to_list(value: Any, n: int, name: str, dtype: type = int) -> list[Any]:
    """`n` values, from one for all or from such a list."""
    values = list(value) if hasattr(value, "__iter__") else [value] * n
    if len(values) != n:
        raise ArgumentError(f"`{name}` must be one {dtype.__name__} or {n}, but it is {value!r}")
    return values
