"""LoD, the "level of detail": how the rows of a tensor divide into nested sequences."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import torch

from refluid.errors import LoDError

T = TypeVar("T")


class LoD:
    """Offsets for each level, outermost first. Immutable, so what derives from it is cached."""

    def __init__(self, levels: Iterable[Iterable[int]]) -> None:
        self.levels = tuple(tuple(map(int, level)) for level in levels)
        self._derived: dict[Hashable, Any] = {}

    @staticmethod
    def from_lengths(*levels: Iterable[int]) -> "LoD":
        return LoD(itertools.accumulate(lengths, initial=0) for lengths in levels)

    @property
    def depth(self) -> int:
        return len(self.levels)

    @property
    def offsets(self) -> tuple[int, ...]:
        """Where each innermost sequence starts, and then where the last one ends."""
        return self.levels[-1]

    @functools.cached_property
    def lengths(self) -> tuple[int, ...]:
        """The length of each innermost sequence."""
        return tuple(end - start for start, end in itertools.pairwise(self.offsets))

    @property
    def num_sequences(self) -> int:
        return len(self.offsets) - 1

    @property
    def num_rows(self) -> int:
        return self.offsets[-1]

    def offset_lists(self) -> list[list[int]]:
        return [list(level) for level in self.levels]

    def length_lists(self) -> list[list[int]]:
        return [[end - start for start, end in itertools.pairwise(level)] for level in self.levels]

    def derived(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something from the offsets once. Nothing may write to the result."""
        if key not in self._derived:
            self._derived[key] = compute()
        result: T = self._derived[key]
        return result

    def offsets_on(self, device: torch.device) -> torch.Tensor:
        return self.derived(("offsets", device), lambda: torch.tensor(self.offsets, device=device))

    def lengths_on(self, device: torch.device) -> torch.Tensor:
        return self.derived(("lengths", device), lambda: self.offsets_on(device).diff())

    def segment_ids(self, device: torch.device) -> torch.Tensor:
        """The sequence of each row: lengths [2, 0, 3] give [0, 0, 2, 2, 2]."""
        return self.derived(
            ("segments", device),
            lambda: torch.repeat_interleave(self.lengths_on(device), output_size=self.num_rows),
        )

    def positions(self, device: torch.device) -> torch.Tensor:
        """Each row's place in its sequence: lengths [2, 0, 3] give [0, 1, 0, 1, 2]."""
        return self.derived(
            ("positions", device),
            lambda: (
                torch.arange(self.num_rows, device=device)
                - self.offsets_on(device)[self.segment_ids(device)]
            ),
        )

    def check(self, rows: int, name: str = "the tensor") -> None:
        """Raise unless the levels fit each other, and a tensor of so many rows."""
        counts = [len(level) - 1 for level in self.levels[1:]] + [rows]
        for index, (level, count) in enumerate(zip(self.levels, counts, strict=True)):
            if not level or level[0] != 0 or any(a > b for a, b in itertools.pairwise(level)):
                raise LoDError(
                    f"the LoD of {name} has the offsets {list(level)!s:.80}, which do not rise from 0",
                    fix="set_lod takes offsets, such as [[0, 2, 5]]; for lengths, such as [[2, 3]], "
                    "use set_recursive_sequence_lengths",
                )
            if level[-1] != count:
                unit = "rows" if index == self.depth - 1 else "sequences in the next level"
                raise LoDError(
                    f"the sequence lengths of {name} add up to {level[-1]}, but it has {count} {unit}",
                    fix="join the sequences end to end, without padding, and give one length each",
                )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LoD) and self.levels == other.levels

    def __hash__(self) -> int:
        return hash(self.levels)

    def __reduce__(self) -> tuple[Any, ...]:
        return LoD, (self.levels,)

    def __repr__(self) -> str:
        return f"LoD({self.offset_lists()})"
