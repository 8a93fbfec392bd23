"""Losses for putting things in order."""

from refluid.ir import Variable, emit
from refluid.ops.loss import ranking as ops

__all__ = ["bpr_loss", "margin_rank_loss", "rank_loss"]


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
