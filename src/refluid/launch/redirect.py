"""Makes `import paddle` give `refluid.paddle`: the very same modules, under both names."""

import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType

from refluid.errors import ProgramError


class _Alias(importlib.abc.Loader):
    def __init__(self, real: ModuleSpec) -> None:
        self.real = real

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        sys.modules[name] = importlib.import_module(f"refluid.{name}")
        # A package comes with the submodules that it has loaded.
        for loaded, inner in list(sys.modules.items()):
            if loaded.startswith(f"refluid.{name}."):
                sys.modules.setdefault(loaded.removeprefix("refluid."), inner)

    def get_code(self, fullname: str) -> CodeType | None:
        """For `python -m paddle.something`."""
        return self.real.loader.get_code(self.real.name)  # type: ignore[union-attr, no-any-return]


class _Redirect(importlib.abc.MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] != "paddle":
            return None
        real = importlib.util.find_spec(f"refluid.{fullname}")
        if real is None:
            return None
        is_package = real.submodule_search_locations is not None
        return ModuleSpec(fullname, _Alias(real), origin=real.origin, is_package=is_package)


def redirect_paddle() -> None:
    loaded = sys.modules.get("paddle")
    if loaded is not None and getattr(loaded, "__name__", "") != "refluid.paddle":
        raise ProgramError(
            f"another `paddle` is imported already, from {getattr(loaded, '__file__', 'elsewhere')}",
            fix="call refluid.install() before anything imports paddle; in a notebook, restart first",
        )
    if not any(isinstance(finder, _Redirect) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Redirect())
