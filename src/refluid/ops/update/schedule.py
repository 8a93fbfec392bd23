"""Choosing a learning rate by the step, without a branch in the program."""

from collections.abc import Sequence

from torch import Tensor

from refluid.ir import Spec
from refluid.ops.define import operator


def _like_last(*, values: Sequence[Spec]) -> Spec:
    return values[-1]


@operator(shape_rule=_like_last, lod=None)
def piecewise(step: Tensor, values: Sequence[Tensor], *, boundaries: Sequence[float]) -> Tensor:
    """The value for the first boundary that `step` is below, or else the last one."""
    now = step.item()
    index = next((i for i, boundary in enumerate(boundaries) if now < boundary), -1)
    return values[index].to(values[-1].dtype)
