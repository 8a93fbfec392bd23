"""Finding, reading and writing elements by their places."""

from collections.abc import Sequence
from typing import Any

from refluid.build.math.activation import number_or_tensor
from refluid.build.support import Sizes, stopped
from refluid.build.tensor.creation import zeros
from refluid.errors import ArgumentError
from refluid.ir import DTypeLike, Variable, as_dtype, emit, emit_all
from refluid.ops.tensor import distinct, hashing, ordering
from refluid.ops.tensor import indexing as ops

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "gather",
    "gather_nd",
    "get_tensor_from_selected_rows",
    "hash",
    "index_sample",
    "index_select",
    "merge_selected_rows",
    "multiplex",
    "nonzero",
    "one_hot",
    "scatter",
    "scatter_nd",
    "scatter_nd_add",
    "shard_index",
    "topk",
    "unique",
    "unique_with_counts",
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
    """The k largest values along the last axis, and their indices. No gradient passes.

    Args:
        k: a number, or a tensor of one.

    Returns:
        The values, largest first, and their int64 indices, each [..., k].
    """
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


def nonzero(input: Variable, as_tuple: bool = False) -> Variable | tuple[Variable, ...]:
    """The places of the elements that are not 0: as [count, rank], or a column for each axis."""
    places = where(input)
    return tuple(places[:, axis : axis + 1] for axis in range(input.ndim)) if as_tuple else places


def index_sample(x: Variable, index: Variable) -> Variable:
    """out[i, j] = x[i, index[i, j]]."""
    return emit(ops.index_sample, x, index)


def multiplex(inputs: Sequence[Variable], index: Variable, name: str | None = None) -> Variable:
    """Row i of the input that index[i] names."""
    return emit(ops.multiplex, index, inputs, name=name)


def scatter(
    input: Variable,
    index: Variable,
    updates: Variable,
    name: str | None = None,
    overwrite: bool = True,
) -> Variable:
    """The input with rows replaced: by their last update, or by the sum if not `overwrite`."""
    return emit(ops.scatter, input, index, updates, overwrite=overwrite, name=name)


def scatter_nd_add(
    ref: Variable, index: Variable, updates: Variable, name: str | None = None
) -> Variable:
    """`ref` with updates added at the places that the rows of `index` name."""
    return emit(ops.scatter_nd_add, ref, index, updates, name=name)


def scatter_nd(
    index: Variable, updates: Variable, shape: Sizes, name: str | None = None
) -> Variable:
    """Zeros of this shape, with updates added at the places that the rows of `index` name."""
    return scatter_nd_add(zeros(shape, updates.dtype), index, updates, name)


def unique(x: Variable, dtype: DTypeLike = "int32") -> tuple[Variable, ...]:
    """The distinct values in order of appearance, and the place of each element among them.

    Args:
        dtype: the element type.
    """
    return tuple(emit_all(distinct.unique, x, dtype=as_dtype(dtype))[:2])


def unique_with_counts(x: Variable, dtype: DTypeLike = "int32") -> tuple[Variable, ...]:
    """What `unique` gives, and how often each value occurs.

    Args:
        dtype: the element type.
    """
    return tuple(emit_all(distinct.unique_with_counts, x, dtype=as_dtype(dtype)))


def shard_index(
    input: Variable, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1
) -> Variable:
    """Ids counted from the start of one of `nshards` equal ranges; `ignore_value` outside it."""
    if not 0 <= shard_id < nshards:
        raise ArgumentError(f"`shard_id` must be from 0 to {nshards - 1}, but it is {shard_id}")
    shards: dict[str, Any] = {"index_num": index_num, "nshards": nshards, "shard_id": shard_id}
    return emit(ops.shard_index, input, ignore_value=ignore_value, **shards)


def hash(input: Variable, hash_size: int, num_hash: int = 1, name: str | None = None) -> Variable:
    """`num_hash` hashes below `hash_size` of each row of ids, as [rows, num_hash, 1]."""
    return stopped(emit(hashing.hash, input, num_hash=num_hash, mod_by=hash_size, name=name))


def merge_selected_rows(x: Variable, name: str | None = None) -> Variable:
    """A sparse gradient with its repeated rows added up."""
    return emit(ops.merge_selected_rows, x, name=name)


def get_tensor_from_selected_rows(x: Variable, name: str | None = None) -> Variable:
    """The rows that a sparse gradient holds, without their places."""
    return emit(ops.get_tensor_from_selected_rows, x, name=name)
