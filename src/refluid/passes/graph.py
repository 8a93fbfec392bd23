"""Who reads and who writes each name of a program's global block, kept current as it is rewritten."""

import collections
import itertools
from collections.abc import Collection, Iterable, Sequence

from refluid.ir import Operator, Program
from refluid.ir.dataflow import is_persistable, reads, walk, writes

Position = tuple[int, ...]  # A replacement goes inside the position of what it replaces.
_MARKED = "stop_gradients", "clipped", "checkpoints"  # Where `backward` names variables.


class Graph:
    def __init__(self, program: Program, kept: Collection[str]) -> None:
        """`kept` names what is fed or fetched."""
        self.block = program.global_block()
        self.position: dict[Operator, Position] = {}
        self.readers: dict[str, set[Operator]] = collections.defaultdict(set)
        self.writers: dict[str, set[Operator]] = collections.defaultdict(set)
        stops = (op.attrs.get(key, ()) for op in walk(self.block.ops) for key in _MARKED)
        self._kept = {*kept, *itertools.chain.from_iterable(stops)}
        self.insert(self.block.ops, ())

    def insert(self, ops: Sequence[Operator], at: Position) -> None:
        for index, op in enumerate(ops):
            self.position[op] = (*at, index)
            for name in reads(op):
                self.readers[name].add(op)
            for name in writes(op):
                self.writers[name].add(op)

    def remove(self, ops: Iterable[Operator]) -> None:
        for op in ops:
            del self.position[op]
            for name in reads(op):
                self.readers[name].discard(op)
            for name in writes(op):
                self.writers[name].discard(op)

    def ordered(self) -> list[Operator]:
        return sorted(self.position, key=self.position.__getitem__)

    def store(self) -> None:
        self.block.ops = self.ordered()
        self.block.program.touch()

    def is_pinned(self, name: str) -> bool:
        """Whether the variable matters in itself: fed, fetched, stored, or marked for `backward`."""
        return name in self._kept or is_persistable(self.block, name)

    def producer(self, name: str, reader: Operator) -> Operator | None:
        """The only operator that writes `name`, if it comes before `reader`."""
        if len(self.writers[name]) != 1:
            return None
        (writer,) = self.writers[name]
        return writer if self.position[writer] < self.position[reader] else None

    def any_between(self, ops: Iterable[Operator], first: Operator, last: Operator) -> bool:
        return any(self.position[first] < self.position[op] < self.position[last] for op in ops)

    def bypass(self, op: Operator, old: str, new: str) -> bool:
        """Make the readers of `op`'s result `old` read `new`, if nothing could tell."""
        readers = list(self.readers[old])
        last = max(readers, key=self.position.__getitem__, default=op)
        if (
            self.is_pinned(old)
            or any(
                r.sub_blocks or r.type == "backward" or not self.producer(old, r) for r in readers
            )
            or self.any_between(self.writers[new], op, last)
        ):
            return False
        for reader in readers:
            reader._rename_input(old, new)
        self.readers[new].update(self.readers.pop(old))
        return True
