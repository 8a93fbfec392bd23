"""Layers that work element by element."""

from typing import Protocol

from refluid.ir import AnyOp, Variable, emit
from refluid.layers.support import Activation, activate, layer_name
from refluid.ops.math import elementwise as ops

__all__ = ["elementwise_add", "elementwise_div", "elementwise_mul", "elementwise_sub"]


class _Binary(Protocol):
    def __call__(
        self,
        x: Variable,
        y: Variable,
        axis: int = -1,
        act: Activation = None,
        name: str | None = None,
    ) -> Variable: ...


def _binary(op: AnyOp, formula: str) -> _Binary:
    def layer(
        x: Variable, y: Variable, axis: int = -1, act: Activation = None, name: str | None = None
    ) -> Variable:
        name = layer_name(op.type, name)
        return activate(emit(op, x, y, axis=axis, name=name), act, name)

    layer.__name__ = layer.__qualname__ = op.type
    layer.__doc__ = f"{formula}, where the shorter shape starts at `axis` of the longer."
    return layer


elementwise_add = _binary(ops.elementwise_add, "x + y")
elementwise_sub = _binary(ops.elementwise_sub, "x - y")
elementwise_mul = _binary(ops.elementwise_mul, "x * y")
elementwise_div = _binary(ops.elementwise_div, "x / y")
