"""Samples held by slot, each slot's values in one array, and batches taken from them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from refluid.errors import FeedError
from refluid.values import LoDTensor, to_torch

Indices: TypeAlias = NDArray[np.integer[Any]]
_FLOAT_ZERO = 1e-6


class Slot(NamedTuple):
    name: str
    is_float: bool
    is_dense: bool
    is_used: bool
    shape: tuple[int, ...]

    @property
    def row_size(self) -> int:
        """How many values make one row of the feed."""
        return math.prod(size for size in self.shape[1:] if size > 0) if self.is_dense else 1


def narrowed(integers: Indices) -> Indices:
    """In the smallest type that holds them, since most take only a few bytes of text."""
    extreme = min(int(integers.min(initial=0)), -1 - int(integers.max(initial=0)))
    return integers.astype(np.min_scalar_type(extreme))


def _offsets(lengths: Indices) -> Indices:
    offsets = np.zeros(len(lengths) + 1, np.min_scalar_type(-1 - int(lengths.sum(dtype=np.int64))))
    np.cumsum(lengths, dtype=offsets.dtype, out=offsets[1:])
    return offsets


class Column(NamedTuple):
    """Sample `i` has `values[offsets[i] : offsets[i + 1]]`."""

    values: NDArray[Any]
    offsets: Indices

    @staticmethod
    def of(values: NDArray[Any], lengths: Indices) -> "Column":
        return Column(narrowed(values) if values.dtype.kind == "i" else values, _offsets(lengths))

    def take(self, samples: Indices) -> tuple[NDArray[Any], Indices]:
        """These samples' values, and how many each has."""
        starts = self.offsets[samples].astype(np.int64)
        lengths = self.offsets[1:][samples] - starts
        shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return self.values[np.arange(len(shifts)) + shifts], lengths

    def without_zeros(self) -> "Column":
        """In memory, Fluid takes zero for "no feature", and gives an empty slot one zero."""
        kept = ~((self.values > -_FLOAT_ZERO) & (self.values < _FLOAT_ZERO))
        offsets = np.concatenate([[0], np.cumsum(kept)])[self.offsets]
        lengths = np.diff(offsets)
        values = np.insert(self.values[kept], offsets[:-1][lengths == 0], 0)
        return Column.of(values, np.maximum(lengths, 1))


Table: TypeAlias = dict[Slot, Column]


def sample_count(table: Table) -> int:
    return next((len(column.offsets) - 1 for column in table.values()), 0)


def joined(tables: Sequence[Table]) -> Table:
    """The samples of all, in order. It empties the tables as it goes, to need little more memory."""
    tables = [table for table in tables if table]
    if any(table.keys() != tables[0].keys() for table in tables):
        raise FeedError(
            "the samples in memory have other slots than the data set has now",
            fix="call release_memory() before set_use_var",
        )
    whole = {}
    for slot in list(tables[0]) if tables else []:
        parts = [table.pop(slot) for table in tables]
        values = np.concatenate([part.values for part in parts])
        lengths = np.concatenate([narrowed(np.diff(part.offsets)) for part in parts])
        del parts
        whole[slot] = Column(values, _offsets(lengths))
    return whole


def _tensor(slot: Slot, values: NDArray[Any], lengths: Indices) -> LoDTensor:
    shape = slot.shape if slot.is_dense and slot.shape else (-1, 1)
    if shape.count(-1) > 1 and shape[0] < 0:
        shape = (len(lengths), *shape[1:])
    known = math.prod(size for size in shape if size > 0)
    is_open = -1 in shape
    uneven = -1 in shape[1:] and len(set(lengths.tolist())) > 1
    if uneven or shape.count(-1) > 1 or (len(values) % known if is_open else len(values) != known):
        raise FeedError(
            f"`{slot.name}` is declared as {list(slot.shape)}, which a batch of {len(lengths)} "
            f"samples with {len(values)} values in all does not fit",
            fix="leave only the first size open, and give lod_level=1 if the samples' lengths vary",
        )
    tensor = LoDTensor([lengths.tolist()])
    tensor.data = to_torch(values.astype("float32" if slot.is_float else "int64").reshape(shape))
    if len(tensor.data) != len(values):  # Fluid keeps a LoD here too, one that does not fit.
        tensor.structure = None
    return tensor


def as_feed(
    table: Table, samples: Indices, donors: Mapping[str, Indices] | None = None
) -> dict[str, LoDTensor]:
    """A batch of these samples. `donors` says, for some slots, whose values each sample gets."""
    moved = {name: order[samples] for name, order in (donors or {}).items()}
    return {
        slot.name: _tensor(slot, *column.take(moved.get(slot.name, samples)))
        for slot, column in table.items()
    }


def streamed_feeds(
    tables: Iterable[Table], size: int, drop_last: bool
) -> Iterator[dict[str, LoDTensor]]:
    """Batches of `size` samples, which run on from one table into the next."""
    waiting: list[Table] = []
    for table in tables:
        waiting.append(table)
        if (count := sum(map(sample_count, waiting))) >= size:
            whole, left = joined(waiting), np.arange(count - count % size, count)
            for start in range(0, count - len(left), size):
                yield as_feed(whole, np.arange(start, start + size))
            waiting = [{slot: Column.of(*column.take(left)) for slot, column in whole.items()}]
    if not drop_last and (count := sum(map(sample_count, waiting))):
        yield as_feed(joined(waiting), np.arange(count))
