"""The parts that training scripts use of modules that Python 3.12 and 3.13 removed."""

import functools
import importlib.abc
import importlib.util
import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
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


_IMAGE_STARTS = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG\r\n\x1a\n",
    "gif": rb"GIF8[79]a",
    "tiff": rb"MM|II",
    "bmp": rb"BM",
    "webp": rb"RIFF....WEBP",
    "rgb": rb"\x01\xda",
    "pbm": rb"P[14]\s",
    "pgm": rb"P[25]\s",
    "ppm": rb"P[36]\s",
}


def image_kind(file: Any, h: bytes | None = None) -> str | None:
    """`imghdr.what`: the format of an image, from its path, an open file, or its first bytes `h`."""
    if h is None and isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:
            h = opened.read(32)
    elif h is None:
        start, h = file.tell(), file.read(32)
        file.seek(start)
    return next(
        (kind for kind, start in _IMAGE_STARTS.items() if re.match(start, h or b"", re.S)), None
    )


def load_source(name: str, pathname: str, file: object = None) -> ModuleType:
    """`imp.load_source`: import the file at `pathname` under that name."""
    loader = SourceFileLoader(name, pathname)
    spec = importlib.util.spec_from_file_location(name, pathname, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


MODULES: dict[str, dict[str, Any]] = {
    "imghdr": {"what": image_kind},
    "imp": {"load_source": load_source, "reload": importlib.reload, "new_module": ModuleType},
    "pipes": {"quote": shlex.quote},
    "distutils": {},
    "distutils.util": {"strtobool": strtobool},
    "distutils.version": {"LooseVersion": LooseVersion, "StrictVersion": LooseVersion},
    "distutils.spawn": {"find_executable": lambda name, path=None: shutil.which(name, path=path)},
}


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Goes last, so that a real module, such as the distutils of setuptools, is preferred."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(fullname, self, is_package=True) if fullname in MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(MODULES[module.__name__])
