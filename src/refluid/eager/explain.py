"""Why an operator failed in imperative mode, in the names of the user's own variables."""

import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch

from refluid.errors import RefluidError, ShapeError, Source, user_source
from refluid.errors.source import is_library
from refluid.ir import Call, Variable
from refluid.ir.boundary import blame
from refluid.ops.invoke import diagnose
from refluid.ops.support import spec_of

# Operators whose result's size depends on values, and the input slot that holds those.
SIZED_BY_VALUES = {
    "masked_select": "Mask",
    "where_index": "Condition",
    "unique": "X",
    "unique_with_counts": "X",
    "unique_consecutive": "X",
}


class SizedBy(NamedTuple):
    """Where a size that depends on the data began."""

    operator: str
    size: int
    source: Source | None


def note_sizes(call: Call, results: Sequence[Any]) -> None:
    """Mark each result that has a size which depends on the data."""
    inputs: list[Any] = [tensor for slot in call.inputs.values() for tensor in slot]
    for result in results:
        if not isinstance(result._data, torch.Tensor) or result._persistable:
            continue
        if call.definition.type in SIZED_BY_VALUES:
            result._sized_by = SizedBy(call.definition.type, result.shape[0], user_source())
            continue
        for tensor in inputs:
            if tensor._sized_by and (
                tensor.size == result.size or tensor._sized_by.size in result.shape
            ):
                result._sized_by = tensor._sized_by


def users_name(tensor: Variable) -> str:
    """What the user's code calls a tensor, if it calls it anything."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    names = frame.f_locals.items() if frame and not tensor.persistable else ()
    return next((name for name, value in names if value is tensor), None) or tensor.name


def _data_dependence(tensor: Any, name: str) -> list[str]:
    origin = tensor._sized_by
    return [
        f"the size of `{name}` came from {origin.operator}, so it depends on the data: "
        f"this time {origin.size} items were selected",
        *(origin.source.describe("selected") if origin.source else ()),
    ]


def _computed_shape(call: Call) -> list[int] | None:
    """The shape that a reshape was given, if tensors hold any of it."""
    tensors: Any = call.inputs.get("ShapeTensor") or call.inputs.get("Shape")
    if not tensors or not call.definition.type.startswith("reshape"):
        return None
    return [int(size) for tensor in tensors for size in tensor.tolist()]


def _computed_zeros(call: Call, shape: list[int]) -> list[str]:
    written = list(call.attrs.get("shape", ()))
    before = call.inputs["X"][0].shape
    return [
        f"size {axis} of the new shape {shape} was computed from tensors, and came out as 0; "
        "a 0 there copies that dimension of the input"
        + (f", which is {before[axis]}" if axis < len(before) else "")
        for axis, size in enumerate(shape)
        if size == 0 and written[axis : axis + 1] != [0]
    ]


def explained(error: Exception, call: Call, given: Sequence[Any]) -> RefluidError:
    cause = diagnose(call.definition, call.attrs, given, error)
    inputs: dict[str, list[Any]] = {slot: list(tensors) for slot, tensors in call.inputs.items()}
    described = {
        slot: [(users_name(tensor), spec_of(tensor._data)) for tensor in tensors]
        for slot, tensors in inputs.items()
    }
    blame(cause, call.definition, described, user_source())
    cause.details[:1] = [line.replace("built at", "called at", 1) for line in cause.details[:1]]
    if not isinstance(cause, ShapeError):
        return cause
    sized = [tensor for tensors in inputs.values() for tensor in tensors if tensor._sized_by]
    if sized:
        cause.details += _data_dependence(sized[0], users_name(sized[0]))
        cause.fix = (
            "make every batch select a number that fits (for a loss over labels, sample each "
            "label equally often), or keep the shape fixed and mask with paddle.where"
        )
    if (shape := _computed_shape(call)) and (zeros := _computed_zeros(call, shape)):
        cause.details += zeros
        cause.fix = "check the tensors that this size is computed from, or write -1 in its place"
    return cause
