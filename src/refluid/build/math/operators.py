"""Python's arithmetic and comparisons on Variables. Results are called `tmp_N`, as on Fluid."""

import contextlib
import functools
import numbers
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from refluid.build.initializers import exactly, listing_of
from refluid.build.math.lining_up import operator_axis, with_open_sizes
from refluid.build.support import stopped
from refluid.ir import (
    FLOATS,
    INTEGERS,
    AnyOp,
    BlockBuilder,
    DTypeLike,
    Variable,
    VarType,
    as_dtype,
    building,
    current_builder,
    current_dialect,
    emit,
    in_dygraph_mode,
    unique_name,
)
from refluid.ops.math import activation, products, spectra
from refluid.ops.math import elementwise as ops
from refluid.ops.math.scans import equal_all
from refluid.ops.support import fluid_dtype, torch_dtype
from refluid.ops.tensor import creation

__all__: list[str] = []

Number: TypeAlias = float | numbers.Real | np.bool_

_WHOLE = INTEGERS | {VarType.BOOL}
_COMPARISONS = frozenset(
    {ops.equal, ops.not_equal, ops.less_than, ops.less_equal, ops.greater_than, ops.greater_equal}
)


def in_program_of(x: Variable) -> contextlib.AbstractContextManager[None]:
    """A method builds in its variable's own Program, even outside that one's program_guard."""
    if not in_dygraph_mode() and current_builder().block.program is not x.block.program:
        return building(BlockBuilder(x.block.program.current_block()))
    return contextlib.nullcontext()


def emit_as(key: str, op: AnyOp, /, *inputs: Variable, **named: Any) -> Variable:
    """`emit`, with a result that is called `key_N` in a Program."""
    if not in_dygraph_mode():
        named["into"] = Variable(current_builder().block, name=unique_name.generate(key))
    return emit(op, *inputs, **named)


_emit = functools.partial(emit_as, "tmp")


def astype(x: Variable, dtype: DTypeLike) -> Variable:
    """x as another element type. Floats are rounded towards zero."""
    return _emit(creation.cast, x, in_dtype=x.dtype, out_dtype=as_dtype(dtype))


def _constant(given: Number | NDArray[Any], like: Variable, spread: bool) -> Variable:
    """A number or an array, in the type of the Variable. `spread` gives a number that one's LoD."""
    if isinstance(given, np.ndarray) and given.ndim:
        values = listing_of(given, like.dtype)
        return stopped(_emit(creation.assign_value, shape=given.shape, dtype=like.dtype, **values))
    if spread and like.lod_level:
        return stopped(_emit(creation.fill_any_like, like, value=given))
    value = exactly(np.asarray(given).item(), like.dtype)
    return stopped(_emit(creation.fill_constant, shape=[1], dtype=like.dtype, **value))


def _type_to_meet(op: AnyOp, dtype: VarType, given: Number | NDArray[Any]) -> VarType:
    """The type that integers or booleans take, to meet a number or an array.

    Fluid keeps integers for any whole number. Paddle 2 goes by a number's type, and divides exactly.
    """
    values = np.asarray(given)
    is_float, divides = values.dtype.kind == "f", op is ops.elementwise_div
    if (
        current_dialect().divides_exactly
        and not values.ndim
        and (isinstance(given, float) or divides)
    ):
        return VarType.FP32
    if is_float and ((values.ndim and divides) or not _are_whole(values)):
        return VarType.FP32
    return VarType.INT64 if dtype == VarType.BOOL and values.dtype != bool else dtype


def _are_whole(values: NDArray[Any]) -> bool:
    return bool(np.isfinite(values).all() and (values == np.trunc(values)).all())


def _in_one_type(op: AnyOp, x: Variable, y: Variable) -> tuple[Variable, Variable]:
    """Paddle converts `y` to the type of `x`. That stays so, unless it would change y's values."""
    wider = fluid_dtype(torch.promote_types(torch_dtype(x.dtype), torch_dtype(y.dtype)))
    if wider == x.dtype or (x.dtype in FLOATS and y.dtype in FLOATS):
        return x, astype(y, x.dtype)
    if x.dtype in _WHOLE and (y.dtype in _WHOLE or op is not ops.elementwise_div):
        if y.has_value and in_dygraph_mode():
            converted = astype(y, x.dtype)
            if y.stop_gradient and emit(equal_all, astype(converted, y.dtype), y):
                return x, converted
        elif x.dtype != VarType.BOOL and op not in _COMPARISONS:
            # The result's type is fixed before any value is known, so the run checks the values.
            return x, _emit(creation.cast, y, in_dtype=y.dtype, out_dtype=x.dtype, exact=True)
    if op in _COMPARISONS and wider in FLOATS:
        wider = VarType.FP64  # It holds any int32, and an int64 up to 2 ** 53.
    return astype(x, wider), y if y.dtype == wider else astype(y, wider)


def _as_complex(x: Variable, number: complex) -> tuple[Variable, Variable]:
    """Both as complex tensors, in the precision of x."""
    is_wide = x.dtype in (VarType.FP64, VarType.COMPLEX128)
    part = VarType.FP64 if is_wide else VarType.FP32
    real, imaginary = (
        stopped(_emit(creation.fill_constant, shape=[1], dtype=part, **exactly(value, part)))
        for value in (number.real, number.imag)
    )
    return astype(x, spectra.COMPLEX_OF[part]), stopped(_emit(spectra.complex_, real, imaginary))


def _method(
    op: AnyOp, reverse: bool = False, linear: Callable[[float], tuple[float, float]] | None = None
) -> Callable[[Variable, object], Any]:
    """`linear` gives the scale and the bias that do the same with a plain number."""
    divides = op is ops.elementwise_div

    def method(x: Variable, other: object) -> Any:
        if isinstance(other, Variable):
            x, y = (x, other) if x.dtype == other.dtype else _in_one_type(op, x, other)
        elif isinstance(other, float | int | numbers.Real | np.ndarray | np.bool_):
            dtype = x.dtype
            if dtype in _WHOLE and (dtype := _type_to_meet(op, dtype, other)) != x.dtype:
                x = astype(x, dtype)
            if linear and not isinstance(other, np.ndarray | np.bool_):
                number = float(other)
                # An integer beyond 2 ** 24 would lose digits in a saved float32 attribute.
                is_exact = dtype in FLOATS or not (divides or abs(number) > 2**24)
                if is_exact and not (divides and number == 0):
                    scale, bias = linear(number)
                    return _emit(activation.scale, x, scale=scale, bias=bias)
            y = _constant(other, x, reverse)
        elif isinstance(other, complex | np.complexfloating):
            x, y = _as_complex(x, complex(other))
        else:
            return NotImplemented
        x, y = (y, x) if reverse else (x, y)
        if in_dygraph_mode():
            return emit(op, x, y)
        y = with_open_sizes(x, y)
        return _emit(op, x, y, axis=operator_axis(x, y))

    return method


def _matmul(x: Variable, y: Variable | NDArray[Any]) -> Variable:
    if not isinstance(y, Variable):
        y = _constant(np.asarray(y), x, False)
    elif x.dtype != y.dtype:
        x, y = _in_one_type(products.matmul, x, y)
    return _emit(products.matmul, x, y)


def _negated(x: Variable) -> Variable:
    return x * -1


class Methods:
    """Python's operators. Each takes a tensor, an array or a number on its other side."""

    astype = astype
    __add__ = _method(ops.elementwise_add, linear=lambda n: (1, n))
    __radd__ = _method(ops.elementwise_add, linear=lambda n: (1, n))
    __sub__ = _method(ops.elementwise_sub, linear=lambda n: (1, -n))
    __rsub__ = _method(ops.elementwise_sub, True, lambda n: (-1, n))
    __mul__ = _method(ops.elementwise_mul, linear=lambda n: (n, 0))
    __rmul__ = _method(ops.elementwise_mul, linear=lambda n: (n, 0))
    __truediv__ = _method(ops.elementwise_div, linear=lambda n: (1 / n, 0))
    __rtruediv__ = _method(ops.elementwise_div, True)
    __floordiv__ = _method(ops.elementwise_floordiv)
    __rfloordiv__ = _method(ops.elementwise_floordiv, True)
    __mod__ = _method(ops.elementwise_mod)
    __rmod__ = _method(ops.elementwise_mod, True)
    __pow__ = _method(ops.elementwise_pow)
    __rpow__ = _method(ops.elementwise_pow, True)
    __neg__ = _negated
    __matmul__ = _matmul
    __eq__ = _method(ops.equal)
    __ne__ = _method(ops.not_equal)
    __lt__ = _method(ops.less_than)
    __le__ = _method(ops.less_equal)
    __gt__ = _method(ops.greater_than)
    __ge__ = _method(ops.greater_equal)
    __hash__ = object.__hash__
