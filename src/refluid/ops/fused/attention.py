"""Scaled dot-product attention, without its matrix of scores."""

import torch.nn.functional as F
from torch import Tensor

from refluid.ir import FLOATS, Spec
from refluid.ops.define import operator


def _attention_shape(q: Spec, k: Spec, v: Spec) -> Spec:
    return q.with_dim(-1, v.shape[-1])


@operator(dtypes=FLOATS, shape_rule=_attention_shape, random=True)
def fused_dot_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    bias: Tensor | None = None,
    *,
    scale: float = 1.0,
    dropout_prob: float = 0.0,
) -> Tensor:
    """softmax(scale * q @ k.T + bias) @ v. Dropout scales up the weights that it keeps."""
    mask = None if bias is None else bias.to(q.dtype)
    return F.scaled_dot_product_attention(q, k, v, mask, dropout_prob, scale=scale)
