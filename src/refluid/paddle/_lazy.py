"""Modules whose submodules, and the names that they take from those, load on first use."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import Any


def on_demand(package: str, exports: Mapping[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`. `exports` maps each submodule to the names taken from it."""
    homes = {name: home for home, names in exports.items() for name in names.split()}

    def find(name: str) -> Any:
        if name in homes:
            found = getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
        elif not name.startswith("__") and importlib.util.find_spec(f"{package}.{name}"):
            found = importlib.import_module(f"{package}.{name}")
        else:
            raise AttributeError(f"refluid has no `{package.removeprefix('refluid.')}.{name}`")
        setattr(sys.modules[package], name, found)
        return found

    return find
