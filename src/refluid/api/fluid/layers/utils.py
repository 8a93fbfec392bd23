"""`paddle.fluid.layers.utils`."""

from typing import Any

from refluid.build.structures import (
    assert_same_structure,
    flatten,
    is_sequence,
    map_structure,
    pack_sequence_as,
)
from refluid.errors import ArgumentError

__all__ = [
    "assert_same_structure",
    "convert_to_list",
    "flatten",
    "is_sequence",
    "map_structure",
    "pack_sequence_as",
]


def convert_to_list(value: Any, n: int, name: str, dtype: type = int) -> list[Any]:
    """`n` values, from one for all or from such a list."""
    values = list(value) if hasattr(value, "__iter__") else [value] * n
    if len(values) != n:
        raise ArgumentError(f"`{name}` must be one {dtype.__name__} or {n}, but it is {value!r}")
    return values
