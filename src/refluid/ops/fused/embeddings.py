"""Lookups in several tables whose rows are added."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from refluid.ir import Spec
from refluid.ops.define import operator
from refluid.ops.nn.embedding import look_up


def _embeddings_shape(ids: Sequence[Spec], embs: Sequence[Spec]) -> Spec:
    return embs[0].with_shape((*ids[0].shape[:2], embs[0].shape[1]))


@operator(shape_rule=_embeddings_shape)
def fused_embedding_eltwise_layernorm(
    ids: Sequence[Tensor],
    embs: Sequence[Tensor],
    bias: Tensor,
    scale: Tensor,
    *,
    epsilon: float = 1e-5,
) -> Tensor:
    """Each of `ids` is [batch, positions], with or without a last axis of 1."""
    rows = (look_up(table, own.view(own.shape[:2])) for table, own in zip(embs, ids, strict=True))
    total = functools.reduce(torch.add, rows)
    return torch.layer_norm(total, total.shape[2:], scale, bias, epsilon)
