"""The base of pipe commands, which turn raw lines into those of a slot file."""

import itertools
import numbers
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from refluid.errors import FeedError

__all__ = ["DataGenerator", "MultiSlotDataGenerator", "MultiSlotStringDataGenerator"]


class DataGenerator:
    """Define `generate_sample`, and call `run_from_stdin`: it writes the lines of a slot file."""

    batch_size_ = 32
    _names: list[str] | None = None
    _value_type: type = object

    def set_batch(self, batch_size: int) -> None:
        """How many samples `generate_batch` is given at a time."""
        self.batch_size_ = batch_size

    def generate_sample(self, line: str | None) -> Callable[[], Iterable[Any]]:
        """A reader of the line's samples, each a list of (slot's name, values)."""
        raise NotImplementedError(f"{type(self).__name__} must define generate_sample")

    def generate_batch(self, samples: list[Any]) -> Callable[[], Iterable[Any]]:
        """A reader of these samples. Override it to pad or to sort them."""
        return lambda: samples

    def run_from_stdin(self) -> None:
        self._write(sys.stdin)

    def run_from_memory(self) -> None:
        self._write([None])

    def _write(self, lines: Iterable[str | None]) -> None:
        samples = (s for line in lines for s in self.generate_sample(line)() if s is not None)
        while batch := list(itertools.islice(samples, self.batch_size_)):
            sys.stdout.writelines(map(self._gen_str, self.generate_batch(batch)()))

    def _gen_str(self, line: Iterable[tuple[str, Sequence[Any]]]) -> str:
        slots = list(line)
        names = [name for name, _ in slots]
        self._names = self._names or names
        if names != self._names and self._value_type is not object:
            raise FeedError(f"a sample has the slots {names}, but the first had {self._names}")
        for name, values in slots:
            is_list = hasattr(values, "__len__") and not isinstance(values, str)
            if not (is_list and all(isinstance(value, self._value_type) for value in values)):
                raise FeedError(
                    f"the slot `{name}` needs a list of numbers, but has {values!r:.60}"
                )
        return " ".join(str(word) for _, values in slots for word in (len(values), *values)) + "\n"


class MultiSlotDataGenerator(DataGenerator):
    """For slots of numbers."""

    _value_type = numbers.Real


class MultiSlotStringDataGenerator(DataGenerator):
    """For slots whose numbers are text already."""
