"""Imports `refluid.paddle.*`: from files or from the table of paths, and explains what is absent."""

import dis
import importlib.abc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from refluid.paddle._lazy import on_demand
from refluid.paddle._missing import known_names, missing
from refluid.paddle._paths import FUNCTIONS, MODULES, SAME_MODULES, STAR_IMPORTED_BUILTINS


def _public(name: str) -> str:
    return name.removeprefix("refluid.")


class PaddleModule(ModuleType):
    """A module that names the nearest thing when it lacks an attribute."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"module {_public(self.__name__)!r} has no attribute {name!r}")
        # `from x import y` would replace an AttributeError by its own, without the advice.
        caller = sys._getframe(1)
        importing = dis.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM"
        raise missing(f"{_public(self.__name__)}.{name}", importing) from None

    def __setattr__(self, name: str, value: object) -> None:
        if not (isinstance(value, ModuleType) and f"{_public(self.__name__)}.{name}" in FUNCTIONS):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *known_names(_public(self.__name__))})


class _FileLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        if hasattr(module, "__path__"):  # Any package finds its submodules on first use.
            vars(module).setdefault("__getattr__", on_demand(module.__name__, {}))
        module.__class__ = PaddleModule


class _TableLoader(importlib.abc.Loader):
    def exec_module(self, module: ModuleType) -> None:
        path = _public(module.__name__)
        if path in SAME_MODULES:
            sys.modules[module.__name__] = importlib.import_module(SAME_MODULES[path])
            return
        find = vars(module)["__getattr__"] = on_demand(module.__name__, MODULES[path])
        module.__class__ = PaddleModule
        if path.startswith("paddle.fluid.layers."):
            # Each offers every layer, but `import *` must hide only the built-ins that Fluid's hid.
            hidden = {name for name, home in STAR_IMPORTED_BUILTINS.items() if home != path}
            vars(module)["__all__"] = [name for name in find("__all__") if name not in hidden]


class Finder(importlib.abc.MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not fullname.startswith("refluid.paddle."):
            return None
        spec = PathFinder.find_spec(fullname, path)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _FileLoader(fullname, spec.loader.path)
        elif _public(fullname) in MODULES.keys() | SAME_MODULES:
            return ModuleSpec(fullname, _TableLoader(), is_package=True)
        elif spec is None:
            raise missing(_public(fullname), importing=True)
        return spec
