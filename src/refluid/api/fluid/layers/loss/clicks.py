"""Running totals for judging a model of click-through rates."""

from refluid.build import math
from refluid.build.names import unnamed
from refluid.build.parameters import state
from refluid.build.support import stopped
from refluid.build.tensor import assign, cast, ones_like
from refluid.ir import Variable, VarType

__all__ = ["ctr_metric_bundle"]


def ctr_metric_bundle(input: Variable, label: Variable) -> tuple[Variable, ...]:
    """Six totals over all runs so far, each of the shape [1], of predictions and labels of one shape.

    They sum (input - label)², |input - label|, input, sigmoid(input), label, and 1 for each sample.
    """
    label = cast(label, input.dtype)
    error = input - label
    terms = math.square(error), math.abs(error), input, math.sigmoid(input), label, ones_like(label)
    totals = [state(unnamed(), [1], VarType.FP32) for _ in terms]
    for total, term in zip(totals, terms, strict=True):
        assign(stopped(total + math.reduce_sum(term)), total)
    return tuple(totals)
