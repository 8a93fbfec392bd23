"""Operators that repeat, join, cut or reorder the rows of sequences."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from refluid.errors import LoDError, RangeError, ShapeError
from refluid.ir import Spec
from refluid.ops.define import operator
from refluid.ops.sequence.layout import require_count, reversed_rows
from refluid.ops.shapes import agree, same
from refluid.ops.support import check_range
from refluid.values import LoD, Ragged, dense


def _any_rows(x: Spec) -> Spec:
    return x.with_dim(0, None)


def _spans(data: Tensor, starts: Tensor, lod: LoD) -> Ragged:
    """Sequences with the lengths of `lod`, read from `data` at `starts`."""
    rows = starts[lod.segment_ids(data.device)] + lod.positions(data.device)
    return Ragged(data.index_select(0, rows), lod)


def _relengthed(lod: LoD, lengths: Sequence[int]) -> LoD:
    """The same nesting, with other lengths for the innermost sequences."""
    return LoD([*lod.levels[:-1], itertools.accumulate(lengths, initial=0)])


@operator(shape_rule=_any_rows)
def sequence_expand(x: Tensor | Ragged, y: Ragged, *, ref_level: int = -1) -> Tensor | Ragged:
    """Repeat each sequence of `x`, or each row if it has no LoD, by the lengths of a level of `y`."""
    if not -1 <= ref_level < y.lod.depth:
        raise LoDError(
            f"cannot use level {ref_level}: the LoD of <y> has {y.lod.depth}",
            fix=f"pass a ref_level from 0 to {y.lod.depth - 1}, or -1 for the last",
        )
    repeats = y.lod.derived(("level", ref_level), lambda: LoD([y.lod.levels[ref_level]]))
    if not repeats.num_sequences:
        return x
    device = dense(x).device
    owner = repeats.segment_ids(device)
    if isinstance(x, Tensor):
        require_count(repeats, len(x), "y", "rows in <x>")
        return x.index_select(0, owner)
    require_count(repeats, x.lod.num_sequences, "y", "in <x>")
    lod = LoD.from_lengths(x.lod.lengths_on(device)[owner].tolist())
    return _spans(x.data, x.lod.offsets_on(device)[owner], lod)


@operator(lod=None)
def sequence_expand_as(x: Tensor, y: Ragged) -> Ragged:
    require_count(y.lod, len(x), "y", "rows in <x>")
    return y.with_data(x.index_select(0, y.lod.segment_ids(x.device)))


@sequence_expand_as.shape_rule
def _sequence_expand_as_shape(x: Spec, y: Spec) -> Spec:
    return _any_rows(x).with_lod_level(y.lod_level)


@operator()
def sequence_concat(x: Sequence[Ragged]) -> Ragged:
    first, device = x[0].lod, x[0].data.device
    for part in x[1:]:
        require_count(first, part.lod.num_sequences, "x", "in another of its inputs")
    owner = torch.cat([part.lod.segment_ids(device) for part in x])
    data = torch.cat([part.data for part in x]).index_select(0, owner.argsort(stable=True))
    lengths = [sum(parts) for parts in zip(*(part.lod.lengths for part in x), strict=True)]
    return Ragged(data, _relengthed(first, lengths))


@sequence_concat.shape_rule
def _sequence_concat_shape(x: Sequence[Spec]) -> Spec:
    for part in x[1:]:
        if not agree(Spec(part.shape[1:]).size, Spec(x[0].shape[1:]).size):
            raise ShapeError(
                f"cannot join rows of shape {list(x[0].shape[1:])} and {list(part.shape[1:])}",
                fix="give all the inputs one width; to join features, use concat(axis=1)",
            )
    rows = [part.shape[0] for part in x]
    return x[0].with_dim(0, None if None in rows else sum(filter(None, rows)))


@operator(shape_rule=same)
def sequence_slice(x: Ragged, offset: Tensor, length: Tensor) -> Ragged:
    require_count(x.lod, offset.numel(), "x", "values in <offset>")
    require_count(x.lod, length.numel(), "x", "values in <length>")
    starts, sizes, device = offset.reshape(-1).long(), length.reshape(-1).long(), x.data.device
    wrong = (starts < 0) | (sizes < 0) | (starts + sizes > x.lod.lengths_on(device))
    if wrong.any():
        index = int(wrong.nonzero()[0])
        raise RangeError(
            f"cannot take {int(sizes[index])} rows from row {int(starts[index])} of sequence "
            f"{index} of <x>, which has {x.lod.lengths[index]}",
            fix="keep each <offset> plus <length> within its sequence",
        )
    lod = _relengthed(x.lod, sizes.tolist())
    return _spans(x.data, x.lod.offsets_on(device)[:-1] + starts, lod)


@operator(outputs="Y", shape_rule=same)
def sequence_reverse(x: Ragged) -> Ragged:
    return x.with_data(x.data.index_select(0, reversed_rows(x.lod, x.data.device)))


@operator()
def sequence_reshape(x: Ragged, *, new_dim: int) -> Ragged:
    width = x.data.shape[1:].numel()
    for length in x.lod.lengths:
        if length * width % new_dim:
            raise ShapeError(
                f"cannot make rows of {new_dim} from a sequence of <x> with {length * width} values",
                fix="pass a new_dim that divides each sequence's length times its width",
            )
    lengths = [length * width // new_dim for length in x.lod.lengths]
    return Ragged(x.data.reshape(sum(lengths), new_dim), _relengthed(x.lod, lengths))


@sequence_reshape.shape_rule
def _sequence_reshape_shape(x: Spec, *, new_dim: int) -> Spec:
    return Spec((None, new_dim), x.dtype, max(x.lod_level, 1))


@operator(shape_rule=same)
def sequence_scatter(x: Tensor, ids: Ragged, updates: Tensor) -> Tensor:
    """Sequence i of `updates` is added to row i of `x`, in the columns that `ids` names."""
    require_count(ids.lod, len(x), "ids", "rows in <x>")
    width = x.shape[1:].numel()
    check_range(ids.data, width, "ids", f"a row of <x> has {width} values")
    places = ids.lod.segment_ids(x.device) * width + ids.data.reshape(-1)
    return x.reshape(-1).index_add(0, places, updates.reshape(-1)).reshape(x.shape)


def kept(x: Ragged, keep: Tensor) -> Ragged:
    """Only the rows where `keep` is true."""
    owners = x.lod.segment_ids(keep.device)[keep]
    lengths = owners.bincount(minlength=x.lod.num_sequences)
    return Ragged(x.data[keep], _relengthed(x.lod, lengths.tolist()))


@operator(shape_rule=same)
def sequence_erase(x: Ragged, *, tokens: Sequence[int] = ()) -> Ragged:
    ids = x.data[
        : x.lod.num_rows
    ]  # When CTC spells nothing, it gives a row that is in no sequence.
    return kept(x.with_data(ids), ~torch.isin(ids.reshape(len(ids)), ids.new_tensor(tokens)))
