"""Running an expression over tensors, row by row, on all threads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import types
from torch import Tensor

from refluid.kernels.compiler.decorators import intrinsic
from refluid.kernels.compiler.threads import part_count, share, threaded
from refluid.kernels.pointwise.codegen import SIGNATURE, RowFunction
from refluid.kernels.pointwise.formula import Node, in_order
from refluid.kernels.pointwise.layout import Layout
from refluid.kernels.tensors import Array, array, fresh, image_pointer, pointer

_WIDTH = 512  # Values. Short rows are taken several at a time.
_MOST_ROWS = 128  # Of a chunk, which is summed in float32.
_CACHE_LINE = 8  # Pointers.
_START, _PER_ROW, _PER_CHUNK = range(3)  # Where an operand's row is.


@intrinsic
def _call(typing: Any, address: Any, pointers: Any, length: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        table = context.make_array(signature.args[1])(context, builder, given[1]).data
        builder.call(builder.inttoptr(given[0], SIGNATURE.as_pointer()), [table, given[2]])

    return types.void(types.int64, pointers, types.int64), generate


@threaded
def _run(
    part: int,
    parts: int,
    address: int,
    places: Array,
    pointers: Array,
    total: int,
    width: int,
    chunk_rows: int,
) -> None:
    rows = (total + width - 1) // width
    first, end = share((rows + chunk_rows - 1) // chunk_rows, part, parts)
    for row in range(first * chunk_rows, min(end * chunk_rows, rows)):
        chunk = row // chunk_rows
        for i in range(len(places)):
            pointers[part, i] = (
                places[i, _START] + row * places[i, _PER_ROW] + chunk * places[i, _PER_CHUNK]
            )
        _call(address, pointers[part], min(width, total - row * width))


def _repeated(row: Tensor, width: int) -> Tensor:
    """A row of channels, or one number, repeated to fill `width`."""
    filled = np.empty((width // row.numel(), row.numel()), np.float32)
    filled[:] = array(row).reshape(-1)
    return torch.from_numpy(filled.reshape(-1))


class Routine:
    """Computes `results`, and the sum over all rows of each of `sums`.

    `inputs` are those of `given` that it needs. It is compiled when it is first called.
    """

    def __init__(
        self, given: Sequence[Node], results: Sequence[Node], sums: Sequence[Node] = ()
    ) -> None:
        needed = set(in_order([*results, *sums], given))
        self.inputs = [node for node in given if node in needed]
        self.results, self.sums = list(results), list(sums)
        self._made = [node for node in dict.fromkeys(results) if node not in given]
        self._function: RowFunction | None = None

    def __call__(
        self, operands: Sequence[Tensor], layout: Layout
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Takes a tensor for each of `inputs`. Gives the results, and each sum as a row of channels."""
        function = self._function = self._function or RowFunction(
            self.inputs, self._made, self.sums
        )
        total, channels = layout.shape.numel(), layout.channels
        width = channels * max(_WIDTH // channels, 1)
        rows = (total + width - 1) // width
        chunk_rows = min(max(rows // 16, 1), _MOST_ROWS)
        chunks = (rows + chunk_rows - 1) // chunk_rows

        tensors = [_repeated(x, width) if layout.is_row(x) else layout.dense(x) for x in operands]
        made = [fresh(*layout.shape, channels_last=layout.channels_last) for _ in self._made]
        sums = [torch.zeros(chunks, width, dtype=torch.float32, device="cpu") for _ in self.sums]
        whole = image_pointer if layout.channels_last else pointer
        places = [
            (pointer(x, width), 0, 0)
            if layout.is_row(given)
            else (whole(x, *layout.shape), width, 0)
            for x, given in zip([*tensors, *made], [*operands, *made], strict=True)
        ]
        places += [(pointer(x, chunks, width), 0, width) for x in sums]
        parts = part_count(4 * total * len(places), chunks)
        pointers = np.empty((parts, len(places) + _CACHE_LINE), np.int64)
        _run(
            parts, function.address, np.array(places, np.int64), pointers, total, width, chunk_rows
        )

        values = dict(zip([*self.inputs, *self._made], [*tensors, *made], strict=True))
        return [values[node] for node in self.results], [x.view(-1, channels).sum(0) for x in sums]
