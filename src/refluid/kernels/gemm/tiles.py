"""The two things that are done in registers: a tile of a product, and a square's transposition.

A tile is up to six rows by a panel of 64 columns, so each value that is loaded serves several sums.
"""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from refluid.kernels.compiler.decorators import inner, intrinsic
from refluid.kernels.compiler.lanes import (
    LANES,
    VECTOR,
    emit_load,
    emit_prefetch,
    emit_store,
    has_avx512,
    multiply_add,
    pointer,
    spread,
)

PANEL = 4 * LANES
TILE_ROWS = 6

# A matrix to add and its row stride, a row to add, and a block as large as b to fetch meanwhile.
# A place of 0 is none.
Extras: TypeAlias = tuple[int, int, int, int]
NO_EXTRAS = (0, 0, 0, 0)


def _emit_tile(context: Any, builder: Any, given: Any, height: int, vectors: range) -> None:
    out, out_row, a, a_row, a_step, b, b_row, depth, _, width, *extras, floor = given
    seed, seed_row, bias, ahead = extras
    index, add, times = out.type, builder.add, builder.mul
    cells = [(i, j) for i in range(height) for j in vectors]

    def at(first: Any, stride: Any, i: int, j: int) -> Any:
        return add(add(first, times(stride, index(i))), index(j * LANES))

    sums = {cell: cgutils.alloca_once_value(builder, VECTOR(None)) for cell in cells}
    has_seed = builder.icmp_signed("!=", seed, index(0))
    for cell in cells:
        emit_prefetch(builder, at(out, out_row, *cell))
        emit_prefetch(builder, builder.select(has_seed, at(seed, seed_row, *cell), b))
    number = ir.FloatType()
    rows = [pointer(builder, at(a, a_row, i, 0), number) for i in range(height)]
    panel = pointer(builder, b, number)
    with cgutils.for_range(builder, depth) as loop:
        along, down = times(loop.index, a_step), builder.gep(panel, [times(loop.index, b_row)])
        emit_prefetch(builder, add(ahead, times(loop.index, index(LANES))), level=2)
        weights = {
            j: builder.load(
                builder.bitcast(builder.gep(down, [index(j * LANES)]), VECTOR.as_pointer()), align=4
            )
            for j in vectors
        }
        for i, row in enumerate(rows):
            factor = spread(builder, builder.load(builder.gep(row, [along])))
            for j in vectors:
                total = multiply_add(builder, factor, weights[j], builder.load(sums[i, j]))
                builder.store(total, sums[i, j])
    counts = {j: builder.sub(width, index(j * LANES)) for j in vectors}
    for term, stride in (seed, seed_row), (bias, index(0)):
        with builder.if_then(builder.icmp_signed("!=", term, index(0))):
            for i, j in cells:
                value = emit_load(
                    context, builder, pointer(builder, at(term, stride, i, j)), counts[j]
                )
                builder.store(builder.fadd(builder.load(sums[i, j]), value), sums[i, j])
    least = spread(builder, floor)
    for i, j in cells:
        total = builder.load(sums[i, j])
        total = builder.select(builder.fcmp_ordered(">", least, total), least, total)
        emit_store(context, builder, pointer(builder, at(out, out_row, i, j)), counts[j], total)


@intrinsic
def _tile(
    typing: Any, out: Any, out_row: Any, a: Any, a_row: Any, a_step: Any, b: Any, b_row: Any,
    depth: Any, height: Any, width: Any, seed: Any, seed_row: Any, bias: Any, ahead: Any,
    floor: Any,
) -> Any:  # fmt: skip
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        def is_within(value: Any, low: int, high: int) -> Any:
            offset = builder.sub(value, value.type(low + 1))
            return builder.icmp_unsigned("<", offset, value.type(high - low))

        # How many vectors of sums stay in registers: 24 of AVX-512's, or else 12 of AVX2's or 24 of NEON's.
        room = 24 if has_avx512(context) else 6
        for height in range(1, TILE_ROWS + 1):
            for fewer, vectors in (0, 1), (1, 2), (2, 4):
                fits = is_within(given[8], height - 1, height)
                with builder.if_then(
                    builder.and_(fits, is_within(given[9], fewer * LANES, vectors * LANES))
                ):
                    step = next(
                        count for count in (4, 2, 1) if count <= vectors and count * height <= room
                    )
                    for first in range(0, vectors, step):
                        _emit_tile(context, builder, given, height, range(first, first + step))

    return types.void(*[types.intp] * 14, types.float32), generate


@inner
def multiply_panels(
    out: int, out_row: int, a: int, a_row: int, a_step: int, b: int, b_row: int, b_panel: int,
    rows: int, columns: int, depth: int, extras: Extras, floor: float,
) -> None:  # fmt: skip
    """out = max(a @ b + seed + bias, floor), all by places and strides.

    Each 64 columns of b lie `b_panel` further on, and are read whole even if they are not all used.
    """
    seed, seed_row, bias, ahead = extras
    top, end = 0, ahead + depth * columns if ahead else 0
    for remaining in range((rows + TILE_ROWS - 1) // TILE_ROWS, 0, -1):
        # Even tiles at the end: a low one waits for memory.
        height = TILE_ROWS if remaining > 3 else (rows - top + remaining - 1) // remaining
        panel = b
        for left in range(0, columns, PANEL):
            _tile(
                out + top * out_row + left, out_row, a + top * a_row, a_row, a_step, panel, b_row,
                depth, height, min(columns - left, PANEL),
                seed + top * seed_row + left if seed else 0, seed_row,
                bias + left if bias else 0, ahead if ahead < end else panel, floor,
            )  # fmt: skip
            ahead += depth * LANES
            panel += b_panel
        top += height


@intrinsic
def transpose_square(
    typing: Any, out: Any, out_row: Any, source: Any, source_row: Any, rows: Any, columns: Any
) -> Any:
    """Up to 16 rows by 16 columns of `source` become columns and rows of `out`."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        out, out_row, source, source_row, rows, columns = given
        index = out.type

        def row(first: Any, stride: Any, i: int, height: Any, width: Any) -> tuple[Any, Any]:
            count = builder.select(builder.icmp_signed(">", height, index(i)), width, index(0))
            return pointer(builder, builder.add(first, builder.mul(stride, index(i)))), count

        def transpose(height: Any, width: Any) -> None:
            vectors = [
                emit_load(context, builder, *row(source, source_row, i, height, width))
                for i in range(LANES)
            ]
            half, order = LANES // 2, ir.VectorType(ir.IntType(32), LANES)
            zips = [
                order([start + i // 2 + i % 2 * LANES for i in range(LANES)]) for start in (0, half)
            ]
            for _ in range(4):  # Four perfect shuffles swap the four bits of a row and of a column.
                pairs = zip(vectors[:half], vectors[half:], strict=True)
                vectors = [builder.shuffle_vector(*pair, lanes) for pair in pairs for lanes in zips]
            for i, vector in enumerate(vectors):
                emit_store(context, builder, *row(out, out_row, i, width, height), vector)

        full = [builder.icmp_signed(">=", size, index(LANES)) for size in (rows, columns)]
        with builder.if_else(builder.and_(*full), likely=True) as (whole, partial):
            with whole:
                transpose(index(LANES), index(LANES))
            with partial:
                transpose(rows, columns)

    return types.void(*[types.intp] * 6), generate
