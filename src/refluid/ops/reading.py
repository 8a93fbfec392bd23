"""The operator that takes a batch from a started reader."""

from typing import Any

from torch import Tensor

from refluid.errors import FeedError
from refluid.ir import Spec
from refluid.ops.context import Run
from refluid.ops.define import operator
from refluid.values import Ragged, sent


def _declared_by_the_reader() -> list[Spec]:
    return []


@operator(
    outputs="*Out",
    unread="Reader",
    inert="drop_last infer_out throw_eof_exp",
    shape_rule=_declared_by_the_reader,
    effect=True,
)
def read(*, source: Any = None, run: Run) -> list[Tensor | Ragged]:
    if source is None:
        raise FeedError(
            "has no reader: a saved program does not keep one",
            fix="feed the variables that it read",
        )
    return [sent(tensor.value, run.device) for tensor in source.take()]
