"""A graph whose weights are known and fixed, so that a rewrite may compute with them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from torch import Tensor

from refluid.ir import Block, Program, Variable
from refluid.ops.support import spec_of
from refluid.passes.graph import Graph, blocks_with, unused_name
from refluid.passes.observed import Observed, observe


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

    def graphs(self, types: Collection[str] | None = None) -> Iterator["FrozenGraph"]:
        """The graph of each block that has an operator of one of `types`, outer blocks first."""
        if blocks := blocks_with(self.program, types):
            observed = observe(self.program, self.kept)
            yield from (FrozenGraph(self, block, observed) for block in reversed(blocks))


class FrozenGraph(Graph):
    def __init__(self, model: Frozen, block: Block, observed: Observed) -> None:
        super().__init__(block, observed)
        self.model = model

    def value(self, variable: Variable | str | None) -> Tensor | None:
        """The value of a constant, and None for anything else."""
        found = self.block.find(variable) if isinstance(variable, str) else variable
        if found is None or found.block.idx:  # In an RNN, one step has the name of the whole input.
            return None
        return self.model.constants.get(found.name)

    def constant(self, value: Tensor, name: str | None = None) -> Variable:
        name = name or unused_name(self.block, "constant")
        self.model.constants[name] = value.contiguous()
        outer = self.block.program.global_block()
        return Variable(outer, name=name, spec=spec_of(value), persistable=True)
