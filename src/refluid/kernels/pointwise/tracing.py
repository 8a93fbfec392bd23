"""An operator's expression, read off its own kernel, so that it is still defined only once."""

import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from refluid.kernels.pointwise.formula import Node, Primitive, apply, select


class InexpressibleError(Exception):
    """The kernel does something that the primitives cannot."""


def _clamp(x: Node, min_val: float, max_val: float, inplace: bool = False) -> Node:
    return apply(Primitive.AT_MOST, apply(Primitive.AT_LEAST, x, min_val), max_val)


def _power(x: Node, exponent: object) -> Node:
    if exponent not in (2, 3):
        raise InexpressibleError
    return functools.reduce(operator.mul, [x] * (2 if exponent == 2 else 3))


def _sigmoid(x: Node) -> Node:
    return apply(Primitive.SIGMOID, x)


# PyTorch's functions, by name. Each has PyTorch's gradient, at its kinks too.
_FUNCTIONS: dict[str, Callable[..., Node]] = {
    "add": lambda a, b: apply(Primitive.ADD, a, b),
    "sub": lambda a, b: apply(Primitive.SUBTRACT, a, b),
    "mul": lambda a, b: apply(Primitive.MULTIPLY, a, b),
    "div": lambda a, b: apply(Primitive.DIVIDE, a, b),
    "square": lambda x: x * x,
    "pow": _power,
    "exp": lambda x: apply(Primitive.EXP, x),
    "tanh": lambda x: apply(Primitive.TANH, x),
    "sigmoid": _sigmoid,
    "silu": lambda x, inplace=False: x * _sigmoid(x),
    "relu": lambda x: apply(Primitive.AT_LEAST, x, 0),
    "leaky_relu": lambda x, negative_slope, inplace=False: select(0, x, x * negative_slope, x),
    "hardtanh": _clamp,
    "hardswish": lambda x, inplace=False: x * _clamp(x + 3, 0, 6) * (1 / 6),
}


class _Symbol(Tensor):
    """Stands for a float32 tensor, and records what is done with it."""

    node: Node
    dtype = torch.float32

    def is_floating_point(self) -> bool:
        return True

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> "_Symbol":
        function, kwargs = _FUNCTIONS.get(func.__name__), kwargs or {}
        operands = [x.node if isinstance(x, _Symbol) else x for x in args]
        # Gradients are off inside an autograd Function, whose own derivative would be lost.
        if function is None or not torch.is_grad_enabled() or kwargs.get("inplace"):
            raise InexpressibleError
        if any(isinstance(x, Tensor) for x in (*operands, *kwargs.values())):
            raise InexpressibleError
        try:
            inspect.signature(function).bind(*operands, **kwargs)
        except TypeError:
            raise InexpressibleError from None
        return _symbol(function(*operands, **kwargs))


def _symbol(node: Node) -> _Symbol:
    symbol = torch.empty(0).as_subclass(_Symbol)
    symbol.node = node
    return symbol


def trace(kernel: Callable[..., Tensor], *operands: Node) -> Node:
    """What `kernel` makes of the operands. Raises InexpressibleError if that cannot be said."""
    with torch.enable_grad():
        result = kernel(*map(_symbol, operands))
    if not isinstance(result, _Symbol):
        raise InexpressibleError
    return result.node
