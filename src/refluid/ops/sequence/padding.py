"""Between sequences and padded batches, and setting a LoD."""

from collections.abc import Sequence

import torch
from torch import Tensor

from refluid.errors import ArgumentError, LoDError, ShapeError
from refluid.ir import Spec, VarType
from refluid.ops.define import operator
from refluid.ops.sequence.layout import longest, padded, unpadded
from refluid.ops.support import integers, torch_dtype
from refluid.values import LoD, Ragged, dense


@operator(outputs="Out Length")
def sequence_pad(x: Ragged, pad_value: Tensor, *, padded_length: int = -1) -> tuple[Tensor, Tensor]:
    if 0 <= padded_length < longest(x.lod):
        raise LoDError(
            f"cannot pad to {padded_length} steps: <x> has a sequence of {longest(x.lod)}",
            fix="pass a larger maxlen, or None to pad to the longest sequence of each batch",
        )
    fill = pad_value.reshape(() if pad_value.numel() == 1 else x.data.shape[1:])
    batch = padded(x, None if padded_length < 0 else padded_length, fill.detach())
    return batch, x.lod.lengths_on(batch.device).clone()


@sequence_pad.shape_rule
def _sequence_pad_shape(x: Spec, pad_value: Spec, *, padded_length: int) -> tuple[Spec, Spec]:
    row = Spec(x.shape[1:]).size
    if row is not None and pad_value.size not in (None, 1, row):
        raise ShapeError(
            f"finds {pad_value.size} values in <pad_value>, but a row of <x> has {row}",
            fix="give one value, or one whole row",
        )
    return x.with_shape([None, padded_length, *x.shape[1:]]), Spec((None,), VarType.INT64)


@operator(lod=None)
def sequence_unpad(x: Tensor, length: Tensor) -> Ragged:
    rows = unpadded(x, length)
    return rows.with_data(rows.data[:, None]) if x.ndim == 2 else rows


@sequence_unpad.shape_rule
def _sequence_unpad_shape(x: Spec) -> Spec:
    if x.ndim < 2:
        raise ShapeError(
            "needs <x> as [batch, steps, ...], but it has one dimension",
            fix="give it a padded batch",
        )
    return Spec((None, *(x.shape[2:] or [1])), x.dtype, 1)


@operator(outputs="Y", lod=None)
def sequence_mask(
    x: Tensor, max_len_tensor: Tensor | None = None, *, maxlen: int = -1, out_dtype: int
) -> Tensor:
    (steps,) = integers([maxlen], max_len_tensor)
    if steps < 0:
        steps = int(x.max()) if x.numel() else 0
    return (torch.arange(steps, device=x.device) < x[..., None]).to(torch_dtype(out_dtype))


@sequence_mask.shape_rule
def _sequence_mask_shape(
    x: Spec, max_len_tensor: Spec | None, *, maxlen: int, out_dtype: int
) -> Spec:
    return Spec.of([*x.shape, None if max_len_tensor else maxlen], VarType(out_dtype))


@operator()
def lod_reset(
    x: Tensor | Ragged,
    y: Tensor | Ragged | None = None,
    *,
    target_lod: Sequence[int] = (),
    append: bool = False,
) -> Ragged:
    data = dense(x)
    if isinstance(y, Ragged):
        lod = y.lod
    else:
        level = integers(target_lod, y)
        # Fluid's manual gave lengths here, though its kernel took only offsets.
        are_lengths = bool(level) and level[0] > 0 and sum(level) == len(data)
        lod = LoD.from_lengths(level) if are_lengths else LoD([level])
    LoD([lod.offsets]).check(len(data), "<x>")
    if append and isinstance(x, Ragged) and not isinstance(y, Ragged):
        lod = LoD(x.lod.levels + lod.levels)
    return Ragged(data, lod)


@lod_reset.shape_rule
def _lod_reset_shape(x: Spec, y: Spec | None, *, target_lod: Sequence[int], append: bool) -> Spec:
    if y is None and not target_lod:
        raise ArgumentError("is given no LoD", fix="pass `y`, or offsets such as [0, 2, 5]")
    return x.with_lod_level(max(y.lod_level, 1) if y else x.lod_level * append + 1)
