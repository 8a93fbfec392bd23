"""The small matrix product of one time step, called from inside a compiled loop.

The weight is cut into panels of 64 columns, each contiguous. A tile of up to six rows by one panel
is summed in registers, so each weight that is loaded serves six multiplications.
"""

from typing import Any

import torch.nn.functional as F
from numba import types
from numba.core import cgutils
from torch import Tensor

from refluid.ops._compiled import Array, array, compiled
from refluid.ops._lanes import LANES, VECTOR, address, intrinsic, multiply_add, spread

PANEL = 4 * LANES
_TILE_ROWS = 6


def packed(weight: Tensor) -> Array:
    """[k, n] as [panels, k, PANEL], filled up with zeros."""
    missing = -weight.shape[1] % PANEL
    whole = F.pad(weight, (0, missing)) if missing else weight
    return array(whole.unflatten(1, (-1, PANEL)).transpose(0, 1))


def _emit_tile(context: Any, builder: Any, kinds: Any, arguments: Any, height: int) -> None:
    _, left, panels, top, panel, _ = arguments
    index = top.type
    depth = builder.extract_value(context.make_array(kinds[2])(context, builder, panels).shape, 1)
    rows = [builder.add(top, index(i)) for i in range(height)]
    # How many vectors of sums stay in registers: 24 of AVX-512's, or else 12 of AVX2's or 24 of NEON's.
    room = 24 if "+avx512f" in context.codegen().magic_tuple()[2] else 6
    width = next(count for count in (4, 2, 1) if count * height <= room)

    def vector(operand: int, *place: Any) -> Any:
        element = address(context, builder, kinds[operand], arguments[operand], *place)
        return builder.bitcast(element, VECTOR.as_pointer())

    for start in range(0, PANEL, width * LANES):
        columns = [index(start + LANES * j) for j in range(width)]
        sums = [[cgutils.alloca_once_value(builder, VECTOR(None)) for _ in columns] for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            weights = [builder.load(vector(2, panel, loop.index, j), align=4) for j in columns]
            for row, totals in zip(rows, sums, strict=True):
                factor = builder.load(address(context, builder, kinds[1], left, row, loop.index))
                factor = spread(builder, factor)
                for total, weight in zip(totals, weights, strict=True):
                    builder.store(multiply_add(builder, factor, weight, builder.load(total)), total)
        corner = builder.mul(panel, index(PANEL))
        for row, totals in zip(rows, sums, strict=True):
            for total, j in zip(totals, columns, strict=True):
                builder.store(builder.load(total), vector(0, row, builder.add(corner, j)), align=4)


@intrinsic
def _tile(typing: Any, out: Any, left: Any, panels: Any, top: Any, panel: Any, height: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for rows in range(1, _TILE_ROWS + 1):
            with builder.if_then(builder.icmp_signed("==", arguments[5], arguments[5].type(rows))):
                _emit_tile(context, builder, signature.args, arguments, rows)

    return types.void(out, left, panels, *[types.intp] * 3), generate


@compiled
def product(out: Array, left: Array, panels: Array, start: int, stop: int) -> None:
    """out[start:stop] = left[start:stop] @ weight. `out` has room for whole panels."""
    tiles = (stop - start + _TILE_ROWS - 1) // _TILE_ROWS
    for panel in range(panels.shape[0]):
        top = start
        for remaining in range(tiles, 0, -1):
            height = (stop - top) // remaining  # Even tiles: a low one waits for memory.
            _tile(out, left, panels, top, panel, height)
            top += height
