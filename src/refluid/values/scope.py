"""Scope: the values that outlive a run."""

import contextlib
import contextvars
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from refluid.errors import ArgumentError
from refluid.values.kinds import Ragged, SelectedRows, TensorArray
from refluid.values.lod_tensor import LoDTensor
from refluid.values.selected_rows import SelectedRowsHolder


class Cell:
    """One variable of a Scope. Users keep its LoDTensor, so that object never changes."""

    def __init__(self) -> None:
        self._tensor = LoDTensor()
        self._other: Any = None
        self._sparse: SelectedRowsHolder | None = None  # Once a user has asked for it.
        self.is_loaded = False  # Whether the value was last written from a file.

    @property
    def value(self) -> Any:
        if self._other is not None:
            return self._other if self._sparse is None else self._sparse.value
        return self._tensor.data if self._tensor.structure is None else self._tensor.value

    @value.setter
    def value(self, value: Any) -> None:
        if self._sparse is not None and isinstance(value, torch.Tensor | SelectedRows):
            self._sparse.hold(value)
            return
        self._sparse = None
        is_tensor = isinstance(value, torch.Tensor | Ragged)
        self._tensor.value, self._other = (value, None) if is_tensor else (None, value)

    def get_tensor(self) -> LoDTensor:
        return self._tensor

    def get_selected_rows(self) -> SelectedRowsHolder:
        """The variable as a sparse one, which it stays."""
        if self._sparse is None:
            value = self.value
            self._other = self._sparse = SelectedRowsHolder()
            if value is not None:
                self._sparse.hold(value)
        return self._sparse

    def get_lod_tensor_array(self) -> tuple[LoDTensor, ...]:
        """The items of a tensor array, to read."""
        if not isinstance(self.value, TensorArray | None):
            raise ArgumentError("this variable is not a tensor array", fix="use its get_tensor()")
        return tuple(LoDTensor() if x is None else LoDTensor.holding(x) for x in self.value or ())


class Origin:
    """The saved model that a Program, and every copy of it, was loaded from."""

    def __init__(self, path: str | None) -> None:
        self.path = path  # None for bytes in memory.


class Scope:
    """Maps names to values. A name that it lacks is looked for in its parent."""

    def __init__(self, parent: "Scope | None" = None) -> None:
        self.cells: dict[str, Cell] = {}
        self.parent = parent
        # For each loaded model that is still in use: its names here, and what it has lost to others.
        self._held: weakref.WeakKeyDictionary[Origin, set[str]] = weakref.WeakKeyDictionary()
        self._kept: weakref.WeakKeyDictionary[Origin, Scope] = weakref.WeakKeyDictionary()

    def make_room(self, path: str | None, names: Iterable[str]) -> Origin:
        """Before a model's weights are written: other models keep their values of these names.

        A model that is loaded from the same path again is the same model, with new weights.
        """
        origin = next((o for o in self._held if path and o.path == path), None) or Origin(path)
        self._kept.pop(origin, None)
        self._held[origin] = taken = set(names)
        for other, held in self._held.items():
            if other is not origin:
                for name in held & taken:
                    kept = self._kept.setdefault(other, Scope(self)).var(name)
                    kept.value, kept.is_loaded = self.read(name), True
                held -= taken
        return origin

    def seen_by(self, origin: Origin | None) -> "Scope":
        """The scope for a Program of that origin: this one, with its own weights put back."""
        scope: Scope | None = self
        while origin is not None and scope is not None:
            if origin in scope._kept:
                if scope is self:
                    return self._kept[origin]
                view = Scope(self)
                view.cells = scope._kept[origin].cells
                return view
            scope = scope.parent
        return self

    def find_var(self, name: str) -> Cell | None:
        cell = self.cells.get(name)
        return self.parent.find_var(name) if cell is None and self.parent else cell

    def var(self, name: str) -> Cell:
        """This scope's own variable, made if need be."""
        return self.cells.setdefault(name, Cell())

    def read(self, name: str) -> Any:
        """The value, or None."""
        cell = self.cells.get(name) or self.find_var(name)
        return None if cell is None else cell.value

    def write(self, name: str, value: Any, is_loaded: bool = False) -> None:
        cell = self.find_var(name) or self.var(name)
        cell.value, cell.is_loaded = value, is_loaded

    def local_var_names(self) -> list[str]:
        return list(self.cells)

    def erase(self, names: list[str]) -> None:
        for name in names:
            self.cells.pop(name, None)

    def new_scope(self) -> "Scope":
        return Scope(self)

    def drop_kids(self) -> None:
        """A child is freed when its last user lets go of it, so there is nothing to drop."""


_shared = Scope()
_guarded: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("scope", default=None)


def global_scope() -> Scope:
    """The scope that an Executor uses unless it is given one."""
    return _guarded.get() or _shared


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Make `scope` the global scope inside the block.

    The main thread's guard holds for all threads, as on Fluid. Another thread's holds for that
    thread alone, so that a server's requests cannot swap each other's weights.
    """
    global _shared
    if not isinstance(scope, Scope):
        raise ArgumentError(f"scope_guard needs a Scope, not a {type(scope).__name__}")
    is_main, previous = threading.current_thread() is threading.main_thread(), _shared
    token = _guarded.set(scope)
    if is_main:
        _shared = scope
    try:
        yield
    finally:
        _guarded.reset(token)
        if is_main:
            _shared = previous
