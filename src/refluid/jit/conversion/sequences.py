"""Ranges, tensors and lists whose length only a run knows."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from refluid.jit import forms
from refluid.jit.conversion.blocks import repeat
from refluid.jit.symbols import (
    Count,
    Items,
    Number,
    Traced,
    greater,
    is_open_list,
    is_symbolic,
    lesser,
    refusal,
    traced,
)


class OpenSequence:
    """What `range`, `zip` and their kin give when Python cannot count the items."""

    def __init__(self, count: Count, item: Callable[[Count], Any]) -> None:
        self.count, self.item = count, item

    def __iter__(self) -> NoReturn:
        raise refusal(
            "this use of a sequence whose length depends on the input",
            "loop over it with `for`, or give the size in the InputSpec",
        )

    __len__ = __iter__


def as_count(value: Any) -> Count:
    """An integer, which may be given as a tensor of one element."""
    if not is_symbolic(value):
        return range(value).stop
    return value if isinstance(value, Number) else traced(value).item()


def length(value: Any) -> Count:
    """`len(value)`."""
    if isinstance(value, OpenSequence):
        return value.count
    if is_open_list(value):
        return sum(item.length() if isinstance(item, Items) else 1 for item in value)
    return value.length() if isinstance(value, Traced) else len(value)


def is_open(value: Any) -> bool:
    """Whether a loop over this must be the Program's."""
    if isinstance(value, Traced):
        return not value.is_tensor or value.spec.shape[:1] == (None,)
    return isinstance(value, OpenSequence) or is_open_list(value)


def open_range(*bounds: Any) -> OpenSequence:
    """`range(*bounds)`."""
    counts = [as_count(bound) for bound in bounds]
    start, stop, step = [0, *counts, 1] if len(counts) == 1 else [*counts, 1][:3]
    by_ones = isinstance(step, int) and step == 1
    if by_ones and isinstance(start, int) and start == 0:
        return OpenSequence(greater(stop, 0), lambda index: index)
    count = stop - start if by_ones else -((start - stop) // step)
    return OpenSequence(greater(count, 0), lambda index: start + index * step)


def as_sequence(value: Any) -> OpenSequence:
    """Any sequence of tensors or numbers, for reading at an index that only a run knows."""
    if isinstance(value, OpenSequence):
        return value
    if isinstance(value, range):
        return open_range(value.start, value.stop, value.step)
    if is_symbolic(value):
        tensor = traced(value)
        read = tensor.__getitem__ if tensor.is_tensor else Items(tensor, False).read
        return OpenSequence(tensor.length(), read)
    items = list(value)
    return OpenSequence(length(items), forms.packed(items).read)


def open_zip(*sequences: Any, strict: bool = False) -> OpenSequence:
    if strict:
        raise refusal("a strict `zip` of sequences whose lengths depend on the input")
    first, *others = parts = list(map(as_sequence, sequences))
    count = first.count
    for other in others:
        count = lesser(count, other.count)
    return OpenSequence(count, lambda index: tuple(part.item(index) for part in parts))


def open_enumerate(iterable: Any, start: Any = 0) -> OpenSequence:
    inner = as_sequence(iterable)
    return OpenSequence(inner.count, lambda index: (index + start, inner.item(index)))


def open_reversed(sequence: Any) -> OpenSequence:
    inner = as_sequence(sequence)
    return OpenSequence(inner.count, lambda index: inner.item(inner.count - 1 - index))


def each(iterable: Any, produce: Callable[[Any], list[Any]]) -> Iterator[Any]:
    """A comprehension: what `produce` gives for each item, one after another."""
    if not is_open(iterable):
        return itertools.chain.from_iterable(map(produce, iterable))
    sequence, found, index = as_sequence(iterable), list[Any](), 0

    def turn() -> Any:
        nonlocal index
        found.extend(produce(sequence.item(index)))
        index += 1
        return index < sequence.count

    repeat(sequence.count > 0, turn)
    return itertools.chain(found)


def open_list(iterable: Iterable[Any]) -> list[Any]:
    """`list(iterable)`."""
    return [*iterable] if is_open_list(iterable) else [*each(iterable, lambda item: [item])]


def _from_front(index: Count, count: Count) -> Count:
    is_negative = index < 0
    return index if is_negative is False else index + is_negative * count


def _sliced(sequence: OpenSequence, part: slice) -> list[Any]:
    count, step = sequence.count, 1 if part.step is None else part.step
    if is_symbolic(step):
        raise refusal("a slice of a list whose step depends on the input")
    low, high = (0, count) if step > 0 else (-1, count - 1)

    def bound(given: Any, default: Count) -> Count:
        if given is None:
            return default
        clipped: Count = lesser(greater(_from_front(as_count(given), count), low), high)
        return clipped

    start, stop = (low, high) if step > 0 else (high, low)
    indices = open_range(bound(part.start, start), bound(part.stop, stop), step)
    return [*each(indices, lambda index: [sequence.item(index)])]


class _Subscripted:
    """A list or a tuple that takes open indices, and may have an open length."""

    def __init__(self, items: Any) -> None:
        self._items = items

    def _is_plain(self, key: Any) -> bool:
        bounds = (key.start, key.stop, key.step) if isinstance(key, slice) else (key,)
        return not (is_open(self._items) or any(map(is_symbolic, bounds)))

    def __getitem__(self, key: Any) -> Any:
        if self._is_plain(key):
            return self._items[key]
        sequence = as_sequence(self._items)
        if isinstance(key, slice):
            return _sliced(sequence, key)
        return sequence.item(_from_front(as_count(key), sequence.count))

    def __setitem__(self, key: Any, value: Any) -> None:
        items = self._items
        if self._is_plain(key) or isinstance(key, str):
            items[key] = value
        elif isinstance(key, slice):
            raise refusal("an assignment to a slice that depends on the input")
        else:
            index = _from_front(as_count(key), length(items))
            items[:] = [*self[:index], value, *self[index + 1 :]]

    def __delitem__(self, key: Any) -> None:
        if self._is_plain(key):
            del self._items[key]
        elif isinstance(key, slice):
            raise refusal("a deletion of a slice that depends on the input")
        else:
            pop(self._items, key)


def subscripted(value: Any) -> Any:
    """What converted code puts a subscript on."""
    return _Subscripted(value) if isinstance(value, list | tuple | OpenSequence) else value


def pop(items: list[Any], index: Any = -1) -> Any:
    """`items.pop(index)`."""
    view, place = _Subscripted(items), _from_front(as_count(index), length(items))
    item = view[place]
    items[:] = [*view[:place], *view[place + 1 :]]
    return item


def insert(items: list[Any], index: Any, item: Any) -> None:
    """`items.insert(index, item)`."""
    view = _Subscripted(items)
    items[:] = [*view[:index], item, *view[index:]]


def reverse(items: list[Any]) -> None:
    """`items.reverse()`."""
    items[:] = _Subscripted(items)[::-1]
