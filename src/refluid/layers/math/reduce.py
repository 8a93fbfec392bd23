"""Layers that reduce."""

from collections.abc import Callable, Sequence

from refluid.ir import AnyOp, Variable, emit
from refluid.layers.math.activation import described
from refluid.layers.support import layer_name
from refluid.ops.math import reduce as ops

__all__ = [
    "mean",
    "reduce_all",
    "reduce_any",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
    "sum",
    "sums",
]


def _reduction(op: AnyOp, what: str) -> Callable[..., Variable]:
    def layer(
        input: Variable,
        dim: int | Sequence[int] | None = None,
        keep_dim: bool = False,
        name: str | None = None,
    ) -> Variable:
        everything = dim is None or (isinstance(dim, Sequence) and not dim)
        axes = None if everything else dim
        return emit(op, input, dim=axes, keep_dim=keep_dim, reduce_all=everything, name=name)

    return described(layer, op, f"{what} along the axes `dim`, or along all of them.")


reduce_sum = _reduction(ops.reduce_sum, "The sum")
reduce_mean = _reduction(ops.reduce_mean, "The mean")
reduce_prod = _reduction(ops.reduce_prod, "The product")
reduce_max = _reduction(ops.reduce_max, "The largest value")
reduce_min = _reduction(ops.reduce_min, "The smallest value")
reduce_all = _reduction(ops.reduce_all, "Whether all are true")
reduce_any = _reduction(ops.reduce_any, "Whether any is true")


def mean(x: Variable, name: str | None = None) -> Variable:
    """The mean of all elements, with shape [1]."""
    return emit(ops.mean, x, name=name)


def sum(x: Variable | Sequence[Variable]) -> Variable:
    """Tensors of one shape, added element by element."""
    return sums(x)


def sums(input: Variable | Sequence[Variable], out: Variable | None = None) -> Variable:
    """Tensors of one shape, added element by element, into `out` if that is given."""
    return emit(ops.sum, input, into=out, name=layer_name("sum"))
