"""One thread's product of two strided matrices, in blocks that stay in its caches."""

import math
import threading

import numpy as np
import torch

from refluid.kernels.compiler.decorators import inner, place
from refluid.kernels.compiler.lanes import LANES, prefetch, read, write
from refluid.kernels.gemm.tiles import PANEL, TILE_ROWS, multiply_panels, transpose_square

_DEPTH = 512  # Six rows this long stay in the first cache,
_BLOCK = 1 << 17  # and so many values of b in the second.
_STRIP = 8 * TILE_ROWS  # Rows of a transposed `a` that are copied at once.
_STRIP_ROW = _DEPTH + LANES  # Not a power of two, so that the rows fall in different cache sets.
ROOM = _BLOCK + _STRIP * _STRIP_ROW
NO_FLOOR = -math.inf

_kept = threading.local()


def scratch(count: int) -> int:
    """The place of room for so many values. It is the same at each call, so it stays in the cache."""
    if count > getattr(_kept, "count", 0):
        _kept.room = torch.zeros(count, dtype=torch.float32, device="cpu")
        _kept.count, _kept.place = count, place(_kept.room)
    found: int = _kept.place
    return found


@inner
def transpose(
    out: int, out_row: int, source: int, source_row: int, rows: int, columns: int
) -> None:
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            corner = source + i * source_row + j
            if rows > columns:  # Short rows, far apart: the processor does not fetch them ahead.
                for ahead in range(LANES, 2 * LANES):
                    prefetch(corner + ahead * source_row)
            transpose_square(
                out + j * out_row + i, out_row, corner, source_row, rows - i, columns - j
            )


@inner
def pack(out: int, b: int, b_row: int, b_column: int, depth: int, columns: int) -> None:
    """Copy b to [panels, depth, 64]."""
    if b_column == 1:
        for k in range(depth):
            for j in range(0, columns, LANES):
                prefetch(b + (k + 4) * b_row + j)
                target = out + (j & -PANEL) * depth + k * PANEL + (j & (PANEL - 1))
                write(target, LANES, read(b + k * b_row + j, columns - j))
    else:
        for j in range(0, columns, PANEL):
            width = min(columns - j, PANEL)
            transpose(out + j * depth, np.intp(PANEL), b + j * b_column, b_column, width, depth)


@inner
def multiply_blocks(
    out: int, out_row: int, a: int, a_row: int, a_column: int, b: int, b_row: int, b_column: int,
    rows: int, columns: int, depth: int, seed: int, seed_row: int, floor: float, room: int,
) -> None:  # fmt: skip
    """out = max(a @ b + seed, floor). Of each matrix's two strides one is 1. `room` holds ROOM values."""
    step = -(-depth // -(-depth // _DEPTH))
    panels = -(-columns // PANEL)
    breadth = PANEL * -(-panels // -(-panels // (_BLOCK // PANEL // step)))
    strip, none = rows if a_column == 1 else _STRIP, np.intp(0)
    for left in range(0, columns, breadth):
        width = min(columns - left, breadth)
        for k in range(0, depth, step):
            length = min(depth - k, step)
            pack(room, b + k * b_row + left * b_column, b_row, b_column, length, width)
            added, added_row = (out, out_row) if k else (seed, seed_row)
            for top in range(0, rows, strip):
                height = min(rows - top, strip)
                first, first_row = a + top * a_row + k * a_column, a_row
                if a_column != 1:
                    transpose(room + _BLOCK, np.intp(_STRIP_ROW), first, a_column, length, height)
                    first, first_row = room + _BLOCK, _STRIP_ROW
                multiply_panels(
                    out + top * out_row + left, out_row, first, first_row, np.intp(1),
                    room, np.intp(PANEL), length * PANEL, height, width, length,
                    (added + top * added_row + left if added else 0, added_row, none, none),
                    floor if k + length == depth else NO_FLOOR,
                )  # fmt: skip
