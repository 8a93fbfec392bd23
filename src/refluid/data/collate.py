"""How a list of samples becomes a batch."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from refluid.data.batches import as_array
from refluid.errors import FeedError, listing

Collate = Callable[[Sequence[Any]], Any]


def _stacked(values: Sequence[Any]) -> Any:
    first = values[0]
    if isinstance(first, Mapping):
        return {key: _stacked([value[key] for value in values]) for key in first}
    if isinstance(first, str | bytes) or first is None:
        return list(values)
    if isinstance(first, numbers.Number):
        return np.array(values)
    arrays = [as_array(value) for value in values]
    shapes = dict.fromkeys(array.shape for array in arrays)
    if len(shapes) > 1:
        raise FeedError(
            f"the samples of a batch differ in shape: {listing(map(list, shapes), 4)}",
            fix="resize them in the data set, or pass a collate_fn that pads them",
        )
    return np.stack(arrays)


def _by_field(batch: Sequence[Any], collate: Collate) -> list[Any]:
    counts = {len(sample) for sample in batch}
    if len(counts) > 1:
        raise FeedError(f"the samples of a batch have {listing(sorted(counts))} fields")
    return [collate(column) for column in zip(*batch, strict=True)]


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Fluid's: a list with each field of the samples stacked along a new first axis."""
    if isinstance(batch[0], list | tuple):
        return _by_field(batch, _stacked)
    return _stacked(batch) if isinstance(batch[0], Mapping) else [_stacked(batch)]


def nested_collate_fn(batch: Sequence[Any]) -> Any:
    """Paddle 2's: the lists and dicts of one sample, with a stack in the place of each value."""
    if isinstance(batch[0], Mapping):
        return {key: nested_collate_fn([sample[key] for sample in batch]) for key in batch[0]}
    if isinstance(batch[0], list | tuple):
        return _by_field(batch, nested_collate_fn)
    return _stacked(batch)
