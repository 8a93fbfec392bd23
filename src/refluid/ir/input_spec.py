"""InputSpec: what a function's argument will be like, said before there is a value."""

from collections.abc import Sequence
from typing import Any, Self

from refluid.errors import ArgumentError, ShapeError
from refluid.ir.dtypes import DTypeLike, as_dtype
from refluid.ir.spec import Dim, as_dims


class InputSpec:
    """A shape, where None or -1 is any size, with a dtype and perhaps a name."""

    def __init__(
        self,
        shape: Sequence[Dim],
        dtype: DTypeLike = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        if not isinstance(shape, list | tuple):
            raise ArgumentError(f"InputSpec's shape is a list such as [None, 784], not {shape!r}")
        self.shape = tuple(-1 if size is None else size for size in as_dims(shape))
        self.dtype = as_dtype(dtype)
        self.name = name
        self.stop_gradient = stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> Self:
        """The shape, dtype and name of a tensor."""
        return cls(tensor.shape, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: Any, name: str | None = None) -> Self:
        """The shape and dtype of an array."""
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> Self:
        """Put a batch axis in front, in place."""
        sizes = batch_size if isinstance(batch_size, Sequence) else [batch_size]
        if len(sizes) != 1:
            raise ArgumentError(f"batch_size is one number, not {batch_size}")
        self.shape = (*sizes, *self.shape)
        return self

    def unbatch(self) -> Self:
        """Drop the first axis, in place."""
        if not self.shape:
            raise ShapeError("this InputSpec has no axis to drop")
        self.shape = self.shape[1:]
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"InputSpec(shape={self.shape}, dtype={self.dtype.label}, name={self.name})"
