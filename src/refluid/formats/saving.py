"""Saves that are all or nothing, for one file or many.

Every file is first written under a hidden staging folder. Renaming that folder makes it the journal:
from then on the save has happened, and whoever comes next can move what is left of it into place.
"""

import contextlib
import os
import secrets
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO, TypeAlias

from refluid.errors import FileError

Content: TypeAlias = bytes | Callable[[BinaryIO], object]

HIDDEN = ".refluid-"
_STAGING, _JOURNAL = HIDDEN + "staging-", HIDDEN + "journal-"
_ABANDONED_AFTER_SECONDS = 3600


def inside(folder: Path, name: str) -> Path:
    """The file for a variable. Names come from files too, so none may lead out of the folder."""
    relative = Path(os.path.normpath(name))
    first = relative.parts[0] if relative.parts else ".."
    if relative.anchor or first == ".." or first.startswith(HIDDEN) or "\0" in name:
        raise FileError(
            f"the name `{name:.200}` does not lead to a file inside {folder}",
            fix="rename the variable, or keep all variables in one file by passing a filename",
        )
    return folder / relative


def _sync(folder: Path) -> None:
    """Make renames survive a power cut. Windows, and some network disks, cannot sync a folder."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _check_target(folder: Path, target: Path) -> None:
    """Refuse what would make a rename fail, or land outside through a linked folder."""
    between = [folder / parent for parent in target.relative_to(folder).parents[:-1]]
    if between and not target.parent.resolve().is_relative_to(folder.resolve()):
        raise FileError(f"cannot save {target}: a link on the way leads out of {folder}")
    if target.is_dir() or any(path.is_file() for path in between):
        raise FileError(
            f"cannot save {target}: a file or folder of another kind is in the way",
            fix="save under another name, or move that away",
        )


def _apply(journal: Path) -> None:
    folder = journal.parent
    for root, _, names in os.walk(journal):
        for staged in (Path(root, name) for name in sorted(names)):
            target = folder / staged.relative_to(journal)
            _check_target(folder, target)
            target.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):  # Another process is finishing it too.
                os.replace(staged, target)
    _sync(folder)
    shutil.rmtree(journal, ignore_errors=True)


def finish_saves(folder: Path) -> None:
    """Complete any save into `folder` that was stopped while its files were being put in place."""
    try:
        for journal in sorted(folder.glob(_JOURNAL + "*")):
            if not journal.is_symlink():
                _apply(journal)
    except OSError as error:
        raise FileError(
            f"a save into {folder} is whole but not yet in place, and cannot be: {error.strerror}",
            fix="make the folder writable, or copy it, hidden files included, to one that is",
        ) from None


def _stage(path: Path, content: Content) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:  # Exclusive: two names may be one file where case is ignored.
        if isinstance(content, bytes):
            file.write(content)
        else:
            content(file)
        file.flush()
        os.fsync(file.fileno())


def save_files(folder: Path, files: Mapping[str, Content]) -> None:
    """Write these files into `folder`: all of them, or none. Its other files stay."""
    targets = {name: inside(folder, name) for name in files}
    stamp = f"{time.time_ns()}-{secrets.token_hex(4)}"
    staging = folder / (_STAGING + stamp)
    finish_saves(folder)
    shown = next(iter(targets.values())) if 0 < len(files) <= 3 else folder
    try:
        for left in folder.glob(_STAGING + "*"):
            with contextlib.suppress(OSError):
                if time.time() - left.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    shutil.rmtree(left)
        staging.mkdir(parents=True)
        for name, target in targets.items():
            _check_target(folder, target)
            _stage(staging / target.relative_to(folder), files[name])
        _sync(staging)
        os.replace(staging, folder / (_JOURNAL + stamp))
    except OSError as error:
        raise FileError(
            f"cannot save {shown}: {error.strerror or error}",
            details=["what was saved there before is unchanged"],
            fix="free some space, or save to a folder that you can write to",
        ) from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _sync(folder)
    finish_saves(folder)


def save_file(path: Path, content: Content) -> None:
    save_files(path.parent, {path.name: content})
