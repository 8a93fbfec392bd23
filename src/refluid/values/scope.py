"""Scope: the values that outlive a run."""

import contextlib
import contextvars
import threading
from collections.abc import Iterator
from typing import Any

import torch

from refluid.errors import ArgumentError
from refluid.values.kinds import Ragged
from refluid.values.lod_tensor import LoDTensor


class Cell:
    """One variable of a Scope. Users keep its LoDTensor, so that object never changes."""

    def __init__(self) -> None:
        self._tensor = LoDTensor()
        self._other: Any = None
        self.is_loaded = False  # Whether the value was last written from a file.

    @property
    def value(self) -> Any:
        if self._other is not None:
            return self._other
        return self._tensor.data if self._tensor.structure is None else self._tensor.value

    @value.setter
    def value(self, value: Any) -> None:
        is_tensor = isinstance(value, torch.Tensor | Ragged)
        self._tensor.value, self._other = (value, None) if is_tensor else (None, value)

    def get_tensor(self) -> LoDTensor:
        return self._tensor


class Scope:
    """Maps names to values. A name that it lacks is looked for in its parent."""

    def __init__(self, parent: "Scope | None" = None) -> None:
        self.cells: dict[str, Cell] = {}
        self.parent = parent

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
