"""Pickles of arrays, read without running anything that the file names."""

import collections
import io
import math
import pickle
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, ClassVar

import numpy as np
from numpy.typing import NDArray

from refluid.errors import FileError
from refluid.formats import limits
from refluid.formats.limits import Damage, at_most

_KEYS = (str, int, float, bytes, type(None))


class _Forbidden(Exception):
    """The pickle names something that is not on the allow-list."""


class _DType:
    """Stands in for a dtype, whose own state could describe Python objects."""

    def __init__(self, code: str, *flags: object) -> None:
        if not (isinstance(code, str) and code[0] in "biufcUS" and code[1:].isdigit()):
            raise _Forbidden(
                f"an array of {'Python objects' if code in ('O4', 'O8') else 'records'}"
            )
        self.dtype = np.dtype(code)

    def fill(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _from_buffer(data: Any, dtype: _DType, shape: Any, order: Any = "C") -> NDArray[Any]:
    data = data.encode("latin1") if isinstance(data, str) else data  # As Python 2 wrote it.
    at_most(len(shape), limits.RANK, "axes for an array")
    if not all(isinstance(size, int) for size in shape):
        raise TypeError
    if math.prod(shape) * dtype.dtype.itemsize != len(data):
        raise Damage(f"an array of shape {list(shape)} has {len(data)} bytes")
    return np.frombuffer(data, dtype.dtype).reshape(shape, order=order)


class _Array:
    """Stands in for an array until its state has been checked against its bytes."""

    def __init__(self, *ignored: object) -> None:
        self.array: NDArray[Any] = np.zeros(0)

    def fill(self, state: tuple[Any, ...]) -> None:
        *_, shape, dtype, fortran, data = state
        self.array = _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _only_data(expression: object, names: dict[str, Any] | None = None) -> Any:
    """Paddle 2 pickles a LoDTensor as `eval("data", {"data": array})`. Nothing is evaluated."""
    if expression != "data" or not isinstance(names, dict):
        raise _Forbidden("`eval`")
    return names["data"]


def _checked_keys(keys: Iterable[Any]) -> None:
    # Hashing a deep or self-similar tuple can overflow the stack, or never end.
    for key in keys:
        if not all(isinstance(part, _KEYS) for part in (key if type(key) is tuple else [key])):
            raise _Forbidden("a key that is not a name or a number")


def _ordered_dict(pairs: Any = ()) -> dict[Any, Any]:
    _checked_keys(key for key, _ in pairs)
    return collections.OrderedDict(pairs)


_ALLOWED: dict[str, Callable[..., Any]] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _DType,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype, ())[()],
    "numpy.core.numeric._frombuffer": _from_buffer,
    "collections.OrderedDict": _ordered_dict,
    "_codecs.encode": lambda text, encoding: str.encode(text, "latin1"),
    "builtins.bytes": lambda: b"",
    "builtins.tuple": tuple,
    "builtins.complex": complex,
    "builtins.eval": _only_data,
}


class _Unpickler(pickle._Unpickler):
    """The unpickler written in Python: the one in C allocates whatever sizes a file declares."""

    stack: list[Any]
    read: Callable[[int], bytes]
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data), encoding="latin1")
        # Calls copy their arguments, and one stored value can be passed any number of times.
        self.allowance = 4 * len(data) + 1000

    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}".replace("numpy._core", "numpy.core")
        if (function := _ALLOWED.get(path.replace("__builtin__", "builtins"))) is None:
            raise _Forbidden(f"`{path:.100}`")

        def call(*args: Any) -> Any:
            self._spend(args)
            return function(*args)

        return call

    def _spend(self, values: Iterable[Any]) -> None:
        self.allowance -= sum(len(value) for value in values if hasattr(value, "__len__"))
        if self.allowance < 0:
            raise Damage("it unpacks to far more than its own size")

    def _build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        if isinstance(target, _Array | _DType):
            self._spend(state)
            target.fill(state)
        elif not isinstance(target, dict):  # A dict's own attributes are nothing that we need.
            raise TypeError

    def _bytearray(self) -> None:
        self.stack.append(self.read(int.from_bytes(self.read(8), "little")))

    dispatch[pickle.BUILD[0]] = _build
    dispatch[pickle.BYTEARRAY8[0]] = _bytearray


def _check_before(opcode: bytes, keys: slice) -> None:
    plain = _Unpickler.dispatch[opcode[0]]

    def load(unpickler: _Unpickler) -> None:
        _checked_keys(unpickler.stack[keys])
        plain(unpickler)

    _Unpickler.dispatch[opcode[0]] = load


_check_before(pickle.SETITEM, slice(-2, -1))
_check_before(pickle.SETITEMS, slice(0, None, 2))
_check_before(pickle.DICT, slice(0, None, 2))
_check_before(pickle.ADDITEMS, slice(None))
_check_before(pickle.FROZENSET, slice(None))


def _resolved(value: Any, done: dict[int, Any], depth: int = 0) -> Any:
    """With real arrays for the stand-ins. What the file shares stays shared."""
    at_most(depth, limits.PICKLE_DEPTH, "levels of nesting")
    if id(value) not in done:
        result = value
        if isinstance(value, _Array | np.ndarray):
            array = value.array if isinstance(value, _Array) else value
            result = array.astype(array.dtype.newbyteorder("="), order="C")
        elif isinstance(value, dict):
            result = type(value)((k, _resolved(item, done, depth + 1)) for k, item in value.items())
        elif isinstance(value, list | tuple):
            result = type(value)(_resolved(item, done, depth + 1) for item in value)
        elif isinstance(value, _DType):
            result = value.dtype
        done[id(value)] = result
    return done[id(value)]


def read_pickle(data: bytes, what: str) -> Any:
    """Arrays, numbers, text and containers of them, from Python 2 or 3 and NumPy 1 or 2."""
    try:
        return _resolved(_Unpickler(data).load(), {})
    except _Forbidden as forbidden:
        raise FileError(
            f"{what} is a pickle that asks for {forbidden}, which no checkpoint needs",
            details=["refluid loads only arrays and plain data; nothing in the file was run"],
            fix="if you trust the file, read it with pickle.load and save just its arrays",
        ) from None
    except Damage as damage:
        raise damage.of(what) from None
    except Exception:  # The unpickler raises a dozen types, as the bytes happen to lead it.
        raise Damage("its pickle is cut short or garbled").of(what) from None


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # NumPy 2 names modules that NumPy 1, and so Paddle, does not have.
        if isinstance(value, np.ndarray) and value.dtype.kind != "O":
            return np.ndarray, (0,), (1, value.shape, value.dtype, False, value.tobytes())
        return NotImplemented


def _plain(value: Any) -> Any:
    if type(value) in (dict, collections.OrderedDict):
        return type(value)((key, _plain(item)) for key, item in value.items())
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def write_pickle(value: Any, file: BinaryIO, protocol: int = 2) -> None:
    pickler = _Pickler(file, protocol)
    pickler.fast = True  # No memo, which would keep a copy of every array's bytes until the end.
    pickler.dump(_plain(value))
