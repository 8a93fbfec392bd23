"""A reader is a function that gives an iterable of samples. These make readers from readers."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from refluid.data.workers import Reader, mapped, merged, prefetched, process_method
from refluid.errors import ArgumentError, FeedError
from refluid.ops.collective import world


class ComposeNotAligned(FeedError):
    """Readers that are composed have different lengths."""


def require_reader(reader: object, caller: str) -> None:
    if not callable(reader):
        raise ArgumentError(
            f"{caller} needs a reader, a function that gives samples, not a {type(reader).__name__}",
            fix="pass the function itself, without calling it; for a list, pass `lambda: samples`",
        )


def groups(items: Iterable[Any], size: int, drop_last: bool = False) -> Iterator[list[Any]]:
    """Lists of `size` items; the last may be shorter."""
    remaining = iter(items)
    while group := list(itertools.islice(remaining, size)):
        if len(group) == size or not drop_last:
            yield group


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    """Give lists of `batch_size` samples."""
    if int(batch_size) <= 0:
        raise ArgumentError(f"batch_size must be 1 or more, but it is {batch_size}")
    require_reader(reader, "batch")
    return lambda: groups(reader(), int(batch_size), drop_last)


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """Shuffle each run of `buf_size` samples, with Python's `random`."""
    require_reader(reader, "shuffle")

    def shuffled() -> Iterator[Any]:
        for group in groups(reader(), max(1, -int(-buf_size // 1))):
            random.shuffle(group)
            yield from group

    return shuffled


def cache(reader: Reader) -> Reader:
    """Read everything now, and give it from memory each time."""
    samples = tuple(reader())
    return lambda: iter(samples)


def map_readers(func: Callable[..., Any], *readers: Reader) -> Reader:
    """Give `func` of one sample from each reader."""
    return lambda: (func(*samples) for samples in zip(*(r() for r in readers), strict=False))


def chain(*readers: Reader) -> Reader:
    """Give all of one reader's samples, then all of the next one's."""
    return lambda: itertools.chain(*(reader() for reader in readers))


def compose(*readers: Reader, **kwargs: bool) -> Reader:
    """Join one sample from each reader into one flat tuple.

    Their lengths must be equal, unless `check_alignment` is False.
    """
    absent = object()

    def composed() -> Iterator[tuple[Any, ...]]:
        rows = itertools.zip_longest(*(reader() for reader in readers), fillvalue=absent)
        for count, samples in enumerate(rows):
            ended = [index for index, sample in enumerate(samples) if sample is absent]
            if ended and kwargs.get("check_alignment", True):
                raise ComposeNotAligned(
                    f"reader {ended[0]} ended after {count} samples, but another has more",
                    fix="pass check_alignment=False to stop at the shortest",
                )
            if ended:
                return
            yield sum((s if isinstance(s, tuple) else (s,) for s in samples), ())

    return composed


def buffered(reader: Reader, size: int) -> Reader:
    """Read up to `size` samples ahead, in a thread."""
    require_reader(reader, "buffered")
    return lambda: prefetched(reader, size)


def firstn(reader: Reader, n: int) -> Reader:
    """Give only the first `n` samples."""
    return lambda: itertools.islice(reader(), int(n) if n >= 0 else None)


def xmap_readers(
    mapper: Callable[[Any], Any],
    reader: Reader,
    process_num: int,
    buffer_size: int,
    order: bool = False,
) -> Reader:
    """Apply `mapper` to each sample, in `process_num` threads. The order is always kept."""
    require_reader(reader, "xmap_readers")

    def work(samples: Iterator[Any]) -> Iterator[Any]:
        return (mapper(sample) for sample in samples)

    count = max(1, process_num)
    return lambda: mapped([work] * count, reader, max(buffer_size, count), "thread")


def multiprocess_reader(
    readers: Sequence[Reader], use_pipe: bool = True, queue_size: int = 1000
) -> Reader:
    """Run each reader in a process of its own, and give their samples as they arrive."""
    if not isinstance(readers, list | tuple) or not readers:
        raise ArgumentError("multiprocess_reader needs a list of one or more readers")
    for reader in readers:
        require_reader(reader, "multiprocess_reader")
    return lambda: merged(readers, queue_size, process_method(readers))


def distributed_batch_reader(batch_reader: Reader) -> Reader:
    """Give this trainer's share of the batches. Every trainer gets the same number."""
    count = world.size()
    rank = world.rank()
    if rank >= count:
        raise ArgumentError(f"PADDLE_TRAINER_ID is {rank}, but PADDLE_TRAINERS_NUM is {count}")
    return lambda: (group[rank] for group in groups(batch_reader(), count, drop_last=True))


class Fake:
    """`Fake()(reader, n)` gives the reader's first sample `n` times, for timing a model alone."""

    def __call__(self, reader: Reader, data_num: int) -> Reader:
        first = next(iter(reader()))
        return lambda: itertools.repeat(first, data_num)
