"""Writing pickles that Paddle and `read_pickle` both read, without a copy of any array."""

import pickle
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from refluid.errors import ArgumentError
from refluid.formats import limits
from refluid.formats.pickles import ARRAY_KINDS, is_key, is_loadable
from refluid.formats.tensors import byte_chunks


class _Bytes:
    """An array's bytes, which go to the file a chunk at a time."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array

    def as_bytes(self) -> Iterator[bytes]:
        yield _header(self.array.nbytes, pickle.BINBYTES, pickle.BINBYTES8)
        yield from byte_chunks(self.array)

    def as_text(self) -> Iterator[bytes]:
        """Protocol 2 has no bytes: it encodes a text with one character for each."""
        wide = (np.frombuffer(chunk, np.int8) < 0 for chunk in byte_chunks(self.array))
        size = self.array.nbytes + int(sum(map(np.count_nonzero, wide)))
        yield b"c_codecs\nencode\n" + _header(size, pickle.BINUNICODE, pickle.BINUNICODE8)
        yield from (chunk.decode("latin1").encode() for chunk in byte_chunks(self.array))
        yield pickle.BINUNICODE + b"\6\0\0\0latin1" + pickle.TUPLE2 + pickle.REDUCE


def _header(size: int, short: bytes, long: bytes) -> bytes:
    return short + struct.pack("<I", size) if size < 2**32 else long + struct.pack("<Q", size)


def _unloadable(what: str) -> ArgumentError:
    return ArgumentError(
        f"cannot save {what}: a checkpoint that holds it could not be loaded again",
        details=["loading runs no code from the file, so it builds only arrays and plain data"],
        fix="put its values into a dict of tensors, arrays, numbers and text; "
        "or write it to a file of its own with pickle.dump",
    )


class _Pickler(pickle._Pickler):
    """The pickler written in Python: the one in C wants each array's bytes whole."""

    proto: int
    write: Any
    depth = 0

    def dump(self, obj: Any) -> None:
        """Without frames, which are optional, and would gather the chunks in memory."""
        self.write(pickle.PROTO + bytes([self.proto]))
        self.save(obj)
        self.write(pickle.STOP)

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, _Bytes):
            for chunk in obj.as_bytes() if self.proto > 2 else obj.as_text():
                self.write(chunk)
            return
        if self.depth > limits.PICKLE_DEPTH:
            raise _unloadable(f"data that is nested over {limits.PICKLE_DEPTH} deep")
        if isinstance(obj, dict | set | frozenset) and not all(map(is_key, obj)):
            raise _unloadable("a key that is not a name, a number or a tuple of them")
        if type(obj) is tuple and len(obj) > limits.PICKLE_TUPLE:
            raise _unloadable(f"a tuple of over {limits.PICKLE_TUPLE} items")
        self.depth += 1
        super().save(obj.item() if isinstance(obj, np.generic) else obj, save_persistent_id)  # type: ignore[misc]
        self.depth -= 1

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            if value.dtype.kind not in ARRAY_KINDS:
                raise _unloadable(f"an array of dtype {value.dtype}")
            # NumPy 2's own recipe names modules that NumPy 1, and so Paddle, does not have.
            return np.ndarray, (0,), (1, value.shape, value.dtype, False, _Bytes(value))
        if not is_loadable(value):
            name = getattr(value, "__qualname__", None)
            raise _unloadable(f"`{name}`" if name else f"a {type(value).__name__}")
        return NotImplemented


def write_pickle(value: Any, file: BinaryIO, protocol: int = 2) -> None:
    """Refuses whatever `read_pickle` would."""
    _Pickler(file, protocol).dump(value)
