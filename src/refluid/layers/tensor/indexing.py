"""Finding, reading and writing elements by their places."""

from refluid.ir import Variable, emit, emit_all
from refluid.layers.math.activation import number_or_tensor
from refluid.layers.support import stopped
from refluid.ops.tensor import indexing as ops
from refluid.ops.tensor import ordering

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "gather",
    "gather_nd",
    "index_select",
    "one_hot",
    "topk",
    "where",
]


def gather(input: Variable, index: Variable, overwrite: bool = True) -> Variable:
    """The rows that `index` names. Gradients of a repeated row always add up."""
    return emit(ops.gather, input, index)


def gather_nd(input: Variable, index: Variable, name: str | None = None) -> Variable:
    """For each row of `index`, the element or the slice that it names."""
    return emit(ops.gather_nd, input, index, name=name)


def index_select(input: Variable, index: Variable, dim: int = 0) -> Variable:
    """The slices along axis `dim` that `index` names."""
    return emit(ops.index_select, input, index, dim=dim)


def where(condition: Variable) -> Variable:
    """The places of the true elements, as [count, rank]."""
    return emit(ops.where_index, condition)


def one_hot(input: Variable, depth: int | Variable, allow_out_of_range: bool = False) -> Variable:
    """Ids of shape [..., 1] as rows of [..., depth] with a single 1."""
    size = number_or_tensor(depth, "depth", "depth_tensor")
    return stopped(emit(ops.one_hot, input, allow_out_of_range=allow_out_of_range, **size))


def one_hot_v2(
    input: Variable, depth: int | Variable, allow_out_of_range: bool = False
) -> Variable:
    """Ids of any shape as rows of `depth` with a single 1, along a new last axis."""
    size = number_or_tensor(depth, "depth", "depth_tensor")
    return stopped(emit(ops.one_hot_v2, input, allow_out_of_range=allow_out_of_range, **size))


def topk(input: Variable, k: int | Variable, name: str | None = None) -> tuple[Variable, Variable]:
    """The k largest values along the last axis, and their indices. No gradient passes."""
    values, indices = emit_all(ordering.top_k, input, name=name, **number_or_tensor(k, "k", "k_"))
    return stopped(values), stopped(indices)


def argmax(x: Variable, axis: int = 0) -> Variable:
    """The index of the largest value along an axis."""
    return stopped(emit(ordering.arg_max, x, axis=axis))


def argmin(x: Variable, axis: int = 0) -> Variable:
    """The index of the smallest value along an axis."""
    return stopped(emit(ordering.arg_min, x, axis=axis))


def argsort(
    input: Variable, axis: int = -1, descending: bool = False, name: str | None = None
) -> tuple[Variable, Variable]:
    """The values in order along an axis, and where each came from. No gradient passes."""
    values, indices = emit_all(ordering.argsort, input, axis=axis, descending=descending, name=name)
    return stopped(values), stopped(indices)
