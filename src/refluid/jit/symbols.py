"""What a traced function holds instead of tensors: variables that refuse to give up a value."""

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

from refluid.build.support import stopped
from refluid.errors import ProgramError, user_source
from refluid.errors.source import is_library
from refluid.ir import FLOATS, Variable, VarType, emit, lookup, product
from refluid.ops.tensor.creation import assign

_USE_OPERATORS = (
    "compute with tensors instead: paddle.where, or cond and while_loop of paddle.static.nn "
    "(fluid.layers)"
)


def _refusal(what: str) -> Callable[..., Any]:
    def refuse(self: "Traced", *args: Any, **kwargs: Any) -> Any:
        raise self._refused(what)

    return refuse


class Traced(Variable):
    """To the user's code its `shape` is a list, in which an open size is a scalar variable."""

    _subject, _advice = "a tensor's value", _USE_OPERATORS

    def _refused(self, what: str) -> ProgramError:
        source = user_source()
        return ProgramError(
            f"cannot trace {what} that depends on {self._subject}: "
            "the Program would keep one outcome for every input",
            details=source.describe("used") if source else (),
            fix=self._advice,
        )

    def __bool__(self) -> bool:
        if is_library(sys._getframe(1).f_code.co_filename):  # It asks only whether there is one.
            return True
        raise self._refused("Python control flow")

    __int__ = __float__ = __index__ = item = _refusal("a Python number")
    __array__ = numpy = tolist = _refusal("an array or a list")

    def _size(self, axis: int) -> Any:
        size = self.spec.shape[axis]
        if size is not None:
            return size
        sizes: dict[int, Variable] = vars(self).setdefault("_sizes", {})
        if axis not in sizes or self.block.program.current_block().find(sizes[axis].name) is None:
            sizes[axis] = _as_size(emit(lookup("shape"), self)[axis])
        return sizes[axis]

    @property
    def shape(self) -> Any:
        if is_library(sys._getframe(1).f_code.co_filename):
            return super().shape
        return [self._size(axis) for axis in range(self.ndim)]

    @property
    def size(self) -> Any:
        known = product(self.spec.shape)
        return math.prod(map(self._size, range(self.ndim))) if known is None else known

    def __len__(self) -> int:
        return int(self._size(0))

    def __iter__(self) -> Iterator[Variable]:
        return (self[index] for index in range(len(self)))

    def detach(self) -> Variable:
        return stopped(emit(assign, self))


def _like_a_number(name: str) -> Callable[..., Any]:
    """Python's integers give way to floats, where a tensor would keep its own type."""

    def method(self: Variable, other: Any) -> Any:
        if isinstance(other, OpenSize | int) and "truediv" not in name:
            return _as_size(getattr(Variable, name)(self, other))
        is_tensor = isinstance(other, Variable) and (other.dtype in FLOATS or "true" not in name)
        return getattr(Variable, name)(
            self.astype(other.dtype if is_tensor else VarType.FP32), other
        )

    return method


class OpenSize(Traced):
    """A size that is known only when the Program runs. Layers take it wherever they take a tensor."""

    _subject = "a size that InputSpec leaves open"
    _advice = "give that size in the InputSpec, or pass it only to operators such as reshape"

    def __eq__(self, other: object) -> Any:
        return other is self or super().__eq__(other)

    __hash__ = Traced.__hash__


for _operation in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for _name in (f"__{_operation}__", f"__r{_operation}__"):
        setattr(OpenSize, _name, _like_a_number(_name))


def _as_size(variable: Variable) -> Variable:
    variable.__class__ = OpenSize
    return variable
