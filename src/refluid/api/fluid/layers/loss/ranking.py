"""Losses for putting things in order."""

from refluid.build import math, tensor
from refluid.ir import Variable, emit, emit_all
from refluid.ops.loss import ranking as ops
from refluid.ops.loss.classification import softmax_with_cross_entropy
from refluid.ops.math.elementwise import equal

__all__ = ["bpr_loss", "margin_rank_loss", "npair_loss", "rank_loss"]


def bpr_loss(input: Variable, label: Variable, name: str | None = None) -> Variable:
    """The mean of -log(sigmoid(lead)), over the leads of the label's score on each other score."""
    return emit(ops.bpr_loss, input, label, name=name)


def rank_loss(
    label: Variable, left: Variable, right: Variable, name: str | None = None
) -> Variable:
    """RankNet's loss. `label` is the chance that `left` should come first."""
    return emit(ops.rank_loss, label, left, right, name=name)


def margin_rank_loss(
    label: Variable, left: Variable, right: Variable, margin: float = 0.1, name: str | None = None
) -> Variable:
    """max(0, margin - label * (left - right)), for labels of 1 and -1."""
    return emit(ops.margin_rank_loss, left, right, label, margin=margin, name=name)


def npair_loss(
    anchor: Variable, positive: Variable, labels: Variable, l2_reg: float = 0.002
) -> Variable:
    """Cross entropy that draws each anchor to the positives of its class, plus an L2 penalty."""
    column = tensor.reshape(labels, [-1, 1])
    same = tensor.cast(emit(equal, column, tensor.reshape(labels, [1, -1])), anchor.dtype)
    shares = same / math.reduce_sum(same, 1, keep_dim=True)
    first, second = (
        math.reduce_mean(math.reduce_sum(math.square(x), 1)) for x in (anchor, positive)
    )
    similarity = math.matmul(anchor, positive, transpose_y=True)
    _, entropy = emit_all(softmax_with_cross_entropy, similarity, shares, soft_label=True)
    mean_entropy = math.reduce_mean(math.reduce_sum(shares * entropy, 0))
    loss: Variable = (first + second) * (0.25 * l2_reg) + mean_entropy
    return loss
