"""Modules whose submodules, and the names that they take from elsewhere, load on first use."""

import importlib
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

EVERYTHING = "*"
_LAYERS = re.compile(
    r"refluid\.(api\.fluid\.layers|api\.v2\.(tensor|distribution|nn\.(functional|initializer))"
    r"|build\.(?!training))"
)


def public_names(module: ModuleType) -> list[str]:
    """What `from module import *` would give, less the modules."""
    members = vars(module)
    if "__all__" not in members and isinstance(members.get("__getattr__"), Exports):
        own = [name for name, value in members.items() if _defined_in(module, value)]
        offered = dict.fromkeys((*own, *members["__getattr__"].names()))
        return [name for name in offered if name[0] != "_"]
    names = members.get("__all__") or [name for name in members if name[0] != "_"]
    return [name for name in names if not isinstance(members.get(name), ModuleType)]


def _present(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith((f"{error.name}.", f"refluid.{error.name}.")):
            raise
        return None


class Exports:
    """The `__getattr__` of a module that takes names from other modules."""

    def __init__(self, package: str, exports: Mapping[str, str]) -> None:
        self.package = package
        self.homes: dict[str, tuple[str, str]] = {}
        self.wholes: list[str] = []
        for home, words in exports.items():
            path = home if home.startswith("refluid.") else f"{package}.{home}"
            for word in words.split():
                name, _, there = word.partition("=")
                if word == EVERYTHING:
                    self.wholes.append(path)
                else:
                    self.homes[name] = (path, there or name)

    def _whole_modules(self) -> Iterator[ModuleType]:
        return filter(None, map(_present, self.wholes))

    def names(self) -> list[str]:
        return [*self.homes, *(n for whole in self._whole_modules() for n in public_names(whole))]

    def _find(self, name: str) -> Any:
        if name in self.homes:
            path, there = self.homes[name]
            home = _present(path)
            return home if there == "." else getattr(home, there, None)
        for whole in self._whole_modules():
            if name in public_names(whole):
                return getattr(whole, name)
        return _present(f"{self.package}.{name}")

    def __call__(self, name: str) -> Any:
        if name == "__all__":
            module = sys.modules[self.package]
            return [offered for offered in public_names(module) if hasattr(module, offered)]
        found = None if name.startswith("__") else self._find(name)
        if found is None:
            raise AttributeError(name)  # The module's class words the message.
        if isinstance(found, FunctionType) and _LAYERS.match(found.__module__):
            found = _offered(found, self.package, name)
        vars(sys.modules[self.package])[name] = found
        return found


def _offered(layer: FunctionType, package: str, name: str) -> Callable[..., Any]:
    """The layer as scripts get it. It now lives here: pickle finds it, and nothing wraps it again."""
    from refluid.build.operands import checking_operands

    checked = checking_operands(layer)
    checked.__module__, checked.__qualname__ = package, name
    return checked


def _defined_in(module: ModuleType, value: object) -> bool:
    return getattr(value, "__module__", None) == module.__name__


def on_demand(package: str, exports: Mapping[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`. `exports` maps each home to the names taken from it.

    A home is a submodule, or any module whose name starts with `refluid.`. `*` takes all of its
    public names, `old=new` takes one under another name, and `name=.` takes the home itself.
    """
    return Exports(package, exports)
