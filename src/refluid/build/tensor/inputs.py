"""Declaring what will be fed."""

from collections.abc import Sequence

from refluid.ir import Dim, DTypeLike, Variable, VarType, as_dims, default_main_program

__all__ = ["data"]


def data(
    name: str,
    shape: Sequence[Dim],
    append_batch_size: bool = True,
    dtype: DTypeLike = "float32",
    lod_level: int = 0,
    type: VarType = VarType.LOD_TENSOR,
    stop_gradient: bool = True,
) -> Variable:
    """An input. A batch axis is put in front, unless `shape` already has an unknown size."""
    dims = as_dims(shape)
    return (
        default_main_program()
        .global_block()
        .create_var(
            name=name,
            shape=(None, *dims) if append_batch_size and None not in dims else dims,
            dtype=dtype,
            type=type,
            lod_level=lod_level,
            stop_gradient=stop_gradient,
            is_data=True,
        )
    )


def checked_data(
    name: str, shape: Sequence[Dim], dtype: DTypeLike = "float32", lod_level: int = 0
) -> Variable:
    """An input of exactly this shape, where None is any size. Each feed is checked against it."""
    variable = data(name, shape, False, dtype, lod_level)
    variable.need_check_feed = True
    return variable
