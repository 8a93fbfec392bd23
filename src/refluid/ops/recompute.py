"""A stretch of operators that keeps nothing for the backward pass, and runs again during it."""

import contextvars
import copy
from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.utils.checkpoint import checkpoint, set_checkpoint_early_stop

from refluid.ir import Block, Operator, Spec
from refluid.ops.context import Run
from refluid.ops.define import operator
from refluid.values import Value


def _as_declared() -> list[Spec]:
    return []


@operator(outputs="*Out", shape_rule=_as_declared, lod=None)
def recompute(x: Sequence[Value], *, sub_block: Block, run: Run, op: Operator) -> list[Any]:
    """The block declares all that it names, so running it twice changes nothing outside it."""
    given = dict(zip(op.inputs["X"], x, strict=True))
    context = contextvars.copy_context()  # A GPU's backward pass has a thread of its own.

    def compute(*tensors: Tensor) -> list[Any]:
        apart = copy.copy(run)
        apart.values, apart.watched = {}, dict(run.watched)
        return context.copy().run(apart.block, sub_block, given, op.outputs["Out"])

    # The tensors tell torch whose random numbers to repeat. Its early stop is an exception,
    # which a step would take for a failure.
    with set_checkpoint_early_stop(False):
        tensors = [value for value in x if isinstance(value, Tensor)]
        return list(checkpoint(compute, *tensors, use_reentrant=False))
