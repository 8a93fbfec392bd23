"""The parts of distutils that training scripts use. Python 3.12 removed it."""

import functools
import importlib.abc
import re
import shutil
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def strtobool(text: str) -> int:
    for truth, words in enumerate(("n no f false off 0", "y yes t true on 1")):
        if text.lower() in words.split():
            return truth
    raise ValueError(f"invalid truth value {text!r}")


@functools.total_ordering
class LooseVersion:
    def __init__(self, vstring: str) -> None:
        self.vstring = vstring
        parts = re.findall(r"\d+|[^\d.]+", vstring)
        self.version: list[Any] = [int(part) if part.isdigit() else part for part in parts]

    def __str__(self) -> str:
        return self.vstring

    def __eq__(self, other: object) -> bool:
        return self.version == LooseVersion(str(other)).version

    def __lt__(self, other: object) -> bool:
        return self.version < LooseVersion(str(other)).version


_MODULES: dict[str, dict[str, Any]] = {
    "distutils": {},
    "distutils.util": {"strtobool": strtobool},
    "distutils.version": {"LooseVersion": LooseVersion},
    "distutils.spawn": {"find_executable": lambda name, path=None: shutil.which(name, path=path)},
}


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Goes last, so that a real distutils, Python's or that of setuptools, is preferred."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(fullname, self, is_package=True) if fullname in _MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_MODULES[module.__name__])
