"""Turning a kernel's values into Tensors: with memory of their own, and a note of their sizes."""

from collections.abc import Sequence

import torch

from refluid.eager import memory
from refluid.eager.origins import KEPT, may_select
from refluid.eager.tensor import Tensor, computed
from refluid.errors import user_source
from refluid.ir import AnyOp, current_dialect


def apart_from(value: object, inputs: Sequence[Tensor]) -> object:
    """The value, such that no input's later writes or gradient are its own too."""
    if isinstance(value, torch.Tensor):
        for tensor in inputs:
            data = tensor._data
            if tensor._mutable and data.__class__ is torch.Tensor:
                value = memory.unshared(value, data)
            elif value is data:
                value = value.view_as(value)
    return value


def result_of(op: AnyOp, value: object, inputs: Sequence[Tensor]) -> Tensor:
    """The tensor for one value that an operator has computed from these inputs."""
    if not inputs or not isinstance(value, torch.Tensor):
        return computed(value)
    if len(op.results) > 1 and value.requires_grad:
        value = value.view_as(value)  # Another result may derive from it, and must not be stopped.
    first = inputs[0]
    data = first._data
    if op.view and data.__class__ is torch.Tensor and current_dialect().makes_views:
        result = computed(value.view_as(value) if value is data else value)
        memory.add_view(result, first, detached=not torch.is_grad_enabled())
    else:
        result = computed(apart_from(value, inputs))
    origins = first._origins
    if op.pointwise:
        if origins := origins or inputs[-1]._origins:
            result._origins = origins
    elif data.__class__ is torch.Tensor:
        if len(inputs) > 1:
            origins = inputs[1]._origins[: KEPT // 2] + origins
        before, after = data.shape, value.shape
        if before != after or may_select(op.type):
            origins = ((op.type, before, after, user_source()), *origins)
        result._origins = origins[:KEPT]
    return result
