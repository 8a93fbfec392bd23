"""Layers that measure a model."""

from refluid.ir import Variable, emit, emit_all, lookup
from refluid.layers.support import stopped
from refluid.ops.loss import metrics as ops

__all__ = ["accuracy"]


def accuracy(
    input: Variable,
    label: Variable,
    k: int = 1,
    correct: Variable | None = None,
    total: Variable | None = None,
) -> Variable:
    """The share of samples whose label is among their `k` best scores."""
    best, indices = map(stopped, emit_all(lookup("top_k"), input, k=k))
    return emit(ops.accuracy, indices, label, best, into={"Correct": correct, "Total": total})
