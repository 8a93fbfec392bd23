"""Ranges, grids, diagonals and triangles."""

from collections.abc import Sequence
from typing import Any

from refluid.build.support import Sizes, layer_name, stopped
from refluid.build.tensor.creation import assign, cast, fill_constant
from refluid.build.tensor.shaping import expand, reshape
from refluid.ir import DTypeLike, Variable, as_dtype, emit, emit_all
from refluid.ops.sequence import padding
from refluid.ops.tensor import creation
from refluid.ops.tensor import patterns as ops

__all__ = [
    "arange",
    "diag",
    "diag_embed",
    "eye",
    "full",
    "full_like",
    "linspace",
    "meshgrid",
    "range",
    "sequence_mask",
    "tril",
    "triu",
]


def _scalar(given: float | Variable, dtype: DTypeLike) -> Variable:
    if not isinstance(given, Variable):
        return fill_constant([1], dtype, given)
    return given if given.dtype == as_dtype(dtype) else cast(given, dtype)


def _variable(given: Any) -> Variable:
    return given if isinstance(given, Variable) else assign(given)


def range(
    start: float | Variable,
    end: float | Variable,
    step: float | Variable,
    dtype: DTypeLike,
    name: str | None = None,
) -> Variable:
    """The numbers from `start` up to, and without, `end`."""
    bounds = [_scalar(given, dtype) for given in (start, end, step)]
    return stopped(emit(ops.arange, *bounds, name=name))


def arange(
    start: float | Variable,
    end: float | Variable,
    step: float | Variable = 1,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    """The numbers from `start` up to, and without, `end`; float32 by default."""
    return range(start, end, step, dtype or "float32", name)


def linspace(
    start: float | Variable,
    stop: float | Variable,
    num: int | Variable,
    dtype: DTypeLike,
    name: str | None = None,
) -> Variable:
    """`num` evenly spaced numbers from `start` to `stop`, with both."""
    ends = _scalar(start, dtype), _scalar(stop, dtype)
    return stopped(
        emit(ops.linspace, *ends, _scalar(num, "int32"), dtype=as_dtype(dtype), name=name)
    )


def eye(
    num_rows: int,
    num_columns: int | None = None,
    batch_shape: Sequence[int] | None = None,
    dtype: DTypeLike = "float32",
    name: str | None = None,
) -> Variable:
    """An identity matrix, or a batch of them."""
    matrix = emit(
        ops.eye, num_rows=num_rows, num_columns=num_columns, dtype=as_dtype(dtype), name=name
    )
    if batch_shape:
        matrix = expand(
            reshape(matrix, [*[1] * len(batch_shape), *matrix.shape]), [*batch_shape, 1, 1]
        )
    return stopped(matrix)


def full(
    shape: Sizes,
    fill_value: float | Variable,
    out: Variable | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    stop_gradient: bool = True,
    name: str | None = None,
) -> Variable:
    """A tensor with one value everywhere; float32 by default."""
    kind = "float32" if dtype is None else dtype
    filled = fill_constant(shape, kind, fill_value, out=out, name=layer_name("full", name))
    filled.stop_gradient = stop_gradient
    return filled


def full_like(
    input: Variable,
    fill_value: float,
    out: Variable | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    stop_gradient: bool = True,
    name: str | None = None,
) -> Variable:
    """One value everywhere, in the shape of the input and by default in its type."""
    kind, name = None if dtype is None else as_dtype(dtype), layer_name("full_like", name)
    filled = emit(creation.fill_any_like, input, value=fill_value, dtype=kind, into=out, name=name)
    filled.stop_gradient = stop_gradient
    return filled


def meshgrid(input: Sequence[Variable], name: str | None = None) -> list[Variable]:
    """Each of n vectors, spread over the n-dimensional grid that they span."""
    return emit_all(ops.meshgrid, input, name=name)


def diag(diagonal: Any) -> Variable:
    """The square matrix with this diagonal, which may be an array."""
    return stopped(emit(ops.diag, _variable(diagonal)))


def diag_embed(input: Any, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Variable:
    """The last axis of the input as a diagonal of the new axes `dim1` and `dim2`."""
    return stopped(emit(ops.diag_embed, _variable(input), offset=offset, dim1=dim1, dim2=dim2))


def tril(input: Variable, diagonal: int = 0, name: str | None = None) -> Variable:
    """Each matrix with zeros above a diagonal."""
    return emit(ops.tril_triu, input, diagonal=diagonal, lower=True, name=layer_name("tril", name))


def triu(input: Variable, diagonal: int = 0, name: str | None = None) -> Variable:
    """Each matrix with zeros below a diagonal."""
    return emit(ops.tril_triu, input, diagonal=diagonal, lower=False, name=layer_name("triu", name))


def sequence_mask(
    x: Variable,
    maxlen: int | Variable | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Variable:
    """For each length in `x`, that many ones and then zeros, up to `maxlen` or the longest."""
    given, fixed = (maxlen, None) if isinstance(maxlen, Variable) else (None, maxlen)
    return stopped(
        emit(padding.sequence_mask, x, given, maxlen=fixed, out_dtype=as_dtype(dtype), name=name)
    )
