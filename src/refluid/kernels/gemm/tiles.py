"""The two things that are done in registers: a tile of a product, and a square's transposition.

A tile is up to six rows by a panel of 64 columns, so each value that is loaded serves several sums.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from refluid.kernels.compiler.decorators import inner, intrinsic
from refluid.kernels.compiler.lanes import (
    LANES,
    VECTOR,
    broadcast,
    emit_load,
    emit_pointer,
    emit_prefetch,
    emit_store,
    multiply_add,
)
from refluid.kernels.compiler.numba_internals import has_avx512
from refluid.kernels.tensors import NO_MATRIX, Matrix

PANEL = 4 * LANES
TILE_ROWS = 6


class Panels(NamedTuple):
    """The right side of a product, cut into runs of 64 columns. Each is read whole, used or not."""

    start: int
    row_stride: int
    panel_stride: int
    upcoming: int  # A block as large, to fetch into the cache meanwhile, or 0.


class Sizes(NamedTuple):
    """Of [rows, depth] times [depth, columns]."""

    rows: int
    columns: int
    depth: int


class Epilogue(NamedTuple):
    """What is done to a product before it is stored."""

    addend: Matrix  # May be the result itself. Its rows are contiguous.
    bias: int  # A pointer to one row.
    relu: bool


NO_EPILOGUE = Epilogue(NO_MATRIX, 0, False)


@inner
def ceil_div(count: int, size: int) -> int:
    return (count + size - 1) // size


@inner
def even_block(count: int, largest: int) -> int:
    """The size of a block, when `count` is cut evenly into as few as `largest` allows."""
    return ceil_div(count, ceil_div(count, largest))


@inner
def corner(matrix: Matrix, row: int, column: int) -> Matrix:
    """The part from this row and column on. Of no matrix, that is none."""
    start = matrix.start + row * matrix.row_stride + column * matrix.column_stride
    return Matrix(start if matrix.start else 0, matrix.row_stride, matrix.column_stride)


@inner
def transposed(matrix: Matrix) -> Matrix:
    return Matrix(matrix.start, matrix.column_stride, matrix.row_stride)


def _emit_sums(
    context: Any, builder: Any, given: Any, height: int, vectors: int, left: Any, is_bare: bool
) -> None:
    """Code for `height` rows by so many vectors, from the column `left` on.

    If `is_bare`, all the columns are there, and there is no epilogue.
    """
    out, out_row, _ = cgutils.unpack_tuple(builder, given[0])
    a, a_row, a_column = cgutils.unpack_tuple(builder, given[1])
    b, b_row, _, upcoming = cgutils.unpack_tuple(builder, given[2])
    _, width, depth = cgutils.unpack_tuple(builder, given[3])
    addend_matrix, bias, relu = cgutils.unpack_tuple(builder, given[4])
    addend, addend_row, _ = cgutils.unpack_tuple(builder, addend_matrix)
    index, number, add, times = out.type, ir.FloatType(), builder.add, builder.mul
    cells = [(i, j) for i in range(height) for j in range(vectors)]
    columns = [add(left, index(j * LANES)) for j in range(vectors)]

    def at(first: Any, stride: Any, i: int, j: int) -> Any:
        return add(add(first, times(stride, index(i))), columns[j])

    sums = {cell: cgutils.alloca_once_value(builder, VECTOR(None)) for cell in cells}
    has_addend = builder.icmp_signed("!=", addend, index(0))
    for cell in cells:
        emit_prefetch(builder, at(out, out_row, *cell))
        emit_prefetch(builder, builder.select(has_addend, at(addend, addend_row, *cell), b))
    rows = [emit_pointer(builder, add(a, times(a_row, index(i))), number) for i in range(height)]
    panel = emit_pointer(builder, add(b, left), number)
    with cgutils.for_range(builder, depth) as loop:
        along, down = times(loop.index, a_column), builder.gep(panel, [times(loop.index, b_row)])
        emit_prefetch(builder, add(upcoming, times(loop.index, index(LANES))), level=2)
        first_weights = builder.bitcast(down, VECTOR.as_pointer())
        weights = [
            builder.load(builder.gep(first_weights, [index(j)]), align=4) for j in range(vectors)
        ]
        for i, row in enumerate(rows):
            factor = broadcast(builder, builder.load(builder.gep(row, [along])))
            for j in range(vectors):
                total = multiply_add(builder, factor, weights[j], builder.load(sums[i, j]))
                builder.store(total, sums[i, j])
    if is_bare:
        for cell in cells:
            builder.store(
                builder.load(sums[cell]), emit_pointer(builder, at(out, out_row, *cell)), align=4
            )
        return
    counts = [builder.sub(width, column) for column in columns]
    for term, stride in (addend, addend_row), (bias, index(0)):
        with builder.if_then(builder.icmp_signed("!=", term, index(0))):
            for i, j in cells:
                source = emit_pointer(builder, at(term, stride, i, j))
                value = emit_load(context, builder, source, counts[j])
                builder.store(builder.fadd(builder.load(sums[i, j]), value), sums[i, j])
    least = broadcast(builder, builder.select(relu, number(0), number(-math.inf)))
    for i, j in cells:
        total = builder.load(sums[i, j])
        total = builder.select(builder.fcmp_ordered(">", least, total), least, total)
        target = emit_pointer(builder, at(out, out_row, i, j))
        emit_store(context, builder, target, counts[j], total)


def _emit_tile(context: Any, builder: Any, given: Any, is_bare: bool) -> None:
    """`multiply_panels` for one tile, with code of its own for each height and width."""
    rows, columns, _ = cgutils.unpack_tuple(builder, given[3])
    index = rows.type
    # How many vectors of sums stay in registers: 24 of AVX-512's, 12 of AVX2's or 24 of NEON's.
    registers = 24 if has_avx512(context) else 6
    for height in range(1, TILE_ROWS + 1):
        widths = [vectors for vectors in (1, 2, 4) if vectors * height <= registers]
        has_height = builder.icmp_signed("==", rows, index(height))
        for vectors in widths[-1:] if is_bare else widths:
            step = index(vectors * LANES)
            is_needed = builder.icmp_signed(">", columns, index(vectors // 2 * LANES))
            fits = builder.and_(has_height, is_needed)
            if vectors != widths[-1]:  # The widest takes what is wider still, in turns.
                fits = builder.and_(fits, builder.icmp_signed("<=", columns, step))
            with builder.if_then(fits):
                if vectors != widths[-1] or vectors * LANES == PANEL:
                    _emit_sums(context, builder, given, height, vectors, index(0), is_bare)
                    continue
                with cgutils.for_range_slice(builder, index(0), columns, step) as (left, _):
                    _emit_sums(context, builder, given, height, vectors, left, is_bare)


def _tile_function(is_bare: bool) -> Callable[[Matrix, Matrix, Panels, Sizes, Epilogue], None]:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        _emit_tile(context, builder, given, is_bare)

    @intrinsic
    def tile(typing: Any, out: Any, a: Any, b: Any, sizes: Any, epilogue: Any) -> Any:
        return types.void(out, a, b, sizes, epilogue), generate

    return tile


_tile, _bare_tile = _tile_function(is_bare=False), _tile_function(is_bare=True)


@inner
def _next_height(rows: int) -> int:
    """With so many rows left. The last tiles are even: a low one waits for memory."""
    return TILE_ROWS if rows > 3 * TILE_ROWS else even_block(rows, TILE_ROWS)


@inner
def multiply_whole_panel(out: Matrix, a: Matrix, panel: int, rows: int, depth: int) -> None:
    """out = a @ a contiguous [depth, 64]. It compiles much sooner than `multiply_panels`."""
    b, top = Panels(panel, PANEL, 0, panel), 0
    while top < rows:
        sizes = Sizes(_next_height(rows - top), PANEL, depth)
        _bare_tile(corner(out, top, 0), corner(a, top, 0), b, sizes, NO_EPILOGUE)
        top += sizes.rows


@inner
def multiply_panels(out: Matrix, a: Matrix, b: Panels, sizes: Sizes, epilogue: Epilogue) -> None:
    """out = a @ b, and then the epilogue. The rows of `out` are contiguous."""
    rows, columns, depth = sizes
    addend, bias, relu = epilogue
    top, upcoming = 0, b.upcoming
    end = upcoming + depth * columns if upcoming else 0
    while top < rows:
        height, panel = _next_height(rows - top), b.start
        for left in range(0, columns, PANEL):
            _tile(
                corner(out, top, left),
                corner(a, top, 0),
                Panels(panel, b.row_stride, 0, upcoming if upcoming < end else panel),
                Sizes(height, min(columns - left, PANEL), depth),
                Epilogue(corner(addend, top, left), bias + left if bias else 0, relu),
            )
            upcoming += depth * LANES
            panel += b.panel_stride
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
            return emit_pointer(builder, builder.add(first, builder.mul(stride, index(i)))), count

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
