"""A graph whose weights are known and fixed, so that a rewrite may compute with them."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass

from torch import Tensor

from refluid.ir import Operator, Program, Variable
from refluid.ir.dataflow import reads
from refluid.ops.support import spec_of
from refluid.passes.graph import Graph

_serial = itertools.count()


@dataclass
class Frozen:
    """`constants` holds the persistable tensors that nothing writes or feeds."""

    program: Program
    feeds: Collection[str]
    fetches: Collection[str]
    constants: dict[str, Tensor]
    table_bytes: int = 0  # What may still be spent on tables of precomputed products.

    @property
    def kept(self) -> set[str]:
        return {*self.feeds, *self.fetches}


class FrozenGraph(Graph):
    def __init__(self, model: Frozen) -> None:
        super().__init__(model.program, model.kept)
        self.model = model

    def value(self, variable: Variable | str | None) -> Tensor | None:
        """The value of a constant, and None for anything else."""
        name = variable.name if isinstance(variable, Variable) else variable
        return self.model.constants.get(name or "")

    def constant(self, value: Tensor) -> Variable:
        while (name := f"constant.{next(_serial)}") in self.block.vars:
            pass
        self.model.constants[name] = value.contiguous()
        return Variable(self.block, name=name, spec=spec_of(value), persistable=True)

    def maker(self, variable: Variable, *types: str) -> Operator | None:
        """The operator of one of `types` behind a value, if its inputs still hold what it read."""
        writers = self.writers[variable.name]
        if len(writers) != 1 or variable.persistable or variable.name in self.model.feeds:
            return None
        (op,) = writers
        steady = all(not self.writers[name] or self.producer(name, op) for name in reads(op))
        return op if steady and op.type in types else None

    def operands(self, op: Operator, *slots: str) -> list[Variable]:
        return [self.block.resolve(name) for slot in slots for name in op.input(slot)]

    def is_private(self, variable: Variable) -> bool:
        """Whether one operator alone reads it, so that it goes when that one does."""
        return len(self.readers[variable.name]) == 1 and not self.is_pinned(variable.name)
