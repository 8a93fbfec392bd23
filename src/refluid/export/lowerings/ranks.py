"""Rank tables, by which DynamicRNN steps through all sequences at once."""

from dataclasses import dataclass

import numpy as np

from refluid.export.arrays import TensorArray
from refluid.export.graph import Sym
from refluid.export.lowerings.reduce import order_of
from refluid.export.sequences import (
    from_lengths,
    lengths,
    longest,
    offsets_of,
    owners,
    pick,
    positions,
)
from refluid.export.support import arange, decline, places_of, reshape, total
from refluid.export.table import lowers


@dataclass(frozen=True, slots=True)
class RankTable:
    order: Sym  # Longest sequence first.
    offsets: Sym
    outer: tuple[Sym, ...]

    @property
    def running(self) -> Sym:
        """[steps, sequences in order]: whether each has that step."""
        return arange(longest(self.offsets))[:, None] < lengths(self.offsets)[self.order]

    @property
    def sizes(self) -> Sym:
        return total(self.running.to(np.int64), 1)


@lowers()
def lod_rank_table(x: Sym, *, level: int) -> RankTable:
    offsets_of(x)
    return RankTable(order_of(lengths(x.lod[level]), descending=True), x.lod[level], x.lod[:level])


lowers("max_sequence_len")(lambda table: longest(table.offsets))
lowers("reorder_lod_tensor_by_rank")(lambda x, table: pick(x, table.order))


@lowers()
def lod_tensor_to_array(x: Sym, table: RankTable) -> TensorArray:
    starts = offsets_of(x)[table.order]
    if len(x.lod) > len(table.outer) + 1:
        decline("when each step is itself a sequence")
    rows = reshape(arange(longest(table.offsets))[:, None] + starts, -1)
    return TensorArray.of_parts(x[rows[places_of(reshape(table.running, -1))]], table.sizes)


@lowers()
def array_to_lod_tensor(x: TensorArray, table: RankTable) -> Sym:
    if len(x.lists) > 1:
        decline("when each step is itself a sequence")
    ranks = order_of(table.order)
    rows = from_lengths(table.sizes)[positions(table.offsets)] + ranks[owners(table.offsets)]
    return x.joined()[rows].with_lod(*table.outer, table.offsets)


@lowers(moves_rows=True)
def shrink_rnn_memory(x: Sym, table: RankTable, i: Sym) -> Sym:
    kept = total((lengths(table.offsets) > i.to(np.int64)).to(np.int64), 0, keep=True)
    return pick(x, arange(kept)) if x.lod else x[:kept]
