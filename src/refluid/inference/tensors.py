"""The two ways in which values reach a predictor: PaddleTensors, and handles to its own arrays."""

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from refluid.errors import ArgumentError, DTypeError, FeedError, MissingValueError
from refluid.inference.batches import Array, Batch, lod_of, set_lod
from refluid.values import LoDTensor


class PaddleDType(enum.IntEnum):
    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7


_TO_NUMPY = {dtype: np.dtype(dtype.name.lower()) for dtype in PaddleDType}
_FROM_NUMPY = {theirs: ours for ours, theirs in _TO_NUMPY.items()}


def _paddle_dtype(array: Array) -> PaddleDType:
    if array.dtype not in _FROM_NUMPY:
        raise DTypeError(
            f"a predictor's tensor cannot hold values of type {array.dtype}",
            fix="convert them first, as in array.astype('float32')",
        )
    return _FROM_NUMPY[array.dtype]


def get_num_bytes_of_data_type(dtype: PaddleDType) -> int:
    return _TO_NUMPY[dtype].itemsize


def _array(data: ArrayLike, copy: bool = True) -> Array:
    """As on Fluid, a list of numbers is float32 unless all are integers."""
    try:
        array = np.array(data, order="C", ndmin=1) if copy else np.ascontiguousarray(data)
    except ValueError:
        raise FeedError(
            "the rows of this input differ in length",
            fix="join the sequences end to end and give their offsets as the LoD, or pad them",
        ) from None
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    untyped = isinstance(data, list | tuple) and array.dtype == np.float64
    return array.astype(np.float32) if untyped else array


def owned(array: Array) -> Array:
    """A copy for the user."""
    return array.copy()


class PaddleBuf:
    """Memory with no shape. It is made from an array, a list of floats, or a count of bytes."""

    def __init__(self, data: ArrayLike = 0) -> None:
        if isinstance(data, int):
            self.values: Array = np.zeros(data, np.uint8)
            self.is_list: bool = False
        else:
            self.reset(data)

    def reset(self, data: ArrayLike) -> None:
        self.values = _array(data).reshape(-1)
        self.is_list = isinstance(data, list | tuple)

    def resize(self, length: int) -> None:
        if length >= self.length():
            self.reset(np.zeros(length, np.uint8))

    def read(self, dtype: DTypeLike) -> Array:
        """A list's numbers take the dtype that is asked for. An array's bytes are read as it."""
        if self.is_list:
            return self.values.astype(dtype)
        raw = self.values.view(np.uint8)
        return raw[: len(raw) - len(raw) % np.dtype(dtype).itemsize].view(dtype)

    def empty(self) -> bool:
        return not self.values.size

    def length(self) -> int:
        """In bytes."""
        return self.values.size * (4 if self.is_list else self.values.itemsize)

    def tolist(self, dtype: str) -> list[Any]:
        values: list[Any] = self.read(dtype).tolist()
        return values

    def float_data(self) -> list[float]:
        return self.tolist("float32")

    def int32_data(self) -> list[int]:
        return self.tolist("int32")

    def int64_data(self) -> list[int]:
        return self.tolist("int64")


class PaddleTensor:
    """An input or a result of `predictor.run`. Each of its five fields may be set by itself."""

    def __init__(
        self,
        data: ArrayLike | None = None,
        name: str = "",
        lod: Sequence[Sequence[int]] = (),
        copy: bool = True,
    ) -> None:
        self.name, self.lod = name, [list(level) for level in lod]
        self.data, self.dtype, self.shape = PaddleBuf(), PaddleDType.FLOAT32, list[int]()
        if data is not None:
            array = _array(data, copy)
            self.data.values, self.dtype = array.reshape(-1), _paddle_dtype(array)
            self.shape = list(array.shape)

    def array(self) -> Array:
        """The data in its shape, not copied."""
        held, dtype = self.data.values, _TO_NUMPY[self.dtype]
        # Bytes of one type are never meant as another, whatever `dtype` was left as.
        values = self.data.read(dtype) if self.data.is_list or held.dtype == np.uint8 else held
        if not self.shape or min(self.shape) < 0 or math.prod(self.shape) != values.size:
            raise FeedError(
                f"the PaddleTensor {f'`{self.name}` ' if self.name else ''}has the shape "
                f"{list(self.shape)}, but its data holds {values.size} values",
                fix="make it from an array, as in PaddleTensor(array), or set `shape` to fit the data",
            )
        return values.reshape(self.shape)

    def as_ndarray(self) -> Array:
        return owned(self.array())

    def __repr__(self) -> str:
        return f"PaddleTensor({self.name!r}, {self.dtype.name}, {self.shape}, lod={self.lod})"


class ZeroCopyTensor:
    """A handle to one input or output of a predictor. It stays valid from run to run."""

    __slots__ = ("_batch", "_name", "_shape")

    def __init__(self, batch: Batch, name: str) -> None:
        self._batch, self._name, self._shape = batch, name, [0]

    def name(self) -> str:
        return self._name

    def copy_from_cpu(self, data: ArrayLike) -> None:
        """Hold a copy of `data`, in its own shape."""
        plain = type(data) is np.ndarray and data.dtype.isnative
        self._batch[self._name] = data.copy() if plain else _array(data)  # type: ignore[union-attr]

    def share_external_data(self, data: LoDTensor | ArrayLike) -> None:
        """Read `data` itself at each run."""
        if isinstance(data, LoDTensor) and data.data is not None:
            self.set_lod(data.lod())
            data = data.data.numpy(force=True)
        self._batch[self._name] = _array(data, copy=False)

    def copy_to_cpu(self) -> Array:
        try:
            return owned(self._batch[self._name])
        except KeyError:
            raise MissingValueError(
                f"`{self._name}` has no value yet",
                fix="give each input its data with copy_from_cpu, then run the predictor",
            ) from None

    def reshape(self, shape: Sequence[int]) -> None:
        """Data that does not fill the new shape is dropped."""
        if any(size < 0 for size in shape):
            raise ArgumentError(f"the shape of `{self._name}` must be known, not {list(shape)}")
        self._shape, held = list(shape), self._batch.pop(self._name, None)
        if held is not None and held.size == math.prod(shape):
            self._batch[self._name] = held.reshape(shape)

    def shape(self) -> list[int]:
        return list(self._batch[self._name].shape if self._name in self._batch else self._shape)

    def type(self) -> PaddleDType:
        held = self._batch.get(self._name)
        return PaddleDType.FLOAT32 if held is None else _paddle_dtype(held)

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        """Set the LoD as offsets, such as [[0, 2, 5]]."""
        set_lod(self._batch, self._name, lod)

    def lod(self) -> list[list[int]]:
        return lod_of(self._batch, self._name)
