"""Nests: lists, tuples, named tuples and dicts of anything, to any depth. Dicts go by sorted key."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from refluid.errors import ArgumentError

__all__ = [
    "assert_same_structure",
    "convert_to_list",
    "flatten",
    "is_sequence",
    "map_structure",
    "pack_sequence_as",
]

IsNest: TypeAlias = Callable[[Any], bool]


def is_sequence(seq: Any) -> bool:
    """Whether `seq` is a nest, and not a leaf."""
    return isinstance(seq, dict | Sequence) and not isinstance(seq, str | bytes)


def children(nest: Any) -> list[Any]:
    return [nest[key] for key in sorted(nest)] if isinstance(nest, dict) else list(nest)


def rebuilt(nest: Any, children: Iterable[Any]) -> Any:
    """A nest of the same type, with other children."""
    if isinstance(nest, dict):
        by_key = dict(zip(sorted(nest), children, strict=True))
        return type(nest)((key, by_key[key]) for key in nest)
    return type(nest)(*children) if hasattr(nest, "_fields") else type(nest)(children)


def flatten(nest: Any, is_nest: IsNest = is_sequence) -> list[Any]:
    """The leaves, in order."""
    if not is_nest(nest):
        return [nest]
    return [leaf for child in children(nest) for leaf in flatten(child, is_nest)]


def _filled(nest: Any, leaves: Iterator[Any], is_nest: IsNest = is_sequence) -> Any:
    if not is_nest(nest):
        return next(leaves)
    return rebuilt(nest, [_filled(child, leaves, is_nest) for child in children(nest)])


def pack_sequence_as(
    structure: Any, flat_sequence: Sequence[Any], is_nest: IsNest = is_sequence
) -> Any:
    """A nest like `structure`, whose leaves are the items of `flat_sequence`."""
    count = len(flatten(structure, is_nest))
    if not is_sequence(flat_sequence) or len(flat_sequence) != count:
        raise ArgumentError(
            f"the structure {_outline(structure)} needs a list of {count} items, "
            f"but it is given {_outline(flat_sequence)}"
        )
    return _filled(structure, iter(flat_sequence), is_nest)


def map_structure(func: Callable[..., Any], *structure: Any, is_nest: IsNest = is_sequence) -> Any:
    """A nest like the first, of what `func` gives for the matching leaves of all."""
    leaves = zip(*(flatten(nest, is_nest) for nest in structure), strict=False)
    return pack_sequence_as(structure[0], [func(*matching) for matching in leaves], is_nest)


def copy_nest(nest: Any) -> Any:
    """The same leaves in new lists and dicts, for a user's function that may change those."""
    return _filled(nest, iter(flatten(nest)))


def _outline(nest: Any) -> str:
    return f"{_filled(nest, iter(['_'] * len(flatten(nest))))!r:.120}".replace("'_'", "_")


def _alike(one: Any, other: Any, check_types: bool) -> bool:
    if not (is_sequence(one) and is_sequence(other)):
        return is_sequence(one) == is_sequence(other)
    if check_types and (
        type(one) is not type(other) or (isinstance(one, dict) and one.keys() != other.keys())
    ):
        return False
    pairs = zip(children(one), children(other), strict=False)
    return len(one) == len(other) and all(_alike(*pair, check_types) for pair in pairs)


def require_alike(one: Any, other: Any, what: str, check_types: bool = False) -> None:
    """Raise unless two nests have the same structure. `what` names both."""
    if not _alike(one, other, check_types):
        raise ArgumentError(
            f"{what} must have the same structure, but they are {_outline(one)} and {_outline(other)}"
        )


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raise unless both are nested alike. With `check_types`, a list differs from a tuple."""
    require_alike(nest1, nest2, "the two nests", check_types)


def convert_to_list(value: Any, n: int, name: str, dtype: type = int) -> list[Any]:
    """A list of `n` values of `dtype`, from one such value or from `n` of them."""
    try:
        items = [value] * n if isinstance(value, dtype | np.integer) else list(value)
        if len(list(map(dtype, items))) == n:
            return items
    except (TypeError, ValueError):
        pass
    raise ArgumentError(
        f"`{name}` must be one {dtype.__name__} or {n} of them, but it is {value!r}"
    )
