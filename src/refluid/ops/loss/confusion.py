"""Precision and recall, from the counts of each class's hits and misses."""

import torch
from torch import Tensor

from refluid.ir import Spec, VarType
from refluid.ops.define import operator
from refluid.ops.loss.labels import require_alike
from refluid.ops.support import check_range


def _share(hits: Tensor, misses: Tensor) -> Tensor:
    return torch.where(hits + misses > 0, hits / (hits + misses), 1)


def _scores(counts: Tensor) -> Tensor:
    """Precision, recall and F1: first averaged over the classes, and then over the samples."""
    scores = []
    for table in (counts.double(), counts.double().sum(0, keepdim=True)):
        hits, false_alarms, _, misses = table.unbind(1)
        precision, recall = _share(hits, false_alarms).mean(), _share(hits, misses).mean()
        scores += [precision, recall, (2 * precision * recall / (precision + recall)).nan_to_num()]
    return torch.stack(scores)


@operator(outputs="BatchMetrics AccumMetrics AccumStatesInfo", unread="MaxProbs", lod=None)
def precision_recall(
    indices: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    states_info: Tensor | None = None,
    *,
    class_number: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """A class's counts are its true and false positives, and then its true and false negatives."""
    guess, truth = indices.reshape(-1).long(), labels.reshape(indices.numel()).long()
    for name, ids in (("indices", guess), ("labels", truth)):
        check_range(ids, class_number, name, f"there are {class_number} classes")
    weight = torch.ones_like(guess).float() if weights is None else weights.detach().reshape(-1)
    hits, guessed, present = (
        weight.new_zeros(class_number).index_add(0, ids, each)
        for ids, each in ((truth, weight * (guess == truth)), (guess, weight), (truth, weight))
    )
    neither = weight.sum() - guessed - present + hits
    batch = torch.stack([hits, guessed - hits, neither, present - hits], 1)
    total = batch if states_info is None else batch + states_info
    return _scores(batch), _scores(total), total


@precision_recall.shape_rule
def _precision_recall_shape(indices: Spec, labels: Spec, *, class_number: int) -> tuple[Spec, ...]:
    require_alike(indices, labels, ("indices", "labels"))
    scores = Spec((6,), VarType.FP64)
    return scores, scores, Spec((class_number, 4))
