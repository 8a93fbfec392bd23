"""Declaring what will be fed."""

from collections.abc import Sequence

from refluid.errors import ShapeError
from refluid.ir import (
    Dim,
    DTypeLike,
    Spec,
    Variable,
    VarType,
    as_dims,
    as_dtype,
    default_main_program,
)

__all__ = ["data"]


def _alike(one: Spec, other: Spec) -> bool:
    return (one.shape, one.dtype) == (other.shape, other.dtype)


def data(
    name: str,
    shape: Sequence[Dim],
    append_batch_size: bool = True,
    dtype: DTypeLike = "float32",
    lod_level: int = 0,
    type: VarType = VarType.LOD_TENSOR,
    stop_gradient: bool = True,
) -> Variable:
    """An input. A batch axis is put in front, unless `shape` already has an unknown size.

    Args:
        name: the key of its value in `feed`.
        shape: its sizes, where None or -1 is any size.
        append_batch_size: False takes `shape` as it is.
        dtype: the element type.
        lod_level: how many levels of sequences it has.
        type: the kind of variable.
        stop_gradient: False lets it have a gradient.
    """
    dims, block = as_dims(shape), default_main_program().global_block()
    dims = (None, *dims) if append_batch_size and None not in dims else dims
    spec, earlier = Spec(dims, as_dtype(dtype), lod_level or 0, type), block.vars.get(name)
    if earlier is not None and earlier.is_data and not _alike(earlier.spec, spec):
        raise ShapeError(
            f"`{name}` is declared as {spec}, but this Program has it already as {earlier.spec}",
            details=earlier.source.describe("first declared") if earlier.source else (),
            fix="build each network in `with fluid.program_guard(fluid.Program(), "
            "fluid.Program()):`, or give this input another name",
        )
    return block.create_var(name=name, spec=spec, stop_gradient=stop_gradient, is_data=True)


def checked_data(
    name: str, shape: Sequence[Dim], dtype: DTypeLike = "float32", lod_level: int = 0
) -> Variable:
    """An input of exactly this shape, where None is any size. Each feed is checked against it.

    Args:
        name: the key of its value in `feed`.
        shape: its sizes.
        dtype: the element type.
        lod_level: how many levels of sequences it has.
    """
    variable = data(name, shape, False, dtype, lod_level)
    variable.need_check_feed = True
    return variable
