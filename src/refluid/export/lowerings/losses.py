"""The losses and measures that saved models give as outputs."""

import numpy as np

from refluid.export.graph import Sym, op
from refluid.export.lowerings.activation import bounded_softmax, log_softmax
from refluid.export.lowerings.indexing import unwrapped
from refluid.export.support import real, reshape, total
from refluid.export.table import lowers
from refluid.ops.loss.classification import LOG_OF_ZERO


def _like(label: Sym, x: Sym) -> Sym:
    return reshape(label, *x.sizes()).to(x.dtype)


def _entropy(logs: Sym, label: Sym, soft: bool, ignore_index: int, axis: int = -1) -> Sym:
    logs = op.Max(logs, LOG_OF_ZERO)
    if soft:
        return -total(_like(label, logs) * logs, axis, keep=True)
    sizes = logs.sizes()
    sizes[axis] = 1
    ids = reshape(label.to(np.int64), *sizes)
    ignored = op.Equal(ids, ignore_index)
    return op.Where(
        ignored, 0, -op.GatherElements(logs, unwrapped(op.Where(ignored, 0, ids)), axis=axis)
    )


@lowers("cross_entropy", "cross_entropy2")
def cross_entropy(x: Sym, label: Sym, *, ignore_index: int, soft_label: bool = False) -> Sym:
    loss = _entropy(op.Log(x), label, soft_label, ignore_index)
    return loss[..., 0] if label.ndim < x.ndim else loss


@lowers()
def softmax_with_cross_entropy(
    x: Sym, label: Sym, *, soft_label: bool, ignore_index: int, axis: int, use_softmax: bool
) -> tuple[Sym, Sym]:
    logs = log_softmax(x, axis=axis) if use_softmax else op.Log(x)
    chances = bounded_softmax(x, axis) if use_softmax else x
    return chances, _entropy(logs, label, soft_label, ignore_index, axis)


@lowers()
def sigmoid_cross_entropy_with_logits(
    x: Sym, label: Sym, *, normalize: bool, ignore_index: int
) -> Sym:
    ignored = op.Equal(_like(label, x), ignore_index)
    loss = op.Where(ignored, 0, op.Softplus(x) - x * _like(label, x))
    return loss / op.Max(op.ReduceSum((~ignored).to(x.dtype)), 1) if normalize else loss


@lowers()
def log_loss(x: Sym, label: Sym, *, epsilon: float) -> Sym:
    target = _like(label, x)
    return -target * op.Log(x + epsilon) - (1 - target) * op.Log(1 - x + epsilon)


@lowers()
def accuracy(indices: Sym, label: Sym) -> tuple[Sym, Sym, Sym]:
    hits = total(op.Equal(indices, reshape(label.to(indices.dtype), -1, 1)).to(np.int32), 0, 1)[
        None
    ]
    count = real(indices.size(0), np.int32)[None]
    return hits.to(np.float32) / op.Max(count, 1).to(np.float32), hits, count
