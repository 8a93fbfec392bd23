"""`paddle.fluid.layers.utils`.

Cells that were copied from Fluid swap `is_sequence` for a while, so that a shape counts as one leaf.
The functions here therefore look it up in this module at each call.
"""

from collections.abc import Callable, Sequence
from typing import Any

from refluid.build import structures
from refluid.build.structures import assert_same_structure, convert_to_list, is_sequence

__all__ = [
    "assert_same_structure",
    "convert_to_list",
    "flatten",
    "is_sequence",
    "map_structure",
    "pack_sequence_as",
]


def flatten(nest: Any) -> list[Any]:
    """The leaves of a nest of lists, tuples and dicts, in order. Dicts go by sorted key."""
    return structures.flatten(nest, is_sequence)


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """A nest like `structure`, whose leaves are the items of `flat_sequence`."""
    return structures.pack_sequence_as(structure, flat_sequence, is_sequence)


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """A nest like the first, of what `func` gives for the matching leaves of all."""
    return structures.map_structure(func, *structure, is_nest=is_sequence)


def _is_symmetric_padding(padding: Sequence[int], data_dim: int) -> bool:
    """Whether each axis is padded alike at both ends. It has one number for each axis, or two."""
    return len(padding) == data_dim or list(padding[::2]) == list(padding[1::2])
