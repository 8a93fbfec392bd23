"""Losses for choosing among classes. `reduction` is "mean", "sum" or "none"."""

import numpy as np

from refluid.api.v2.nn.functional.support import reduced, total
from refluid.build.losses import (
    beside,
    dice_loss,
    log_loss,
    npair_loss,
    softmax_with_cross_entropy,
    warpctc,
)
from refluid.build.support import stopped
from refluid.build.tensor import cast, reshape, squeeze, unsqueeze
from refluid.eager import Tensor
from refluid.errors import ArgumentError, ShapeError
from refluid.ir import Variable, emit, emit_all, in_dygraph_mode, show_shape
from refluid.ops.loss import classification as ops
from refluid.ops.math import activation
from refluid.ops.nn.embedding import lookup_table_v2
from refluid.ops.sequence.vocabulary import hierarchical_sigmoid
from refluid.ops.shapes import agree
from refluid.ops.tensor.indexing import one_hot_v2

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "ctc_loss",
    "dice_loss",
    "hsigmoid_loss",
    "kl_div",
    "log_loss",
    "margin_cross_entropy",
    "nll_loss",
    "npair_loss",
    "sigmoid_focal_loss",
    "softmax_with_cross_entropy",
]


def _shares(
    label: Variable, weight: Variable | None, soft: bool, ignore_index: int, axis: int
) -> Variable:
    """How much each sample counts, with `axis` kept."""
    if soft and weight is not None:
        return total(reshape(weight, [-1] + [1] * (label.ndim - 1 - axis)) * label, axis, True)
    kept = label != ignore_index
    if weight is None:
        return kept
    ids = label * cast(kept, label.dtype)
    return squeeze(emit(lookup_table_v2, reshape(weight, [-1, 1]), ids), [label.ndim]) * cast(
        kept, weight.dtype
    )


def _require_class_axis(input: Variable, label: Variable, axis: int) -> None:
    """Scores of images have their classes on axis 1, which is not the default."""
    if input.ndim < 3:
        return
    scores, labels = input.spec.shape, label.spec.shape
    fitting = [
        a for a in range(input.ndim) if all(map(agree, scores[:a] + scores[a + 1 :], labels))
    ]
    if fitting and axis not in fitting:
        raise ShapeError(
            f"cross_entropy looks for the classes on axis {axis} of the scores "
            f"{show_shape(scores)}, but the labels are {show_shape(labels)}",
            fix=f"pass axis={fitting[-1]}",
        )


def _ignores_none(label: Variable, ignore_index: int) -> bool:
    """Whether it is known already that every label counts, which saves counting them."""
    is_known = isinstance(label, Tensor) and in_dygraph_mode() and ignore_index < 0
    return is_known and bool(np.asarray(label).min(initial=0) >= 0) and 0 not in label.shape


def cross_entropy(
    input: Variable,
    label: Variable,
    weight: Variable | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    name: str | None = None,
) -> Variable:
    """Cross entropy of softmax(input). The mean is over the `weight` of the labels not ignored."""
    axis += input.ndim if axis < 0 else 0
    short = label.ndim == input.ndim - 1
    if short and not soft_label:
        _require_class_axis(input, label, axis)
    label = unsqueeze(label, axis) if short else label
    _, loss = emit_all(
        ops.softmax_with_cross_entropy,
        input,
        label,
        soft_label=soft_label,
        ignore_index=ignore_index,
        axis=axis,
        use_softmax=use_softmax,
        name=name,
    )
    if weight is not None and not agree(input.spec.shape[axis], weight.spec.shape[-1]):
        raise ShapeError(
            f"cross_entropy finds {input.shape[axis]} classes in `{input.name}`, "
            f"but {weight.shape[-1]} in `weight`",
            fix="give one weight for each class, and the classes' `axis`",
        )
    if weight is None and reduction == "mean" and _ignores_none(label, ignore_index):
        return reduced(loss, reduction)
    if weight is not None or (reduction == "mean" and not soft_label):
        shares = cast(_shares(label, weight, soft_label, ignore_index, axis), loss.dtype)
        loss = loss if weight is None else loss * shares
        if reduction == "mean":
            count = total(shares)
            return total(loss) / (count + cast(count == 0, count.dtype))
    return reduced(squeeze(loss, [axis]) if short else loss, reduction)


def nll_loss(
    input: Variable,
    label: Variable,
    weight: Variable | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    """Minus each label's entry of `input`, which holds log probabilities along axis 1."""
    given = input, label, weight
    return emit(ops.nll_loss, *given, ignore_index=ignore_index, reduction=reduction, name=name)


def binary_cross_entropy(
    input: Variable,
    label: Variable,
    weight: Variable | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Variable:
    loss = emit(ops.bce_loss, input, label, name=name)
    return reduced(loss if weight is None else loss * beside(weight, loss), reduction)


def binary_cross_entropy_with_logits(
    logit: Variable,
    label: Variable,
    weight: Variable | None = None,
    reduction: str = "mean",
    pos_weight: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """`binary_cross_entropy` of sigmoid(logit). `pos_weight` weighs the positive labels."""
    label = beside(label, logit)
    loss = emit(ops.sigmoid_cross_entropy_with_logits, logit, label, name=name)
    if (
        pos_weight is not None
    ):  # For a soft label this is not the textbook's form, but Paddle 2.2's.
        loss = loss * ((pos_weight - 1) * label + 1)
    return reduced(loss if weight is None else loss * beside(weight, loss), reduction)


def sigmoid_focal_loss(
    logit: Variable,
    label: Variable,
    normalizer: Variable | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> Variable:
    """Binary cross entropy, weighed by (the probability of being wrong) ** gamma."""
    label = beside(label, logit)
    entropy = emit(ops.sigmoid_cross_entropy_with_logits, logit, label, name=name)
    wrong = emit(activation.sigmoid, logit) * (1 - 2 * label) + label
    balance = label * (2 * alpha - 1) + (1 - alpha)
    loss = entropy * balance * emit(activation.pow, wrong, factor=gamma)
    return reduced(loss if normalizer is None else loss / normalizer, reduction)


def kl_div(
    input: Variable, label: Variable, reduction: str = "mean", name: str | None = None
) -> Variable:
    """label * (log(label) - input). "batchmean" divides the sum by the batch size."""
    return emit(ops.kldiv_loss, input, label, reduction=reduction, name=name)


def ctc_loss(
    log_probs: Variable,
    labels: Variable,
    input_lengths: Variable,
    label_lengths: Variable,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
) -> Variable:
    """CTC over [steps, batch, classes] scores. The mean is of each loss over its label's length."""
    loss = squeeze(
        warpctc(log_probs, labels, blank, norm_by_times, input_lengths, label_lengths), [1]
    )
    if reduction == "mean":
        loss = loss / stopped(cast(reshape(label_lengths, [-1]), loss.dtype))
    return reduced(loss, reduction)


def hsigmoid_loss(
    input: Variable,
    label: Variable,
    num_classes: int,
    weight: Variable,
    bias: Variable | None = None,
    path_table: Variable | None = None,
    path_code: Variable | None = None,
    is_sparse: bool = False,
    name: str | None = None,
) -> Variable:
    """The loss of the decisions on each label's path through a binary tree."""
    given = input, weight, label, bias, path_table, path_code
    return emit(
        hierarchical_sigmoid, *given, num_classes=num_classes, is_sparse=is_sparse, name=name
    )


def margin_cross_entropy(
    logits: Variable,
    label: Variable,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: object = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Variable | tuple[Variable, Variable]:
    """Cross entropy of cosines, with cos(margin1 * angle + margin2) - margin3 for the label's."""
    if group:
        raise ArgumentError(
            "margin_cross_entropy cannot split the classes among processes",
            fix="give each process the logits of all classes, and no `group`",
        )
    chosen = stopped(
        cast(emit(one_hot_v2, reshape(label, [-1]), depth=logits.shape[-1]), logits.dtype)
    )
    cosine = total(logits * chosen, 1, True)
    angle = emit(activation.acos, cosine) * margin1 + margin2
    scores = (logits + chosen * (emit(activation.cos, angle) - margin3 - cosine)) * scale
    softmax, loss = emit_all(ops.softmax_with_cross_entropy, scores, reshape(label, [-1, 1]))
    loss = reduced(loss, reduction or "none")
    return (loss, softmax) if return_softmax else loss
