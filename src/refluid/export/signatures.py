"""The types and shapes of a node's results, by ONNX's own rules."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from refluid.errors import ShapeError, UnsupportedError

if TYPE_CHECKING:
    from refluid.export.graph import Sym

OPSET = 17  # The first with LayerNormalization.
OPSETS = [helper.make_opsetid("", OPSET)]
SMALL = 64  # Elements of a constant that may be a shape, and that is shared by its value.

Size: TypeAlias = int | str  # A name stands for a size that only the run knows.
Signature: TypeAlias = tuple[np.dtype[Any], tuple[Size, ...] | None, bool]  # Last: is it a list?

_serial = itertools.count()


def unknown() -> str:
    return f"n{next(_serial)}"


def type_of(x: "Sym", named: bool = True) -> onnx.TypeProto:
    dims = x.dims and [size if named or isinstance(size, int) else None for size in x.dims]
    tensor = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), dims)
    return helper.make_sequence_type_proto(tensor) if x.listed else tensor


def _signature(found: onnx.TypeProto) -> Signature:
    listed = found.HasField("sequence_type")
    tensor = (found.sequence_type.elem_type if listed else found).tensor_type
    dims = tuple(
        size.dim_value if size.HasField("dim_value") else size.dim_param or unknown()
        for size in tensor.shape.dim
    )
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return dtype, dims if tensor.HasField("shape") else None, listed


def infer(
    kind: str, inputs: Sequence["Sym | None"], count: int, attrs: dict[str, Any]
) -> list[Signature]:
    given = {f"x{at}": x for at, x in enumerate(inputs) if x is not None}
    names = ["" if x is None else f"x{at}" for at, x in enumerate(inputs)]
    node = helper.make_node(kind, names, [f"y{at}" for at in range(count)], **attrs)
    data = {
        name: numpy_helper.from_array(x.value)
        for name, x in given.items()
        if x.value is not None and x.value.size <= SMALL and x.value.ndim <= 1
    }
    schema, types = onnx.defs.get_schema(kind, OPSET), {n: type_of(x) for n, x in given.items()}
    try:
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, data, None, OPSETS)
    except onnx.shape_inference.InferenceError as error:
        raise ShapeError("cannot take inputs of these shapes", details=[str(error)]) from None
    except onnx.checker.ValidationError as error:
        raise UnsupportedError("has no lowering for these types", details=[str(error)]) from None
    return [_signature(found[name]) for name in node.output]
