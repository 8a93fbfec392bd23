"""Layers that measure a model."""

from refluid.build.names import unnamed
from refluid.build.parameters import state
from refluid.build.support import layer_name
from refluid.errors import UnsupportedError
from refluid.ir import Variable, VarType, emit, emit_all
from refluid.ops.loss import metrics as ops

__all__ = ["auc", "mean_iou"]


def auc(
    input: Variable,
    label: Variable,
    curve: str = "ROC",
    num_thresholds: int = 4095,
    topk: int = 1,
    slide_steps: int = 1,
) -> tuple[Variable, Variable, list[Variable]]:
    """The area under the ROC curve, from histograms of the scores that last from run to run.

    Args:
        input: [N, 2], whose last column is the probability of a positive.
        label: 0 or 1, int64 of [N, 1].
        curve: only their defaults have an effect, as on Fluid.
        num_thresholds: the histograms have one more bin.
        topk: only their defaults have an effect, as on Fluid.
        slide_steps: how many batches the second area spans.

    Returns:
        The area over all batches, that over the latest, and the four histograms.
    """
    if curve != "ROC" or topk != 1:
        raise UnsupportedError(
            f"auc gives only the ROC area of the last column, not {curve=} with {topk=}",
            fix="drop both arguments for the number that Fluid gave, which ignored them. "
            'fluid.metrics.Auc(name, curve="PR") gives the precision-recall area',
        )
    name, buckets = layer_name("auc"), num_thresholds + 1
    shapes = [[(1 + slide_steps) * buckets + 1]] * 2 + [[1, buckets]] * 2
    histograms = [state(unnamed(), shape, VarType.INT64) for shape in shapes]

    def area(positive: Variable, negative: Variable, steps: int) -> Variable:
        into = {"StatPosOut": positive, "StatNegOut": negative}
        given = input, label, positive, negative
        return emit(
            ops.auc, *given, num_thresholds=num_thresholds, slide_steps=steps, name=name, into=into
        )

    overall = area(histograms[2], histograms[3], 0)
    return overall, area(histograms[0], histograms[1], slide_steps), histograms


def mean_iou(input: Variable, label: Variable, num_classes: int) -> tuple[Variable, ...]:
    """The mean intersection over union of the classes present, and each one's misses and hits."""
    return tuple(emit_all(ops.mean_iou, input, label, num_classes=num_classes))
