"""Tensor arrays, and the rank tables that turn sequences into arrays of steps."""

from refluid.build.control import immediate
from refluid.build.control.blocks import new_variable
from refluid.build.support import layer_name, stopped
from refluid.errors import ArgumentError
from refluid.ir import DTypeLike, Spec, Variable, VarType, as_dtype, emit, emit_all
from refluid.ops.control import arrays, ranks
from refluid.ops.tensor.creation import fill_constant

__all__ = [
    "array_length",
    "array_read",
    "array_to_lod_tensor",
    "array_write",
    "create_array",
    "lod_rank_table",
    "lod_tensor_to_array",
    "max_sequence_len",
    "reorder_lod_tensor_by_rank",
    "shrink_memory",
    "tensor_array_to_tensor",
]


def new_array(name: str, dtype: DTypeLike) -> Variable:
    return new_variable(Spec(dtype=as_dtype(dtype), kind=VarType.LOD_TENSOR_ARRAY), name)


def _array(array: Variable, layer: str) -> Variable:
    if getattr(array, "type", None) != VarType.LOD_TENSOR_ARRAY:
        raise ArgumentError(
            f"{layer} needs a tensor array, but it is given {array!r:.80}",
            fix="make one with fluid.layers.create_array",
        )
    return array


def _index(i: Variable | int) -> Variable:
    return emit(fill_constant, shape=[1], dtype=VarType.INT64, value=i) if isinstance(i, int) else i


@immediate.or_at_once(immediate.create_array)
def create_array(dtype: DTypeLike, initialized_list: list[Variable] | None = None) -> Variable:
    """A list of tensors that the program can change as it runs."""
    array = new_array(f"{layer_name('array')}.out", dtype)
    for index, item in enumerate(initialized_list or ()):
        array_write(item, index, array)
    return array


@immediate.or_at_once(immediate.array_write)
def array_write(x: Variable, i: Variable | int, array: Variable | None = None) -> Variable:
    """Put `x` at index `i` of `array`, or of a new array, and give the array."""
    name = layer_name("array_write")
    array = (
        new_array(f"{name}.out", VarType.FP32) if array is None else _array(array, "array_write")
    )
    return emit(arrays.write_to_array, x, _index(i), into=array)


@immediate.or_at_once(immediate.array_read)
def array_read(array: Variable, i: Variable | int) -> Variable:
    """The item at index `i`."""
    name = layer_name("array_read")
    return emit(arrays.read_from_array, _array(array, "array_read"), _index(i), name=name)


@immediate.or_at_once(immediate.array_length)
def array_length(array: Variable) -> Variable:
    """How many items the array has, as int64 of shape [1]."""
    name = layer_name("array_length")
    return stopped(emit(arrays.lod_array_length, _array(array, "array_length"), name=name))


@immediate.or_at_once(immediate.tensor_array_to_tensor)
def tensor_array_to_tensor(
    input: Variable, axis: int = 1, name: str | None = None, use_stack: bool = False
) -> tuple[Variable, Variable]:
    """The items joined along `axis`, or stacked on a new one; and each item's size along it."""
    out, sizes = emit_all(
        arrays.tensor_array_to_tensor, input, axis=axis, use_stack=use_stack, name=name
    )
    return out, sizes


def lod_rank_table(x: Variable, level: int = 0) -> Variable:
    """The sequences at one level of the LoD of `x`, ranked from the longest to the shortest."""
    return emit(ranks.lod_rank_table, x, level=level)


def max_sequence_len(rank_table: Variable) -> Variable:
    """The length of the longest sequence."""
    return emit(ranks.max_sequence_len, rank_table, name=layer_name("max_seqence_len"))


def lod_tensor_to_array(x: Variable, table: Variable) -> Variable:
    """An array whose item t holds step t of each sequence that is long enough, in rank order."""
    return emit(ranks.lod_tensor_to_array, x, table)


def array_to_lod_tensor(x: Variable, table: Variable) -> Variable:
    """The sequences whose steps are in the array `x`, in their first order."""
    return emit(ranks.array_to_lod_tensor, x, table)


def shrink_memory(x: Variable, i: Variable, table: Variable) -> Variable:
    """The first rows of `x`: one for each sequence that is still running at step `i`."""
    return emit(ranks.shrink_rnn_memory, x, table, i, name=layer_name("shrink_memory"))


def reorder_lod_tensor_by_rank(x: Variable, rank_table: Variable) -> Variable:
    """The sequences of `x`, or its rows if it has no LoD, in the order of the table."""
    return emit(ranks.reorder_lod_tensor_by_rank, x, rank_table)
