"""Where a tensor's sizes came from, so that an error can lead back to the line that made one.

Each tensor carries the last few changes of shape that led to it. An operator that keeps the shape
hands on the same tuple, so it pays for no look at the stack.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from refluid.errors import Source

KEPT = 12
# What makes the size of each of these operators' results depend on the values of its inputs.
_SIZED_BY_VALUES = {
    "masked_select": "masked_select",
    "where_index": "a mask, or nonzero",
    "unique": "unique",
    "unique_with_counts": "unique_with_counts",
    "unique_consecutive": "unique_consecutive",
}


class Origin(NamedTuple):
    """An operator whose result had another shape than its first input."""

    operator: str
    before: Sequence[int]
    after: Sequence[int]
    source: Source | None

    @property
    def selection(self) -> str | None:
        """What chose the size, if that depends on the data."""
        return _SIZED_BY_VALUES.get(self.operator)

    @property
    def merges_batch(self) -> bool:
        """Whether it only regrouped the elements, and the first axis changed."""
        return self.operator.startswith(("reshape", "flatten")) and self.before[0] != self.after[0]


# The fields of each Origin, the latest first. Plain tuples are quicker to make.
Origins: TypeAlias = tuple[tuple[str, Sequence[int], Sequence[int], Source | None], ...]


def may_select(operator: str) -> bool:
    """Whether the size of the operator's result depends on the data, even where it is the input's."""
    return operator in _SIZED_BY_VALUES


def selection_behind(origins: Origins, shape: Sequence[int]) -> Origin | None:
    """The selection that gave this shape one of its sizes, or its number of elements."""
    sizes = set(shape)
    for origin in map(Origin._make, origins):
        if origin.selection and origin.after[0] in sizes:
            return origin
        if origin.operator.startswith(("reshape", "flatten")):
            sizes.update(origin.before)
    return None


def origin_of(origins: Origins, size: int) -> Origin | None:
    """The latest operator that made this size, or else that moved it to another axis."""
    known = [origin for origin in map(Origin._make, origins) if size in origin.after]
    made = (origin for origin in known if size not in origin.before)
    moved = (o for o in known if o.operator.startswith(("transpose", "reshape")))
    return next(made, None) or next(moved, None)


def sizes_at_fault(cause: str, shape: Sequence[int], others: Sequence[Sequence[int]]) -> list[int]:
    """The sizes of one input that the other inputs lack; of those, the ones that `cause` names."""
    strange = [size for size in shape if size != 1 and not any(size in other for other in others)]
    named = set(map(int, re.findall(r"\b\d+\b", re.sub(r"\[.*?\]|`.*?`", "", cause))))
    return [size for size in strange if size in named] or (strange if not named else [])
