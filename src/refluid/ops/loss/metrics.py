"""Measures of a model that take no gradient."""

import torch
from torch import Tensor

from refluid.errors import ShapeError
from refluid.ir import Spec, VarType, show_shape
from refluid.ops.define import operator
from refluid.ops.shapes import agree


@operator(outputs="Accuracy Correct Total", unread="Out", lod=None)
def accuracy(indices: Tensor, label: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`indices` holds each sample's best classes."""
    total = len(indices)
    hits = (indices == label.reshape(total, 1)).sum(dtype=torch.int32).reshape(1)
    return hits / max(total, 1), hits, torch.full_like(hits, total)


@accuracy.shape_rule
def _accuracy_shape(indices: Spec, label: Spec) -> tuple[Spec, Spec, Spec]:
    if not agree(indices.shape[0], label.size):
        raise ShapeError(
            f"needs one class number in <label> for each of {indices.shape[0]} predictions, "
            f"but its shape is {show_shape(label.shape)}",
            fix="give the labels as [batch, 1]",
        )
    count = Spec((1,), VarType.INT32)
    return Spec((1,)), count, count
