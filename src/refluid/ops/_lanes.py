"""SIMD for compiled loops: sixteen float32 values as one, with arithmetic and activations.

LLVM declines to vectorize a loop over many arrays, or one that calls tanh. These are vectors by
construction, which it maps to whatever registers the processor has:

    for j in range(0, width, LANES):
        store(out, row, j, width - j, tanh(2 * load(x, row, j, width - j)))
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from refluid.ops._compiled import Kernel

LANES = 16
VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)

intrinsic: Callable[[Kernel], Kernel] = extending.intrinsic


class LanesType(types.Type):  # type: ignore[misc]
    pass


lanes = LanesType("lanes")
extending.register_model(LanesType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, VECTOR)
)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _all(value: float, kind: Any = VECTOR) -> Any:
    return ir.Constant(kind, [value] * LANES)


def spread(builder: Any, scalar: Any) -> Any:
    """LLVM code for a vector with `scalar` in every lane."""
    blank = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, _all(0, _INTEGERS))


def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """LLVM code for a * b + c."""
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", VECTOR, a, b, c)


def address(context: Any, builder: Any, kind: Any, value: Any, *index: Any) -> Any:
    """LLVM code for the place of one element of an array."""
    fields = context.make_array(kind)(context, builder, value)
    return cgutils.get_item_pointer(context, builder, kind, fields, list(index))


def _access(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """A vector's address, whether all its lanes are wanted, and which are."""
    matrix, row, column, count = arguments[:4]
    place = address(context, builder, signature.args[0], matrix, row, column)
    limit = spread(builder, builder.trunc(count, ir.IntType(32)))
    mask = builder.icmp_signed("<", ir.Constant(_INTEGERS, list(range(LANES))), limit)
    whole = builder.icmp_signed(">=", count, count.type(LANES))
    return builder.bitcast(place, VECTOR.as_pointer()), whole, mask


def _is_matrix(kind: Any) -> bool:
    return bool(kind.dtype == types.float32 and kind.ndim == 2 and kind.layout == "C")


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """The values of a row from `column` on. Lanes from `count` on are not read, and hold zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place, whole, mask = _access(context, builder, signature, arguments)
        result = cgutils.alloca_once(builder, VECTOR)
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                builder.store(builder.load(place, align=4), result)
            with masked:
                name, alignment = f"llvm.masked.load.v{LANES}f32.p0", ir.IntType(32)(4)
                builder.store(_call(builder, name, VECTOR, place, alignment, mask, _all(0)), result)
        return builder.load(result)

    return (lanes(matrix, *[types.intp] * 3), generate) if _is_matrix(matrix) else None


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, count: Any, value: Any) -> Any:
    """Write the first `count` lanes, or all, to a row from `column` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place, whole, mask = _access(context, builder, signature, arguments)
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                builder.store(arguments[4], place, align=4)
            with masked:
                name, alignment = f"llvm.masked.store.v{LANES}f32.p0", ir.IntType(32)(4)
                _call(builder, name, ir.VoidType(), arguments[4], place, alignment, mask)

    return (types.void(matrix, *[types.intp] * 3, lanes), generate) if _is_matrix(matrix) else None


def _lanewise(emit: Kernel) -> Kernel:
    """Numba's form of a function that emits LLVM code. A number stands for itself in each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if kind == lanes
            else spread(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _define_operator(function: Any, emit: Kernel) -> None:
    extending.type_callable(function)(lambda _: lambda a, b: lanes if lanes in (a, b) else None)
    for operands in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        extending.lower_builtin(function, *operands)(_lanewise(emit))


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)


def _select(builder: Any, a: Any, comparison: str, b: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), yes, no)


def _exponential(builder: Any, x: Any) -> tuple[Any, Any]:
    """2^n and exp(r) - 1, where x = n ln 2 + r and r is small enough for a short Taylor series."""
    x = _select(
        builder, x, ">", _all(80), _all(80), _select(builder, x, "<", _all(-80), _all(-80), x)
    )
    # From 1.5 * 2^23 on, floats are one apart: adding that rounds, and leaves n in the low bits.
    shifted = multiply_add(builder, x, _all(1 / math.log(2)), _all(1.5 * 2**23 + 127))
    n = multiply_add(builder, shifted, _all(1), _all(-(1.5 * 2**23 + 127)))
    power = builder.shl(builder.bitcast(shifted, _INTEGERS), _all(23, _INTEGERS))
    coarse = 355 / 512  # Of ln 2, with so few bits that its product with n is exact.
    r = multiply_add(
        builder, n, _all(coarse - math.log(2)), multiply_add(builder, n, _all(-coarse), x)
    )
    series = _all(1 / math.factorial(7))
    for order in range(6, 0, -1):
        series = multiply_add(builder, series, r, _all(1 / math.factorial(order)))
    return builder.bitcast(power, VECTOR), builder.fmul(series, r)


def _sigmoid(builder: Any, x: Any) -> Any:
    power, rest = _exponential(builder, builder.fneg(x))
    return builder.fdiv(_all(1), multiply_add(builder, power, rest, builder.fadd(power, _all(1))))


def _tanh(builder: Any, x: Any) -> Any:
    power, rest = _exponential(builder, builder.fadd(x, x))
    grown = multiply_add(builder, power, rest, builder.fsub(power, _all(1)))  # exp(2x) - 1
    return builder.fdiv(grown, builder.fadd(grown, _all(2)))


@intrinsic
def sigmoid(typing: Any, x: Any) -> Any:
    return lanes(x), _lanewise(_sigmoid)


@intrinsic
def tanh(typing: Any, x: Any) -> Any:
    return lanes(x), _lanewise(_tanh)


@intrinsic
def full(typing: Any, x: Any) -> Any:
    """A number in every lane."""
    return lanes(x), _lanewise(lambda builder, x: x)


@intrinsic
def if_greater(typing: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where a > b, and `no` in the others."""
    return lanes(a, b, yes, no), _lanewise(
        lambda builder, a, *rest: _select(builder, a, ">", *rest)
    )


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """The larger in each lane, or NaN if either is."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return _select(builder, a, "uno", a, a, _select(builder, a, ">", b, a, b))

    return lanes(a, b), _lanewise(emit)
