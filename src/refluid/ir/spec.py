"""What is known of a value before it is computed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from refluid.ir.dtypes import DTypeLike, VarType, as_dtype

Dim: TypeAlias = int | None  # None if unknown; Fluid's -1 exists only at the API and on disk.


def as_dims(shape: Iterable[Dim]) -> tuple[Dim, ...]:
    """A shape with None for each unknown size, which Fluid writes as -1."""
    return tuple(None if size is None or size < 0 else int(size) for size in shape)


def product(dims: Iterable[Dim]) -> Dim:
    """The product of sizes; None if one is unknown."""
    sizes = list(dims)
    return None if None in sizes else math.prod(size or 0 for size in sizes)


def show_shape(shape: Iterable[Dim]) -> str:
    """A shape as messages print it, with -1 for an unknown size."""
    return str([-1 if size is None else size for size in shape])


@dataclass(frozen=True, slots=True)
class Spec:
    """A scalar has shape (1,), so the empty shape says that not even the rank is known."""

    shape: tuple[Dim, ...] = ()
    dtype: VarType = VarType.FP32
    lod_level: int = 0
    kind: VarType = VarType.LOD_TENSOR

    @staticmethod
    def of(shape: Iterable[Dim], dtype: DTypeLike = VarType.FP32, lod_level: int = 0) -> "Spec":
        """From Fluid's spellings, where -1 is an unknown size."""
        return Spec(as_dims(shape), as_dtype(dtype), lod_level)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        """The number of elements; None if a size is unknown."""
        return product(self.shape)

    def with_shape(self, shape: Iterable[Dim]) -> "Spec":
        return Spec(as_dims(shape), self.dtype, self.lod_level, self.kind)

    def with_dim(self, axis: int, size: Dim) -> "Spec":
        shape = list(self.shape)
        shape[axis] = size
        return self.with_shape(shape)

    def with_dtype(self, dtype: DTypeLike) -> "Spec":
        return Spec(self.shape, as_dtype(dtype), self.lod_level, self.kind)

    def with_lod_level(self, lod_level: int) -> "Spec":
        return Spec(self.shape, self.dtype, lod_level, self.kind)

    def with_kind(self, kind: VarType) -> "Spec":
        return Spec(self.shape, self.dtype, self.lod_level, kind)

    def __str__(self) -> str:
        tensor = f"{self.dtype.label} {show_shape(self.shape)}"
        if self.kind != VarType.LOD_TENSOR:
            tensor = f"{self.kind.label} of {tensor}" if self.shape else self.kind.label
        return f"{tensor}, LoD level {self.lod_level}" if self.lod_level else tensor
