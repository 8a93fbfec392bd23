"""Two layers as one operator. These are in `fluid.contrib.layers`."""

from collections.abc import Sequence

from refluid.build.parameters import AttrLike, weight
from refluid.build.support import layer_name
from refluid.ir import DTypeLike, Variable, emit, emit_all
from refluid.ops.fused import saved as ops


def fused_elemwise_activation(
    x: Variable,
    y: Variable,
    functor_list: str | Sequence[str],
    axis: int = -1,
    scale: float = 0.0,
    save_intermediate_out: bool = True,
) -> Variable:
    """x + relu(y) for ["elementwise_add", "relu"], and relu(x + y) for ["relu", "elementwise_add"].

    The others are "elementwise_mul", and "tanh", "sigmoid" and "scale", which multiplies by `scale`.
    """
    names = functor_list.split(",") if isinstance(functor_list, str) else functor_list
    return emit_all(
        ops.fused_elemwise_activation,
        x,
        y,
        functor_list=names,
        axis=axis,
        scale=scale,
        save_intermediate_out=save_intermediate_out,
    )[0]


def fused_embedding_seq_pool(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    padding_idx: int | None = None,
    combiner: str = "sum",
    param_attr: AttrLike = None,
    dtype: DTypeLike = "float32",
) -> Variable:
    """For each sequence of ids, the sum of their rows in a table of `size`, less `padding_idx`."""
    name = layer_name("fused_embedding_seq_pool")
    return emit(
        ops.fused_embedding_seq_pool,
        weight(name, param_attr, size, dtype),
        input,
        is_sparse=is_sparse,
        combiner=combiner,
        padding_idx=-1
        if padding_idx is None
        else padding_idx + (size[0] if padding_idx < 0 else 0),
        name=name,
    )
