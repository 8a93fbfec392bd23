"""The functions as methods of a tensor, and their forms that change it in place."""

import functools
from collections.abc import Callable
from typing import Any

from refluid.api.v2.tensor import (
    assignment,
    creation,
    dtypes,
    elementwise,
    indexing,
    linalg,
    products,
    random,
    reductions,
    search,
    shaping,
)
from refluid.api.v2.tensor.support import called, sizes
from refluid.build.math.activation import sigmoid
from refluid.build.math.operators import in_program_of
from refluid.ir import METHODS, Variable, emit
from refluid.ops.tensor.creation import assign
from refluid.ops.tensor.random import exponential

__all__ = ["reshape_", "scatter_", "squeeze_", "tanh_", "tolist", "unsqueeze_"]

# These take no tensor first, or a tensor has an attribute of that name.
_NOT_METHODS = (
    "arange assign broadcast_shape create_parameter einsum empty eye full inv "
    "linspace meshgrid ones shape zeros"
)
_IN_PLACE = (
    "add ceil clip erfinv exp flatten floor lerp multiply put_along_axis reciprocal remainder "
    "reshape round rsqrt scale scatter sqrt squeeze subtract tanh unsqueeze"
)

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(topic, name)
    for topic in (creation, elementwise, indexing, linalg, products, reductions, search, shaping)
    for name in topic.__all__
    if name not in _NOT_METHODS.split()
}


def _in_place(name: str, function: Callable[..., Variable]) -> Callable[..., Variable]:
    @functools.wraps(function)
    def changing(x: Variable, *args: Any, **kwargs: Any) -> Variable:
        return emit(assign, function(x, *args, **kwargs), into=x)

    return called(f"{name}_", f"`{name}`, with the result put into x itself.", changing)


def _uniform(
    x: Variable, min: float = -1.0, max: float = 1.0, seed: int = 0, name: str | None = None
) -> Variable:
    return random.uniform(sizes(x), x.dtype, min, max, seed, name)


def _exponential(x: Variable, lam: float = 1.0, name: str | None = None) -> Variable:
    return emit(exponential, x, lambda_=lam, name=name)


def _fill(x: Variable, value: float) -> Variable:
    return creation.full_like(x, value)


def _fill_diagonal(
    x: Variable, value: float, offset: int = 0, wrap: bool = False, name: str | None = None
) -> Variable:
    """With `wrap`, the diagonal of a tall matrix starts again after every square and one row."""
    rows, *others = creation.meshgrid([creation.arange(size) for size in sizes(x)])
    rows = rows % (sizes(x)[1] + 1) if wrap else rows
    on_it = functools.reduce(elementwise.logical_and, [rows + offset == each for each in others])
    return search.where(on_it, _fill(x, value), x)


_CHANGES: dict[str, Any] = {name: _FUNCTIONS[name] for name in _IN_PLACE.split()} | {
    "exponential": _exponential,
    "fill": _fill,
    "fill_diagonal": _fill_diagonal,
    "uniform": _uniform,
    "zero": creation.zeros_like,
}
IN_PLACE = {f"{name}_": _in_place(name, function) for name, function in _CHANGES.items()}

reshape_, scatter_, tanh_ = IN_PLACE["reshape_"], IN_PLACE["scatter_"], IN_PLACE["tanh_"]
squeeze_, unsqueeze_ = IN_PLACE["squeeze_"], IN_PLACE["unsqueeze_"]


def tolist(x: Any) -> Any:
    """Imperative mode: the values as nested lists."""
    return x.tolist()


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def method(x: Variable, /, *args: Any, **kwargs: Any) -> Any:
        with in_program_of(x):
            return function(x, *args, **kwargs)

    return method


_OTHERS: dict[str, Callable[..., Any]] = {
    "T": lambda x: shaping.transpose(x, range(x.ndim)[::-1]),
    "__abs__": elementwise.abs,
    "__and__": elementwise.bitwise_and,
    "__or__": elementwise.bitwise_or,
    "__xor__": elementwise.bitwise_xor,
    "__invert__": elementwise.bitwise_not,
    "__setitem__": assignment.assign_to,
    "dim": lambda x: x.ndim,
    "ndimension": lambda x: x.ndim,
    "is_complex": dtypes.is_complex,
    "is_floating_point": dtypes.is_floating_point,
    "is_integer": dtypes.is_integer,
    "multinomial": random.multinomial,
    "sigmoid": sigmoid,
}

METHODS.update({name: _method(f) for name, f in (_FUNCTIONS | IN_PLACE | _OTHERS).items()})
