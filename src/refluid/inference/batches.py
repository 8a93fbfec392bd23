"""What engines take and give: arrays by name, with LoD level k of `x` as the offsets `x.lod<k>`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from refluid.errors import ArgumentError
from refluid.export import lod_name
from refluid.ir import Spec, Variable
from refluid.ops.support import spec_of
from refluid.runtime.feeds import conformed
from refluid.values import LoDTensor, to_torch

Array: TypeAlias = NDArray[Any]
Batch: TypeAlias = dict[str, Array]
Engine: TypeAlias = Callable[[Batch], Batch]


def lod_of(batch: Mapping[str, Array], name: str) -> list[list[int]]:
    levels: list[list[int]] = []
    while (offsets := batch.get(lod_name(name, len(levels)))) is not None:
        levels.append(offsets.tolist())
    return levels


def set_lod(batch: Batch, name: str, lod: Sequence[Sequence[int]]) -> None:
    for level, given in enumerate(lod):
        offsets = np.array(given, np.int64)
        if offsets.ndim != 1:
            raise ArgumentError(
                f"the LoD of `{name}` must be a list of levels, each a list of offsets, not {lod!s:.80}",
                fix="write one level as [[0, 2, 5]], not as [0, 2, 5]",
            )
        batch[lod_name(name, level)] = offsets
    level = len(lod)
    while batch.pop(lod_name(name, level), None) is not None:
        level += 1


def with_lods(batch: Mapping[str, Array], names: Iterable[str]) -> Batch:
    """Just the named arrays, and their offsets."""
    chosen = {}
    for name in names:
        chosen[name], level = batch[name], 0
        while (key := lod_name(name, level)) in batch:
            chosen[key], level = batch[key], level + 1
    return chosen


def as_lod_tensor(batch: Mapping[str, Array], name: str) -> LoDTensor:
    """It shares the array's memory."""
    tensor = LoDTensor.holding(to_torch(batch[name]))
    tensor.set_lod(lod_of(batch, name))
    return tensor


def as_batch(tensors: Iterable[tuple[str, LoDTensor]]) -> Batch:
    """The arrays share the tensors' memory. A tensor with no value becomes an empty array."""
    batch: Batch = {}
    for name, tensor in tensors:
        batch[name] = (torch.empty(0) if tensor.data is None else tensor.data).numpy(force=True)
        set_lod(batch, name, tensor.lod())
    return batch


def spec_in(batch: Mapping[str, Array], name: str) -> Spec:
    return spec_of(as_lod_tensor(batch, name).value) or Spec()


def conformed_batch(batch: Batch, declared: Iterable[Variable]) -> Batch:
    """Each input in its declared dtype, and with or without a last axis of 1, as declared."""
    return batch | {v.name: conformed(v, to_torch(batch[v.name])).numpy() for v in declared}


def cast_batch(batch: Batch, declared: Iterable[Variable]) -> Batch:
    """Floats as the declared floats, and integers as the declared integers."""
    narrowed = [
        variable
        for variable in declared
        if batch[variable.name].ndim == variable.ndim
        and batch[variable.name].dtype.kind == np.dtype(variable.dtype.label).kind
    ]
    return conformed_batch(batch, narrowed)
