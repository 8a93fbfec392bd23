"""Losses for putting things in order."""

import torch.nn.functional as F
from torch import Tensor

from refluid.ir import FLOATS, Spec
from refluid.ops.define import operator
from refluid.ops.loss.labels import class_ids, per_sample, require_alike, target_like


@operator(outputs="Y", dtypes=FLOATS)
def bpr_loss(x: Tensor, label: Tensor) -> Tensor:
    ids, _ = class_ids(label.reshape(*x.shape[:-1], 1), x.shape[-1], None)
    losses = F.softplus(x - x.gather(-1, ids)).scatter(-1, ids, 0)
    return losses.sum(-1, keepdim=True) / (x.shape[-1] - 1)


@bpr_loss.shape_rule
def _bpr_shape(x: Spec, label: Spec) -> Spec:
    return per_sample(x, label, x.ndim - 1, soft=False)


@operator(lod=None)
def rank_loss(label: Tensor, left: Tensor, right: Tensor) -> Tensor:
    lead = left.reshape(label.shape) - right.reshape(label.shape)
    return F.softplus(lead) - target_like(label, lead) * lead


@rank_loss.shape_rule
def _rank_shape(label: Spec, left: Spec, right: Spec) -> Spec:
    require_alike(left, right, ("left", "right"))
    require_alike(left, label, ("left", "label"))
    return left.with_shape(label.shape)


@operator(outputs="Out ~Activated", dtypes=FLOATS, lod=None)
def margin_rank_loss(x1: Tensor, x2: Tensor, label: Tensor, *, margin: float = 0.0) -> Tensor:
    lead = x1.reshape(label.shape) - x2.reshape(label.shape)
    return (margin - target_like(label, lead) * lead).relu()


@margin_rank_loss.shape_rule
def _margin_rank_shape(x1: Spec, x2: Spec, label: Spec) -> Spec:
    require_alike(x1, x2, ("x1", "x2"))
    require_alike(x1, label, ("x1", "label"))
    return x1.with_shape(label.shape)
