"""Dividing a batch by a condition, and putting it together again, as IfElse does."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from refluid.errors import ShapeError
from refluid.ir import Spec
from refluid.ops.control import picking
from refluid.ops.define import operator
from refluid.values import Ragged


def _flags(mask: Tensor) -> NDArray[np.bool_]:
    return mask.reshape(-1).bool().numpy(force=True)


def _both_alike(x: Spec) -> tuple[Spec, Spec]:
    return x.with_lod_level(0), x.with_lod_level(0)


@operator(outputs="OutTrue OutFalse", shape_rule=_both_alike)
def split_lod_tensor(
    x: Tensor | Ragged, mask: Tensor, *, level: int = 0
) -> tuple[Tensor | Ragged, Tensor | Ragged]:
    flags, items = _flags(mask), picking.count(x, level)
    if len(flags) > items:
        unit = "sequences" if level < len(picking.levels_of(x)) else "rows"
        raise ShapeError(
            f"has {len(flags)} values in <mask>, but {items} {unit} in <x>",
            fix=f"give the condition the shape [{items}, 1]",
        )
    chosen, rest = (picking.pick(x, np.flatnonzero(side), level) for side in (flags, ~flags))
    return chosen, rest


def _like_a_side(*, in_true: Spec | None, in_false: Spec | None) -> Spec:
    return (in_true or in_false or Spec()).with_lod_level(0)


def _merge(
    x: Tensor | Ragged,
    mask: Tensor,
    in_true: Tensor | Ragged | None,
    in_false: Tensor | Ragged | None,
    *,
    level: int = 0,
) -> Tensor | Ragged:
    """`x` gives the LoD above `level`. A side that no row took need have no value."""
    flags = _flags(mask)
    parts: list[Tensor | Ragged] = []
    picks = np.empty(len(flags), np.int64)
    for name, part, side in (("in_true", in_true, flags), ("in_false", in_false, ~flags)):
        found, wanted = 0 if part is None else picking.count(part), int(side.sum())
        if found < wanted:
            raise ShapeError(
                f"needs {wanted} rows or sequences from <{name}>, but it has {found}",
                fix="make each output of a branch keep one row for each row of the branch's input",
            )
        if part is not None and (wanted or not len(flags)):
            picks[side] = np.arange(wanted) + sum(map(picking.count, parts))
            parts.append(part)
    joined = picking.join(parts, "<in_true> and <in_false>")
    return picking.pick(joined, picks, outer=picking.levels_of(x)[:level])


merge_lod_tensor, merge_lod_tensor_infer = (
    operator(kind, shape_rule=_like_a_side)(_merge)
    for kind in ("merge_lod_tensor", "merge_lod_tensor_infer")
)
