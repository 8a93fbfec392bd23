"""Scaled dot-product attention as one operator."""

import torch.nn.functional as F
from torch import Tensor

from refluid.ir import FLOATS, Spec
from refluid.ops import gemm
from refluid.ops.define import operator

_MOST_KEYS = 512  # The compiled loop keeps the scores, which grow with the square of this.


def _attention_shape(q: Spec, k: Spec, v: Spec) -> Spec:
    return q.with_dim(-1, v.shape[-1])


def _has_loop(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> bool:
    return (
        q.ndim == k.ndim == v.ndim == 4
        and k.shape == (*q.shape[:2], v.shape[2], q.shape[3])
        and v.shape[:2] == q.shape[:2]
        and k.shape[2] <= _MOST_KEYS
        and (bias is None or not bias.requires_grad)
        and gemm.pays(q.numel() * k.shape[2], q, k, v, bias)
    )


@operator(dtypes=FLOATS, shape_rule=_attention_shape, random=True, precision="low")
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
    if scale > 0 and not dropout_prob and _has_loop(q, k, v, mask):
        from refluid.kernels.attention import attend

        return attend(q, k, v, mask, scale)
    return F.scaled_dot_product_attention(q, k, v, mask, dropout_prob, scale=scale)
