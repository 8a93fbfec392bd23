"""Making, reshaping, joining, parting and repeating tensors."""

from collections.abc import Sequence

import numpy as np

from refluid.export.graph import Count, Sym, constant, op, several, vector
from refluid.export.lowerings.activation import UNARY
from refluid.export.sequences import join
from refluid.export.support import (
    along,
    arange,
    as_count,
    as_matrix,
    at_least_1d,
    concat,
    decline,
    expand,
    fixed,
    full,
    integers,
    numpy_type,
    places_of,
    product,
    real,
    reshape,
    size_of,
    stack,
    transpose,
    where,
)
from refluid.export.table import lowers
from refluid.ir import Operator
from refluid.ir.dataflow import reads, writes
from refluid.ops.tensor.creation import exact_number


@lowers("fill_constant", "empty")
def fill_constant(
    whole: Sym | None,
    parts: list[Sym],
    tensor: Sym | None = None,
    *,
    shape: list[int],
    dtype: int,
    value: float = 0.0,
    str_value: str = "",
) -> Sym:
    sizes = integers(shape, whole, parts) or [1]
    if tensor is not None:
        return expand(reshape(tensor.to(numpy_type(dtype)), 1), sizes)
    return full(sizes, exact_number(value, str_value), numpy_type(dtype))


@lowers(moves_rows=True)
def fill_constant_batch_size_like(
    x: Sym,
    *,
    shape: list[int],
    input_dim_idx: int,
    output_dim_idx: int,
    dtype: int,
    value: float,
    str_value: str,
) -> Sym:
    sizes: list[Count] = list(shape)
    by_sequence = x.lod and input_dim_idx == 0
    sizes[output_dim_idx] = x.lod[-1].size(0) - 1 if by_sequence else x.size(input_dim_idx)
    return full(sizes, exact_number(value, str_value), numpy_type(dtype))


@lowers("fill_any_like", "fill_zeros_like")
def fill_any_like(x: Sym, *, value: float = 0.0, dtype: int = -1) -> Sym:
    return full(x.sizes(), value, x.dtype if dtype < 0 else numpy_type(dtype))


lowers("assign", "share_data")(lambda x: x)
lowers("cast", ignores="in_dtype exact")(lambda x, *, out_dtype: x.to(numpy_type(out_dtype)))
lowers("shape")(lambda x: vector(x.sizes()).to(np.int32))
lowers("size")(lambda x: vector([product(x.sizes())]))
lowers("tril_triu")(
    lambda x, *, diagonal, lower: op.Trilu(x, np.int64(diagonal), upper=int(not lower))
)


@lowers()
def range_(start: Sym, end: Sym, step: Sym) -> Sym:
    if not start.is_float:
        return op.Range(*(reshape(x.to(start.dtype)) for x in (start, end, step)))
    return start + step * arange(as_count(op.Ceil((end - start) / step)), start.dtype)


@lowers()
def linspace(start: Sym, stop: Sym, num: Sym, *, dtype: int) -> Sym:
    count, first = as_count(num), start.to(np.float64)
    step = (stop.to(np.float64) - first) / op.Max(real(count - 1, np.float64), 1)
    points = first + arange(count, np.float64) * step
    return points.to(start.dtype if dtype < 0 else numpy_type(dtype))


@lowers()
def meshgrid(x: list[Sym]) -> list[Sym]:
    sizes = [line.size(0) for line in x]
    lines = [line[(slice(None), *[None] * (len(x) - 1 - at))] for at, line in enumerate(x)]
    return [expand(line, sizes) for line in lines]


@lowers("reshape", "reshape2", moves_rows=True)
def _reshape(
    x: Sym, whole: Sym | None, parts: list[Sym], *, shape: list[int], operator: Operator
) -> Sym:
    if whole is not None and not isinstance(whole.shape[0], int):
        rank = operator.block.resolve(operator.output("Out")[0]).ndim
        return op.Reshape(x, whole.to(np.int64)).shaped([None] * rank)
    wanted = integers(shape, whole, parts) or [1]
    sizes = list(map(size_of, wanted))
    if None in sizes:  # At run time it may still be 0 or -1, which ONNX reads as Fluid does.
        return op.Reshape(x, wanted).shaped(None if n in (0, -1) else n for n in sizes)
    return reshape(x, *(x.size(axis) if size == 0 else size for axis, size in enumerate(wanted)))


lowers("transpose", "transpose2")(lambda x, *, axis: transpose(x, *(a % x.ndim for a in axis)))
lowers("flatten", "flatten2", moves_rows=True)(lambda x, *, axis: as_matrix(x, axis))


@lowers(moves_rows=True)
def flatten_contiguous_range(x: Sym, *, start_axis: int, stop_axis: int) -> Sym:
    start, stop, sizes = start_axis % x.ndim, stop_axis % x.ndim + 1, x.sizes()
    if (start, stop) == (1, x.ndim):
        return as_matrix(x, 1)
    return reshape(x, *sizes[:start], product(sizes[start:stop]), *sizes[stop:])


def _needs_no_rank(operator: Operator) -> bool:
    """Whether all that follows from its result takes a tensor of any rank."""
    block, names = operator.block, set(writes(operator))
    for later in block.ops[operator.idx + 1 :]:
        if not names.isdisjoint(reads(later)):
            if later.type not in (*UNARY, "assign", "cast", "dropout", "scale", "softmax"):
                return False
            names.update(writes(later))
    return block.idx == 0


@lowers("squeeze", "squeeze2", moves_rows=True)
def squeeze(x: Sym, *, axes: Sequence[int], operator: Operator) -> Sym:
    """Fluid drops an axis only if it is 1, so where that is open, the result's rank is too.

    Most operators need a rank. Then a named axis is taken to be 1, as the shape rule takes it.
    """
    named = sorted({axis % x.ndim for axis in axes or range(x.ndim)})
    undecided = [axis for axis in named if isinstance(x.shape[axis], str)]
    if undecided and _needs_no_rank(operator):
        sizes = op.Shape(x)
        stays = ~op.Equal(sizes, 1) | ~constant(np.isin(range(x.ndim), named))
        stays = stays | (op.Equal(op.ReduceMax(stays.to(np.int32)), 0) & (arange(x.ndim) < 1))
        return op.Reshape(x, sizes[places_of(stays)], allowzero=1)
    gone = [axis for axis in named if x.shape[axis] == 1 or (axes and axis in undecided)]
    return op.Squeeze(x, gone[: x.ndim - 1]) if gone and x.ndim > 1 else x


@lowers("unsqueeze", "unsqueeze2", moves_rows=True)
def unsqueeze(x: Sym, whole: Sym | None, parts: list[Sym], *, axes: list[int]) -> Sym:
    added = [False] * x.ndim
    for axis in integers(axes, whole, parts):
        added.insert(fixed(axis, "the axis") % (len(added) + 1), True)
    return op.Unsqueeze(x, [at for at, new in enumerate(added) if new]) if any(added) else x


def axis_from(tensor: Sym | None, axis: int) -> int:
    return axis if tensor is None else fixed(as_count(tensor), "the axis")


@lowers("concat", moves_rows=True)
def _concat(x: list[Sym], axis_tensor: Sym | None, *, axis: int) -> Sym:
    parts = [part for part in x if part.dims != (0,)] or x
    dtype = np.result_type(*([p.dtype for p in parts if p.is_float] or [p.dtype for p in parts]))
    axis = axis_from(axis_tensor, axis) % parts[0].ndim
    typed = [part.to(dtype).with_lod(*part.lod) for part in parts]
    by_sequence = axis == 0 and len({len(part.lod) for part in parts}) == 1
    joined = join(typed) if by_sequence else concat(typed, axis)
    return joined.shaped(None if at == axis else size for at, size in enumerate(parts[0].shape))


lowers("stack")(lambda x, *, axis: stack(x, axis))


@lowers(moves_rows=True)
def split(
    x: Sym, axis_tensor: Sym | None, parts: list[Sym], *, sections: list[int], num: int, axis: int
) -> list[Sym]:
    axis, lengths = axis_from(axis_tensor, axis) % x.ndim, integers(sections, None, parts)
    if not lengths:
        return several(num, "Split", x, axis=axis)
    if -1 in lengths:
        lengths[lengths.index(-1)] = x.size(axis) - (sum(lengths) + 1)
    pieces = several(len(lengths), "Split", x, lengths, axis=axis)
    return [
        piece.shaped([*x.shape[:axis], size_of(length), *x.shape[axis + 1 :]])
        for piece, length in zip(pieces, lengths, strict=True)
    ]


@lowers("unbind", "unstack")
def unstack(x: Sym, *, axis: int, num: int = 0) -> list[Sym]:
    count = num or fixed(x.shape[axis], "the size of the axis")
    return [at_least_1d(along(x, axis, at)) for at in range(count)]


def _tiled(x: Sym, times: Sequence[Count]) -> Sym:
    x = x[(None,) * max(len(times) - x.ndim, 0)]
    times = [*[1] * (x.ndim - len(times)), *times]
    sizes = [size * count for size, count in zip(x.sizes(), times, strict=True)]
    if all(1 in pair for pair in zip(x.shape, times, strict=True)):
        return expand(x, sizes)
    return op.Tile(x, times).shaped(map(size_of, sizes))


lowers("expand", moves_rows=True)(
    lambda x, whole, parts, *, expand_times: _tiled(x, integers(expand_times, whole, parts))
)
lowers("tile", moves_rows=True)(
    lambda x, whole, parts, *, repeat_times: _tiled(x, integers(repeat_times, whole, parts))
)


@lowers(moves_rows=True)
def expand_as(x: Sym, like: Sym) -> Sym:
    times = [whole // part for whole, part in zip(like.sizes(), x.sizes(), strict=True)]
    return _tiled(x, times).shaped(like.shape)


@lowers(moves_rows=True)
def expand_v2(x: Sym, whole: Sym | None, parts: list[Sym], *, shape: Sequence[int]) -> Sym:
    wanted = integers(shape, whole, parts) or [1]
    for axis, size in enumerate(wanted, x.ndim - len(wanted)):
        if axis >= 0 and size_of(size) in (-1, None):
            kept = x.size(axis)
            wanted[axis - x.ndim] = kept if isinstance(size, int) else where(size < 0, kept, size)
    return expand(x, wanted)


@lowers(moves_rows=True)
def expand_as_v2(x: Sym, y: Sym | None, target: Sym | None, *, target_shape: list[int]) -> Sym:
    like = y or target
    return expand(x, like.sizes()) if like else expand_v2(x, None, [], shape=target_shape)


@lowers()
def repeat_interleave(x: Sym, counts: Sym | None, *, Repeats: int, dim: int) -> Sym:
    if counts is not None:
        decline("with a count for each element")
    return along(x, dim, arange(x.size(dim) * Repeats) // Repeats)
