"""Losses for choosing among classes."""

from refluid.ir import Variable, emit, emit_all
from refluid.ops.loss import classification as ops

__all__ = ["cross_entropy", "sigmoid_cross_entropy_with_logits", "softmax_with_cross_entropy"]


def cross_entropy(
    input: Variable, label: Variable, soft_label: bool = False, ignore_index: int = -100
) -> Variable:
    """-log of each label's probability. With `soft_label`, each label is a distribution."""
    if soft_label:
        return emit(ops.cross_entropy, input, label, soft_label=True, ignore_index=ignore_index)
    return emit(ops.cross_entropy2, input, label, ignore_index=ignore_index)


def softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Variable | tuple[Variable, Variable]:
    """`softmax` and then `cross_entropy`, in one step that is always numerically stable."""
    softmax, loss = emit_all(
        ops.softmax_with_cross_entropy,
        logits,
        label,
        soft_label=soft_label,
        ignore_index=ignore_index,
        axis=axis,
    )
    return (loss, softmax) if return_softmax else loss


def sigmoid_cross_entropy_with_logits(
    x: Variable,
    label: Variable,
    ignore_index: int = -100,
    name: str | None = None,
    normalize: bool = False,
) -> Variable:
    """Binary cross entropy of each sigmoid(x). `normalize` divides by the labels not ignored."""
    op = ops.sigmoid_cross_entropy_with_logits
    return emit(op, x, label, ignore_index=ignore_index, normalize=normalize, name=name)
