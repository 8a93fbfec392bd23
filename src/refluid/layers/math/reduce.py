"""Layers that reduce."""

from refluid.ir import Variable, emit
from refluid.ops.math import reduce as ops

__all__ = ["mean"]


def mean(x: Variable, name: str | None = None) -> Variable:
    """The mean of all elements, with shape [1]."""
    return emit(ops.mean, x, name=name)
