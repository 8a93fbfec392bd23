"""Element types and kinds of variable. Fluid has one enumeration for both."""

import enum
from typing import Any, TypeAlias

import numpy as np

from refluid.errors import DTypeError
from refluid.ir.dialect import current_dialect


class VarType(enum.IntEnum):
    """An element type or a kind of variable, numbered as in Paddle's files."""

    BOOL = 0
    INT16 = 1
    INT32 = 2
    INT64 = 3
    FP16 = 4
    FP32 = 5
    FP64 = 6
    LOD_TENSOR = 7
    SELECTED_ROWS = 8
    FEED_MINIBATCH = 9
    FETCH_LIST = 10
    STEP_SCOPES = 11
    LOD_RANK_TABLE = 12
    LOD_TENSOR_ARRAY = 13
    PLACE_LIST = 14
    READER = 15
    RAW = 17
    TUPLE = 18
    SIZE_T = 19
    UINT8 = 20
    INT8 = 21
    BF16 = 22
    COMPLEX64 = 23
    COMPLEX128 = 24

    def __repr__(self) -> str:
        if self in ELEMENT_TYPES and current_dialect().prints_dtype_names:
            return f"paddle.{self.label}"
        return f"VarType.{self.name}"

    __str__ = __repr__

    @property
    def label(self) -> str:
        """NumPy's name for an element type; messages use it."""
        return _LABELS.get(self, self.name.lower())


_LABELS = {
    VarType.FP16: "float16",
    VarType.FP32: "float32",
    VarType.FP64: "float64",
    VarType.BF16: "bfloat16",
}

FLOATS = frozenset(_LABELS)
INTEGERS = frozenset({VarType.UINT8, VarType.INT8, VarType.INT16, VarType.INT32, VarType.INT64})
NUMBERS = FLOATS | INTEGERS
ELEMENT_TYPES = NUMBERS | {VarType.BOOL, VarType.COMPLEX64, VarType.COMPLEX128}

_BY_LABEL = {dtype.label: dtype for dtype in ELEMENT_TYPES}

DTypeLike: TypeAlias = VarType | int | str | type | np.dtype[Any]


def as_dtype(dtype: DTypeLike) -> VarType:
    """Any spelling of an element type: "float32", np.float32, VarType.FP32 or its number."""
    try:
        if isinstance(dtype, int):
            return VarType(dtype)
        return _BY_LABEL[dtype if dtype == "bfloat16" else np.dtype(dtype).name]  # type: ignore[index]
    except (KeyError, TypeError, ValueError):
        raise DTypeError(
            f"{dtype!r} is not an element type that Fluid has",
            fix=f"use one of {', '.join(sorted(_BY_LABEL))}",
        ) from None
