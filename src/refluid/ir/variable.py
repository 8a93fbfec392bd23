"""Variable and Parameter: names in a Program that stand for values."""

import copy
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

from refluid.errors import ArgumentError, ProgramError, Source, user_source, warn
from refluid.errors.source import is_library
from refluid.ir import unique_name
from refluid.ir.dtypes import DTypeLike, VarType, as_dtype
from refluid.ir.spec import Dim, Spec, as_dims

if TYPE_CHECKING:
    from refluid.ir.block import Block
    from refluid.ir.operator import Operator

GRAD_SUFFIX = "@GRAD"

# Methods that build operators, such as `__add__` and `astype`. The packages above supply them.
METHODS: dict[str, Callable[..., Any]] = {}


def imperative_only(what: str) -> ProgramError:
    return ProgramError(
        f"{what} works only in imperative mode, and this script is in static mode",
        fix="run a script for Paddle 2 with `refluid run --api 2`; otherwise use "
        "`with fluid.dygraph.guard():`, or fetch the value with Executor.run",
    )


def needs_value(name: str) -> Callable[..., Any]:
    def method(self: "Variable", backward_strategy: Any = None, *args: Any, **kwargs: Any) -> Any:
        raise imperative_only(f"`{name}()` of `{self.name}`")

    return method


METHODS["item"] = needs_value("item")


def _supplied(name: str) -> Callable[..., "Variable"]:
    def method(self: "Variable", *args: Any, **kwargs: Any) -> "Variable":
        result: Variable = METHODS[name](self, *args, **kwargs)
        return result

    return method


class Variable:
    """A named value of a Block. Layers take Variables and give new ones."""

    __array_ufunc__ = None  # So that `np.float32(2) * variable` reaches __rmul__.

    def __init__(
        self,
        block: "Block",
        type: VarType = VarType.LOD_TENSOR,
        name: str | None = None,
        shape: Iterable[Dim] | None = None,
        dtype: DTypeLike | None = None,
        lod_level: int | None = None,
        capacity: int | None = None,
        persistable: bool | None = None,
        error_clip: Any = None,
        stop_gradient: bool = False,
        is_data: bool = False,
        need_check_feed: bool = False,
        belong_to_optimizer: bool = False,
        **kwargs: Any,
    ) -> None:
        self.block = block
        self.name = name or unique_name.generate("_generated_var")
        element = VarType.FP32 if dtype is None else as_dtype(dtype)
        dims = () if shape is None else as_dims(shape)
        self.spec: Spec = kwargs.get("spec") or Spec(dims, element, lod_level or 0, type)
        self._persistable = bool(persistable)
        self.error_clip = error_clip
        self.stop_gradient = stop_gradient
        self.is_data = is_data
        self.need_check_feed = need_check_feed
        self.belong_to_optimizer = belong_to_optimizer
        self.op: Operator | None = None
        self.source: Source | None = user_source()
        block.vars[self.name] = self
        block.program.touch()

    @property
    def shape(self) -> tuple[int, ...]:
        """-1 stands for a size that is known only when the program runs."""
        return tuple(-1 if size is None else size for size in self.spec.shape)

    @property
    def ndim(self) -> int:
        return self.spec.ndim

    @property
    def dtype(self) -> VarType:
        return self.spec.dtype

    @property
    def lod_level(self) -> int:
        return self.spec.lod_level

    @property
    def type(self) -> VarType:
        return self.spec.kind

    @property
    def is_tensor(self) -> bool:
        return self.spec.kind == VarType.LOD_TENSOR

    @property
    def grad_name(self) -> str:
        return self.name + GRAD_SUFFIX

    @property
    def persistable(self) -> bool:
        """Whether the value lives in the Scope, from one run to the next."""
        return self._persistable

    @persistable.setter
    def persistable(self, persistable: bool) -> None:
        if bool(persistable) != self._persistable:
            self._persistable = bool(persistable)
            self.block.program.touch()

    def copy_into(self, block: "Block") -> Self:
        """The same declaration, in another block."""
        twin = copy.copy(self)
        twin.block, twin.op = block, None
        block.vars[twin.name] = twin
        return twin

    def to_string(self, throw_on_error: bool = False, with_details: bool = False) -> str:
        return str(self)

    def __repr__(self) -> str:
        role = "param" if isinstance(self, Parameter) else "persist" if self.persistable else "var"
        return f"{role} {self.name}: {self.spec}"

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        is_users = not is_library(sys._getframe(1).f_code.co_filename)
        if self.dtype == VarType.BOOL and self.op is not None and is_users:
            warn(
                f"`{self.name}` has no value while the program is built, so Python takes it as True: "
                "branch with fluid.layers.cond, or fetch it with Executor.run"
            )
        return True

    def __float__(self) -> float:
        raise ArgumentError(
            f"`{self.name}` has no value while the program is built",
            fix="fetch it: (value,) = exe.run(feed=..., fetch_list=[variable])",
        )

    def __iter__(self) -> Iterator["Variable"]:
        rows = next(iter(self.spec.shape), None)
        if rows is None:
            raise ArgumentError(
                f"cannot loop over `{self.name}`, {self.spec}: its rows are not known yet",
                fix="fetch it with Executor.run and loop over the array, or use fluid.layers.while_loop",
            )
        return (self[row] for row in range(rows))

    if not TYPE_CHECKING:  # Or mypy would accept any misspelt attribute.

        def __getattr__(self, name):
            if name.startswith("_") or name not in METHODS:
                raise AttributeError(f"a {self.__class__.__name__} has no attribute `{name}`")
            return functools.partial(METHODS[name], self)

    def astype(self, dtype: DTypeLike) -> "Variable":
        result: Variable = METHODS["astype"](self, dtype)
        return result

    __getitem__ = _supplied("__getitem__")
    __setitem__ = _supplied("__setitem__")
    T = property(_supplied("T"))
    __neg__, __abs__ = _supplied("__neg__"), _supplied("__abs__")
    __and__, __or__ = _supplied("__and__"), _supplied("__or__")
    __xor__, __invert__ = _supplied("__xor__"), _supplied("__invert__")
    __add__, __radd__ = _supplied("__add__"), _supplied("__radd__")
    __sub__, __rsub__ = _supplied("__sub__"), _supplied("__rsub__")
    __mul__, __rmul__ = _supplied("__mul__"), _supplied("__rmul__")
    __truediv__, __rtruediv__ = _supplied("__truediv__"), _supplied("__rtruediv__")
    __floordiv__, __rfloordiv__ = _supplied("__floordiv__"), _supplied("__rfloordiv__")
    __mod__, __rmod__ = _supplied("__mod__"), _supplied("__rmod__")
    __pow__, __rpow__ = _supplied("__pow__"), _supplied("__rpow__")
    __matmul__ = _supplied("__matmul__")
    __lt__, __le__ = _supplied("__lt__"), _supplied("__le__")
    __gt__, __ge__ = _supplied("__gt__"), _supplied("__ge__")
    __eq__ = _supplied("__eq__")  # type: ignore[assignment]
    __ne__ = _supplied("__ne__")  # type: ignore[assignment]


class Parameter(Variable):
    """A persistable Variable that an optimizer may change."""

    def __init__(
        self,
        block: "Block",
        shape: Iterable[Dim],
        dtype: DTypeLike,
        type: VarType = VarType.LOD_TENSOR,
        **kwargs: Any,
    ) -> None:
        kwargs["persistable"] = True
        super().__init__(block, type, shape=shape, dtype=dtype, **kwargs)
        self.trainable: bool = kwargs.get("trainable", True)
        self.optimize_attr: dict[str, Any] = kwargs.get("optimize_attr") or {"learning_rate": 1.0}
        self.regularizer: Any = kwargs.get("regularizer")
        self.gradient_clip_attr: Any = kwargs.get("gradient_clip_attr")
        self.do_model_average: bool | None = kwargs.get("do_model_average")
        self.is_distributed = False
