"""To and from NumPy, which is all that users see."""

from typing import Any, SupportsIndex

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from refluid.errors import DTypeError


class OneElementArray(np.ndarray[Any, np.dtype[Any]]):
    """An array of size 1 that `float()` and `%f` take, as every array did before NumPy 2.4.

    A column is one too, so that its rows are.
    """

    def _plain(self) -> NDArray[Any]:
        return self.view(np.ndarray)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return int(self._plain().reshape(()).__index__())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec and self.size == 1 else str(self)

    def __repr__(self) -> str:
        return repr(self._plain())

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self._plain().__reduce_ex__(protocol)

    def __array_wrap__(
        self, array: Any, context: Any = None, return_scalar: bool = False, /
    ) -> Any:
        plain = array.view(np.ndarray)
        if plain.ndim == 0:
            return plain[()]
        return _lenient(plain)


def _lenient(array: NDArray[Any]) -> NDArray[Any]:
    is_column = array.ndim > 1 and array.size == len(array)
    return array.view(OneElementArray) if array.size == 1 or is_column else array


def to_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    """A row-major copy that the user owns."""
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.float()
    return _lenient(tensor.numpy(force=True).copy())


def to_torch(values: ArrayLike) -> torch.Tensor:
    """A tensor that shares the array's memory where it can. A scalar gets shape [1]."""
    array = np.ascontiguousarray(values)
    # An axis of size 1 counts as contiguous even with a negative stride, which torch refuses.
    if not (array.flags.writeable and array.dtype.isnative) or min(array.strides) < 0:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if array.dtype.kind not in "biufc":
        raise DTypeError(
            f"cannot make a tensor from values of type {array.dtype}",
            fix="pass numbers, in rows of equal length; for sequences use fluid.create_lod_tensor",
        )
    return torch.from_numpy(array)
