"""`variable[...]`."""

import operator
from typing import Any

import numpy as np

from refluid.errors import ArgumentError, RangeError
from refluid.ir import METHODS, Variable, VarType, emit
from refluid.layers.math.operators import emit_as, in_program_of
from refluid.layers.tensor.creation import assign
from refluid.layers.tensor.shaping import FAR, bounds_of
from refluid.ops.tensor import indexing, reshape, slicing

__all__: list[str] = []


def spelled_out(x: Variable, item: Any) -> list[Any]:
    """The items of a subscript, with `...` replaced by whole slices."""
    items = list(item) if isinstance(item, tuple) else [item]
    used = sum(part is not None and part is not ... for part in items)
    if x.is_tensor and x.ndim and used > x.ndim:
        raise RangeError(f"`{x.name}` has {x.ndim} dimensions, but it is given {used} indices")
    dots = [at for at, part in enumerate(items) if part is ...]
    if len(dots) > 1:
        raise ArgumentError("a subscript may hold `...` only once")
    for at in dots:
        items[at : at + 1] = [slice(None)] * (x.ndim - used)
    return items


def _bounds(x: Variable, axis: int, part: Any) -> tuple[Any, Any, Any]:
    """The start, end and stride that a slice or a single index stands for."""
    if isinstance(part, slice):
        step = 1 if part.step is None else part.step
        first, last = (FAR, -FAR) if not isinstance(step, Variable) and step < 0 else (0, FAR)
        start = first if part.start is None else part.start
        return start, last if part.stop is None else part.stop, step
    if isinstance(part, Variable):
        return part, part + 1, 1
    index = operator.index(part)
    size = x.spec.shape[axis] if x.is_tensor and x.ndim else None
    if size is not None and not -size <= index < size:
        raise RangeError(f"index {index} is outside axis {axis} of `{x.name}`, which is {x.spec}")
    return index, index + 1 or FAR, 1


def _is_list(part: Any) -> bool:
    if isinstance(part, Variable):
        return part.shape != (1,) or part.dtype == VarType.BOOL
    return isinstance(part, list | np.ndarray) and np.ndim(part) > 0


def _pick(x: Variable, axis: int, places: Any) -> Variable:
    """The items of an axis that a list of indices, or a mask, names."""
    if not isinstance(places, Variable):
        array = np.asarray(places)
        places = assign(array if array.dtype == bool else array.astype("int64"))
    if places.dtype == VarType.BOOL:
        places = emit(indexing.where_index, places)
        if axis == 0:
            return emit(indexing.gather_nd, x, places)
    elif axis == 0:
        return emit(indexing.gather_nd, x, emit(reshape.unsqueeze2, places, axes=[-1]))
    return emit(indexing.index_select, x, places, dim=axis)


def subscript(x: Variable, item: Any) -> Variable:
    """Integers, slices, `...`, None, and one list or mask, as in NumPy."""
    items = spelled_out(x, item)
    if sum(map(_is_list, items)) > 1:
        raise ArgumentError(
            "a subscript may hold only one list or tensor of indices",
            fix="stack the indices and use fluid.layers.gather_nd",
        )
    with in_program_of(x):
        cuts, dropped, added, picks = {}, [], [], []
        axis = 0
        for part in items:
            if part is None:
                added.append(axis - len(dropped) + len(added))
                continue
            if _is_list(part):
                picks.append((axis - len(dropped), part))
            elif not isinstance(part, slice):
                cuts[axis] = _bounds(x, axis, part)
                dropped.append(axis)
            elif any(bound is not None for bound in (part.start, part.stop, part.step)):
                cuts[axis] = _bounds(x, axis, part)
            axis += 1
        if len(dropped) == x.ndim and x.is_tensor:
            added = added[:-1]  # A single element has the shape [1] already.
        if cuts:
            starts, ends, strides = zip(*cuts.values(), strict=True)
            plain = all(isinstance(stride, int) and stride == 1 for stride in strides)
            op = slicing.slice if plain else slicing.strided_slice
            bounds = bounds_of(starts=starts, ends=ends, **{} if plain else {"strides": strides})
            key = f"{x.name}_{op.type}"
            x = emit_as(key, op, x, axes=list(cuts), decrease_axis=dropped, **bounds)
        for axis, places in picks:
            x = _pick(x, axis, places)
        return emit(reshape.unsqueeze2, x, axes=added) if added else x


METHODS["__getitem__"] = subscript
