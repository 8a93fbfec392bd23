"""Python's arithmetic and comparisons on Variables. Results are called `tmp_N`, as on Fluid."""

import contextlib
import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from refluid.build.initializers import exactly, listing_of
from refluid.build.math.lining_up import forget_rounded_sizes, operator_axis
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
from refluid.ops.math import activation, products
from refluid.ops.math import elementwise as ops
from refluid.ops.tensor import creation

__all__: list[str] = []

_WHOLE = INTEGERS | {VarType.BOOL}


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
    with in_program_of(x):
        return _emit(creation.cast, x, in_dtype=x.dtype, out_dtype=as_dtype(dtype))


def _operand(other: Any, like: Variable, spread: bool) -> Variable:
    """The other operand, in the type of the Variable. `spread` gives a number that one's LoD."""
    if isinstance(other, Variable):
        return other if other.dtype == like.dtype else astype(other, like.dtype)
    if np.ndim(other):
        array = np.asarray(other)
        values = listing_of(array, like.dtype)
        return stopped(_emit(creation.assign_value, shape=array.shape, dtype=like.dtype, **values))
    if spread and like.lod_level:
        return stopped(_emit(creation.fill_any_like, like, value=other))
    value = exactly(other, like.dtype)
    return stopped(_emit(creation.fill_constant, shape=[1], dtype=like.dtype, **value))


def _leaves_integers(op: AnyOp, other: Any) -> bool:
    """Whether integers must become floats to meet this operand.

    Fluid keeps them for any whole number. Paddle 2 goes by the number's type, and divides exactly.
    """
    if not isinstance(other, numbers.Real):
        return False
    if current_dialect().divides_exactly:
        return op is ops.elementwise_div or not isinstance(other, numbers.Integral)
    return not float(other).is_integer()


def _method(
    op: AnyOp, reverse: bool = False, linear: Callable[[float], tuple[float, float]] | None = None
) -> Callable[[Variable, Any], Any]:
    """`linear` gives the scale and the bias that do the same with a plain number."""

    def method(x: Variable, other: Any) -> Any:
        if not isinstance(other, Variable | numbers.Real | np.ndarray | np.bool_):
            return NotImplemented
        with in_program_of(x):
            if x.dtype in _WHOLE and _leaves_integers(op, other):
                x = astype(x, VarType.FP32)
            if linear and isinstance(other, numbers.Real):
                number, divides = float(other), op is ops.elementwise_div
                # An integer beyond 2 ** 24 would lose digits in a saved float32 attribute.
                if (x.dtype in FLOATS or (not divides and abs(number) <= 2**24)) and (
                    number or not divides
                ):
                    scale, bias = linear(number)
                    return _emit(activation.scale, x, scale=scale, bias=bias)
            y = _operand(other, x, reverse)
            x, y = (y, x) if reverse else (x, y)
            forget_rounded_sizes(x, y)
            return _emit(op, x, y, axis=operator_axis(x, y))

    return method


def _matmul(x: Variable, y: Variable) -> Variable:
    with in_program_of(x):
        return _emit(products.matmul, x, _operand(y, x, False))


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
