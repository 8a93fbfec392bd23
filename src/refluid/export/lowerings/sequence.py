"""Operators on sequences with a LoD."""

import math

import numpy as np

from refluid.export.graph import Count, Sym, op, vector
from refluid.export.lowerings.reduce import order_of
from refluid.export.sequences import (
    from_lengths,
    is_one_sequence,
    kept,
    lengths,
    like,
    longest,
    offsets_of,
    owners,
    padded,
    per_row,
    pick,
    positions,
    spans,
    unpadded,
    with_filler,
)
from refluid.export.support import (
    arange,
    as_count,
    as_matrix,
    concat,
    decline,
    fixed,
    full,
    greatest,
    numpy_type,
    pad,
    product,
    reshape,
    total,
)
from refluid.export.table import lowers


def _lowest(x: Sym) -> float:
    return -math.inf if x.is_float else int(np.iinfo(x.dtype).min)


def _column_sums(x: Sym) -> Sym:
    """As one row. ONNX Runtime multiplies by ones several times faster than it sums rows."""
    is_matrix = x.ndim == 2 and x.dtype == np.float32
    return full([1, x.size(0)], 1, x.dtype) @ x if is_matrix else total(x, 0, keep=True)


@lowers(ignores="is_test")
def sequence_pool(x: Sym, *, pooltype: str, pad_value: float) -> Sym:
    offsets = offsets_of(x)
    counts = lengths(offsets)
    if pooltype in ("FIRST", "LAST"):
        rows = offsets[:-1] if pooltype == "FIRST" else offsets[1:] - 1
        return with_filler(x, pad_value)[op.Where(counts > 0, rows, -1)].with_lod(*x.lod[:-1])
    if is_one := is_one_sequence(offsets, x.shape[0]):
        pooled = greatest(x, 0, keep=True) if pooltype == "MAX" else _column_sums(x)
        counts = vector([x.size(0)])
    elif pooltype == "MAX":
        pooled = greatest(padded(x, fill=_lowest(x)), 1)
    else:
        pooled = total(padded(x), 1)
    if pooltype in ("AVERAGE", "SQRT"):
        divisor = per_row(op.Max(counts.to(x.dtype), 1), x)
        pooled = pooled / (op.Sqrt(divisor) if pooltype == "SQRT" else divisor)
    if (pad_value or pooltype == "MAX") and not is_one:
        pooled = op.Where(per_row(counts > 0, x), pooled, pad_value)
    return pooled.with_lod(*x.lod[:-1])


@lowers()
def sequence_softmax(x: Sym) -> Sym:
    scores = padded(reshape(x, x.size(0)).with_lod(*x.lod), fill=float(np.finfo(x.dtype).min))
    return like(reshape(unpadded(op.Softmax(scores, axis=1), offsets_of(x)), *x.sizes()), x)


@lowers()
def sequence_expand(x: Sym, y: Sym, *, ref_level: int) -> Sym:
    offsets_of(y, "y")
    return pick(x, owners(y.lod[ref_level]), max(len(x.lod) - 1, 0))


lowers("sequence_expand_as")(lambda x, y: like(x[owners(offsets_of(y, "y"))], y))


@lowers()
def sequence_concat(x: list[Sym]) -> Sym:
    levels = list(map(offsets_of, x))
    order = order_of(concat(list(map(owners, levels))))
    return concat(x)[order].with_lod(*x[0].lod[:-1], sum(levels[1:], levels[0]))


@lowers()
def sequence_slice(x: Sym, offset: Sym, length: Sym) -> Sym:
    starts, offsets = offsets_of(x)[:-1] + reshape(offset.to(np.int64), -1), from_lengths(length)
    return x[spans(starts, offsets)].with_lod(*x.lod[:-1], offsets)


def reversed_rows(offsets: Sym) -> Sym:
    return offsets[1:][owners(offsets)] - 1 - positions(offsets)


lowers("sequence_reverse")(lambda x: like(x[reversed_rows(offsets_of(x))], x))


@lowers()
def sequence_reshape(x: Sym, *, new_dim: int) -> Sym:
    offsets = offsets_of(x) * product(x.sizes()[1:]) // new_dim
    return reshape(x, -1, new_dim).with_lod(*x.lod[:-1], offsets)


@lowers()
def sequence_scatter(x: Sym, ids: Sym, updates: Sym) -> Sym:
    places = owners(offsets_of(ids, "ids")) * product(x.sizes()[1:]) + reshape(ids.to(np.int64), -1)
    flat = op.ScatterElements(reshape(x, -1), places, reshape(updates, -1), reduction="add")
    return reshape(flat, *x.sizes())


@lowers()
def sequence_erase(x: Sym, *, tokens: list[int]) -> Sym:
    ids = reshape(x[: offsets_of(x)[-1:]], -1, 1)
    if not tokens:
        return x
    return kept(x, op.Equal(greatest(op.Equal(ids, np.array(tokens, x.dtype)).to(np.int32), 1), 0))


@lowers()
def sequence_pad(x: Sym, pad_value: Sym, *, padded_length: int) -> tuple[Sym, Sym]:
    offsets = offsets_of(x)
    fill = reshape(pad_value, *([] if set(pad_value.shape) == {1} else x.sizes()[1:]))
    return padded(x, longest(offsets) if padded_length < 0 else padded_length, fill), lengths(
        offsets
    )


lowers("sequence_unpad")(
    lambda x, length: unpadded(x[..., None] if x.ndim == 2 else x, from_lengths(length))
)


@lowers()
def sequence_mask(x: Sym, limit: Sym | None, *, maxlen: int, out_dtype: int) -> Sym:
    steps: Count = maxlen if limit is None else as_count(limit)
    if isinstance(steps, int) and steps < 0:
        steps = greatest(pad(reshape(x.to(np.int64), -1), {0: (0, 1)}), 0, keep=True)
    return (arange(steps, x.dtype) < x[..., None]).to(numpy_type(out_dtype))


@lowers()
def lod_reset(x: Sym, y: Sym | None, *, target_lod: list[int], append: bool) -> Sym:
    if y is not None and y.lod:
        return x.with_lod(*y.lod)
    level = op.Identity(target_lod) if y is None else reshape(y.to(np.int64), -1)
    # Offsets start with 0. What does not are lengths.
    both = concat([level, from_lengths(level)])
    are_lengths = (level[:1] > 0).to(np.int64)
    offsets = both[are_lengths * level.size(0) : are_lengths * (level.size(0) + 1) + level.size(0)]
    return x.with_lod(*(x.lod if append else ()), offsets)


def sequence_windows(x: Sym, start: int, length: int, fill: Sym | float = 0) -> Sym:
    """[rows, length, ...]. `fill` is one value, or a row for each place outside a sequence."""
    offsets = offsets_of(x)
    if is_one_sequence(offsets, x.shape[0]) and not isinstance(fill, Sym):
        margin = max(-start, 0)
        wide = pad(x, {0: (margin, max(start + length - 1, 0))}, fill)
        return wide[arange(x.size(0))[:, None] + (np.arange(length) + start + margin)]
    rows, owner = arange(x.size(0))[:, None] + np.arange(start, start + length), owners(offsets)
    before, beyond = rows - offsets[owner][:, None], rows - offsets[1:][owner][:, None]
    if not isinstance(fill, Sym):
        return with_filler(x, fill)[op.Where((before >= 0) & (beyond < 0), rows, -1)]
    border = x.size(0) + max(-start, 0)
    rows = op.Where(beyond < 0, op.Where(before >= 0, rows, before + border), beyond + border)
    return concat([x, fill])[rows]


@lowers(ignores="contextStride")
def sequence_conv(
    x: Sym,
    filter: Sym,
    padding: Sym | None = None,
    *,
    contextLength: int,
    contextStart: int,
    paddingTrainable: bool = False,
) -> Sym:
    context = sequence_windows(
        x, contextStart, contextLength, padding if paddingTrainable and padding else 0
    )
    return like(reshape(context, -1, filter.size(0)) @ filter, x)


@lowers()
def row_conv(x: Sym, filter: Sym) -> Sym:
    length = fixed(filter.shape[0], "the window's size")
    if x.ndim != 3:
        return like(total(sequence_windows(x, 0, length) * filter, 1), x)
    windows = pad(x, {1: (0, length - 1)})[:, arange(x.size(1))[:, None] + np.arange(length)]
    return total(windows * filter, 2)


@lowers()
def sequence_enumerate(x: Sym, *, win_size: int, pad_value: int) -> Sym:
    return like(sequence_windows(reshape(x, x.size(0)).with_lod(*x.lod), 0, win_size, pad_value), x)


def patches(x: Sym, lengths: list[int], strides: list[int], dilations: list[int]) -> Sym:
    """[batch, channels, down, window's height, across, window's width]."""
    for axis, length, stride, gap in zip((2, 4), lengths, strides, dilations, strict=True):
        size, sizes = x.size(axis), x.sizes()
        if isinstance(size, int) and gap == 1 and length in (stride, size) and size % length == 0:
            x = reshape(x, *sizes[:axis], size // length, length, *sizes[axis + 1 :])
            continue
        starts = arange((size - gap * (length - 1) - 1) // stride + 1) * stride
        x = op.Gather(x, starts[:, None] + np.arange(length) * gap, axis=axis)
    return x


@lowers(ignores="out_stride")
def im2sequence(
    x: Sym, y: Sym | None, *, kernels: list[int], strides: list[int], paddings: list[int]
) -> Sym:
    if y is not None:
        decline("with a size for each image")
    top, left, bottom, right = paddings
    found = patches(pad(x, {2: (top, bottom), 3: (left, right)}), kernels, strides, [1, 1])
    rows = as_matrix(op.Transpose(found, perm=[0, 2, 4, 1, 3, 5]), 3)
    return rows.with_lod(arange(x.size(0) + 1) * (found.size(2) * found.size(4)))
