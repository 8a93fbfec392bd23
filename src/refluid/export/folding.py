"""ONNX operators in NumPy, so that what is known before a run never becomes a node."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def _slice(x: Array, starts: Array, ends: Array, axes: Array, steps: Array | None = None) -> Array:
    cuts = [slice(None)] * x.ndim
    for index, axis in enumerate(axes):
        cuts[axis] = slice(starts[index], ends[index], None if steps is None else steps[index])
    return x[tuple(cuts)]


def _reshape(x: Array, shape: Array, allowzero: int = 0) -> Array:
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)])


def _divide(x: Array, y: Array) -> Array:
    quotient: Array = x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y
    return quotient


# These only move elements, so they also carry the sizes that are known by name alone.
MOVES: dict[str, Callable[..., Any]] = {
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Gather": lambda x, index, axis=0: x.take(index, axis),
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": lambda x, axes: x.squeeze(tuple(axes)),
    "Transpose": lambda x, perm: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}

FOLDS: dict[str, Callable[..., Any]] = MOVES | {
    "Add": np.add,
    "Div": _divide,
    "Equal": np.equal,
    "Less": np.less,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Range": np.arange,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Where": np.where,
}
