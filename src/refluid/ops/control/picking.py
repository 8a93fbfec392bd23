"""Picking whole sequences, with all that is nested in them, by arithmetic on their offsets."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from refluid.errors import LoDError, ShapeError
from refluid.values import LoD, Ragged, dense

Indices: TypeAlias = NDArray[np.int64]
Levels: TypeAlias = Sequence[Sequence[int]]


def levels_of(value: Tensor | Ragged) -> Levels:
    return value.lod.levels if isinstance(value, Ragged) else ()


def count(value: Tensor | Ragged, level: int = 0) -> int:
    """How many sequences there are at `level`; below the last level, how many rows."""
    levels = levels_of(value)
    return len(levels[level]) - 1 if level < len(levels) else len(dense(value))


def with_levels(data: Tensor, levels: Levels) -> Tensor | Ragged:
    return Ragged(data, LoD(levels)) if levels else data


def offsets(lengths: Sequence[int] | Indices) -> list[int]:
    return [0, *np.cumsum(lengths).tolist()]


def spans(starts: Indices, lengths: Indices) -> Indices:
    """Starts [4, 0] and lengths [2, 3] give [4, 5, 0, 1, 2]."""
    shifts: Indices = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    return shifts + np.arange(len(shifts))


def locate(levels: Levels, picks: Indices) -> tuple[Indices, Levels]:
    """The rows of the outermost sequences numbered in `picks`, and the levels that divide those."""
    found = []
    for level in map(np.array, levels):
        lengths = level[picks + 1] - level[picks]
        found.append(offsets(lengths))
        picks = spans(level[picks], lengths)
    return picks, found


def rows_at(value: Tensor | Ragged, rows: Indices) -> Tensor:
    data = dense(value)
    return data.index_select(0, torch.from_numpy(rows).to(data.device))


def pick(
    value: Tensor | Ragged, picks: Indices, level: int = 0, outer: Levels = ()
) -> Tensor | Ragged:
    """The sequences of `level` that are numbered in `picks`, grouped by the levels `outer`."""
    rows, levels = locate(levels_of(value)[level:], picks)
    return with_levels(rows_at(value, rows), [*outer, *levels])


def join(values: Sequence[Tensor | Ragged], what: str) -> Tensor | Ragged:
    """Values end to end. `what` names them in an error."""
    each = list(map(levels_of, values))
    if len(set(map(len, each))) > 1:
        raise LoDError(
            f"cannot join {what}: their LoD levels are {sorted(set(map(len, each)))}",
            fix="give all of them a LoD, or none of them",
        )
    tensors = list(map(dense, values))
    shapes = list(map(list, dict.fromkeys(tensor.shape[1:] for tensor in tensors)))
    if len(shapes) > 1:
        raise ShapeError(f"cannot join {what}: their rows have the shapes {shapes!s:.120}")
    levels = [
        offsets(np.concatenate([np.diff(level) for level in parts]))
        for parts in zip(*each, strict=True)
    ]
    return with_levels(torch.cat(tensors), levels)
