"""A tensor array as ONNX's sequences: one of the items, and one for each level of their LoD."""

import dataclasses

import numpy as np

from refluid.export.bodies import choose, common_form, empty_list, repeat
from refluid.export.graph import Count, Sym, op
from refluid.export.signatures import unknown
from refluid.export.support import decline, scalar


def _item_like(items: Sym, x: Sym) -> Sym:
    """`x` with the sizes that all the items share."""
    dims = tuple(size if isinstance(size, int) else unknown() for size in items.shape)
    return dataclasses.replace(x, dims=dims, lod=())


@dataclasses.dataclass(frozen=True, slots=True)
class TensorArray:
    lists: tuple[Sym, ...]

    @staticmethod
    def empty(item: Sym) -> "TensorArray":
        return TensorArray(tuple(map(empty_list, (item, *item.lod))))

    @staticmethod
    def of_parts(x: Sym, sizes: Sym) -> "TensorArray":
        parts = op.SplitToSequence(x, sizes)
        return TensorArray((dataclasses.replace(parts, dims=(unknown(), *x.shape[1:])),))

    @property
    def length(self) -> Sym:
        return op.SequenceLength(self.lists[0])[None]

    def read(self, index: Count) -> Sym:
        x, *levels = (
            _item_like(items, op.SequenceAt(items, scalar(index))) for items in self.lists
        )
        return x.with_lod(*levels)

    def joined(self, axis: int = 0, stacked: bool = False) -> Sym:
        dims = list(_item_like(self.lists[0], self.lists[0]).shape)
        at = axis % (len(dims) + stacked)
        dims[at : at + (not stacked)] = [unknown()]
        return op.ConcatFromSequence(self.lists[0], axis=at, new_axis=int(stacked)).shaped(dims)

    def _inserted(self, x: Sym, at: Sym | None = None) -> "TensorArray":
        """At the end, or in place of the item `at`. A level that `x` lacks is left empty."""
        parts = [x, *x.lod, *[op.Identity(np.zeros(1, np.int64))] * len(self.lists)]
        lists = []
        for items, part in zip(self.lists, parts, strict=False):
            form = common_form(dataclasses.replace(items, listed=False), part.with_lod())
            longer = op.SequenceInsert(op.SequenceErase(items, at) if at else items, part, at)
            lists.append(_item_like(form, longer))
        return TensorArray(tuple(lists))

    def written(self, index: Count, x: Sym) -> "TensorArray":
        """Places that are skipped get `x` too."""
        if len(x.lod) >= len(self.lists):
            decline("when some items of an array have a LoD and others do not")
        (array,) = choose(
            index < self.length,
            lambda: [self._inserted(x, scalar(index))],
            lambda: repeat(
                [self], lambda now: (None, [now[0]._inserted(x)]), times=index + 1 - self.length
            ),
        )
        return array  # type: ignore[no-any-return]
