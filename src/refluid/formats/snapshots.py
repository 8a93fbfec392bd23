"""Loads that see the files of one save, even while another process saves over them.

A load notes each file that it opens, and is done again if one has been replaced by its end. That
needs no lock, so it also works from a read-only folder, and never holds up the one who saves.
"""

import contextvars
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ParamSpec, TypeAlias, TypeVar

from refluid.errors import FileError, RefluidError
from refluid.formats.saving import finish_saves

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Version: TypeAlias = tuple[int, int, int]
_ATTEMPTS = 200


def _version(status: os.stat_result) -> _Version:
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(slots=True)
class _Snapshot:
    files: dict[Path, _Version | None] = field(default_factory=dict)  # None if it was not there.
    folders: set[Path] = field(default_factory=set)

    def replaced_file(self) -> Path | None:
        for folder in self.folders:  # A save that is half in place must show in every file.
            finish_saves(folder)
        for path, version in self.files.items():
            if version != (_version(os.stat(path)) if os.path.isfile(path) else None):
                return path
        return None


_current: contextvars.ContextVar[_Snapshot | None] = contextvars.ContextVar("load", default=None)


def note_file(path: Path, status: os.stat_result | None) -> None:
    """The load that is under way has opened this file, or with None has found it absent."""
    if snapshot := _current.get():
        snapshot.files.setdefault(path, None if status is None else _version(status))


def is_file(path: Path) -> bool:
    """Whether the file is there. A load that was told no starts again if the file then appears."""
    if not (found := os.path.isfile(path)):
        note_file(path, None)
    return found


def settle(path: Path) -> Path:
    """Finish any interrupted save of `path`, be it a file, a folder or a prefix."""
    folder = path if os.path.isdir(path) else path.parent
    folders = {folder, Path(os.path.realpath(path)).parent} if os.path.islink(path) else {folder}
    for each in folders:
        finish_saves(each)
    if snapshot := _current.get():
        snapshot.folders |= folders
    return path


def from_one_save(read: Callable[_P, _T]) -> Callable[_P, _T]:
    """Decorates a function that reads several files and changes nothing, since it may run again."""

    @functools.wraps(read)
    def repeated(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        if _current.get():
            return read(*args, **kwargs)
        for _ in range(_ATTEMPTS):
            token = _current.set(snapshot := _Snapshot())
            try:
                result = read(*args, **kwargs)
                if not (replaced := snapshot.replaced_file()):
                    return result
                del result
            except RefluidError:  # Files of two saves need not fit together.
                if not (replaced := snapshot.replaced_file()):
                    raise
            finally:
                _current.reset(token)
        raise FileError(
            f"{replaced} was replaced during each of {_ATTEMPTS} attempts to load it",
            fix="save less often, or save each checkpoint under a name of its own",
        )

    return repeated
