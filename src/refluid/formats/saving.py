"""Saves that are all or nothing, for one file or many.

Every file is first written under a hidden staging folder. Renaming that folder makes it the journal:
from then on the save has happened, and whoever comes next can move what is left of it into place.
A folder has one journal at a time, so saves that overlap take effect one after the other.

A target that is a link is staged beside the file behind it, which may be on another disk, and the
journal holds an empty marker. So a journal from a stranger cannot write through a link.
"""

import contextlib
import errno
import os
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeAlias

from refluid.errors import FileError

Content: TypeAlias = bytes | Callable[[BinaryIO], object]

HIDDEN = ".refluid-"
_STAGING, _JOURNAL, _LINKED = HIDDEN + "staging-", HIDDEN + "journal-", HIDDEN + "linked-"
_ABANDONED_AFTER_SECONDS = 3600
_PATIENCE_SECONDS = 2  # For a journal that only the process which made it may move.
_FIXES = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT], "free some space, or save to another disk"),
    **dict.fromkeys([errno.EACCES, errno.EROFS], "save to a folder that you can write to"),
    errno.ENAMETOOLONG: "shorten the name, or keep all variables in one file by passing a filename",
}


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


def _behind(link: Path, marks: str) -> tuple[Path, Path]:
    """Where the content for a link is staged, and the file that it replaces."""
    real = Path(os.path.realpath(link))
    return real.with_name(f"{marks}-{real.name}"), real


def _entries(journal: Path) -> Iterator[tuple[Path, Path, Path]]:
    """For each file of a journal or a staging folder: it, its content, and where that belongs."""
    for root, _, names in os.walk(journal, onerror=_raise_unless_gone):
        for entry in (Path(root, name) for name in sorted(names)):
            first, *rest = entry.relative_to(journal).parts
            if first.startswith(_LINKED) and rest:
                yield entry, *_behind(journal.parent.joinpath(*rest), first)
            else:
                yield entry, entry, journal.parent.joinpath(first, *rest)


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def _move(staged: Path, target: Path) -> None:
    try:
        os.replace(staged, target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        shutil.copyfile(staged, target)  # It is mounted by itself, as containers do with files.
        staged.unlink()


def _apply(journal: Path) -> None:
    """Other processes may be doing the same, or may already have begun the next journal."""
    for entry, staged, target in _entries(journal):
        if staged == entry:
            _check_target(journal.parent, target)
            target.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            _move(staged, target)
        if staged != entry:
            _sync(target.parent)
            entry.unlink(missing_ok=True)
    _sync(journal.parent)
    for root, _, _ in os.walk(journal, topdown=False):
        with contextlib.suppress(OSError):  # Only what is empty: files here are the next save's.
            os.rmdir(root)


def finish_saves(folder: Path) -> None:
    """Complete any save into `folder` whose files are not all in place yet."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            for journal in sorted(folder.glob(_JOURNAL + "*")):
                if not journal.is_symlink():
                    _apply(journal)
            return
        except OSError as error:
            if time.monotonic() > deadline:
                raise FileError(
                    f"a save into {folder} is whole but not yet in place, and cannot be: "
                    f"{error.strerror}",
                    fix="make the folder writable, or copy it, hidden files included, to one that is",
                ) from None
            time.sleep(0.01)


def _write(file: BinaryIO, content: Content) -> None:
    if isinstance(content, bytes):
        file.write(content)
    else:
        content(file)
    file.flush()


def _inherit(old: Path, new: Path) -> None:
    """Give the new file the old one's permissions and, as far as we may, its group and owner."""
    if not os.access(old, os.W_OK):
        raise FileError(
            f"cannot save {old}: the file is read-only",
            fix="save under another name, or make the file writable",
        )
    before = old.stat()
    if hasattr(os, "chown"):
        with contextlib.suppress(OSError):
            os.chown(new, -1, before.st_gid)
            os.chown(new, before.st_uid, -1)
    with contextlib.suppress(OSError):  # Some disks have no permissions.
        shutil.copystat(old, new)
        if new.stat().st_gid != before.st_gid:
            new.chmod(stat.S_IMODE(before.st_mode) & ~stat.S_IRWXG)


def _stage(path: Path, content: Content, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:  # Exclusive: two names may be one file where case is ignored.
        if target.exists():
            _inherit(target, path)
        _write(file, content)
        os.fsync(file.fileno())
    # Readers tell saves apart by this time, and the file system's own clock is too coarse.
    with contextlib.suppress(OSError):
        os.utime(path, ns=(time.time_ns(),) * 2)


def _discard(staging: Path) -> None:
    with contextlib.suppress(OSError):
        for _, staged, _ in _entries(staging):
            staged.unlink(missing_ok=True)
    shutil.rmtree(staging, ignore_errors=True)


def _clear_abandoned(folder: Path) -> None:
    for left in folder.glob(_STAGING + "*"):
        with contextlib.suppress(OSError):
            age = time.time() - left.stat().st_mtime
            if age > _ABANDONED_AFTER_SECONDS and not left.is_symlink():
                _discard(left)


def _commit(staging: Path) -> None:
    """The rename fails while another save's journal holds files, so that one is finished first."""
    journal = staging.with_name(_JOURNAL + "current")
    _sync(staging)
    for attempts_left in range(1000, -1, -1):
        finish_saves(staging.parent)
        try:
            os.rename(staging, journal)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY) or not attempts_left:
                raise
        else:
            return _sync(staging.parent)


def _replace_all(folder: Path, contents: Mapping[Path, Content]) -> None:
    stamp = f"{time.time_ns()}-{secrets.token_hex(4)}"
    staging = folder / (_STAGING + stamp)
    _clear_abandoned(folder)
    try:
        staging.mkdir(parents=True)
        for target, content in contents.items():
            _check_target(folder, target)
            if target.is_symlink():
                marker = staging / (_LINKED + stamp) / target.relative_to(folder)
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()
                staged, real = _behind(target, _LINKED + stamp)
            else:
                staged, real = staging / target.relative_to(folder), target
            _stage(staged, content, real)
        _commit(staging)
    finally:
        _discard(staging)
    finish_saves(folder)


def _is_stream(target: Path) -> bool:
    """Whether it is a pipe or a device, which must be written into and not replaced."""
    return os.path.exists(target) and not (target.is_file() or target.is_dir())


def save_files(folder: Path, files: Mapping[str, Content]) -> None:
    """Write these files into `folder`: all of them, or none. Its other files stay.

    A file that is replaced keeps its permissions, a link stays a link, and a pipe or a device is
    written into.
    """
    contents = {inside(folder, name): content for name, content in files.items()}
    if len(contents) < len(files):
        raise FileError(f"cannot save into {folder}: two of the names lead to the same file")
    shown = next(iter(contents)) if 0 < len(files) <= 3 else folder
    streams = {target: contents.pop(target) for target in list(contents) if _is_stream(target)}
    try:
        for target, content in streams.items():
            with target.open("wb") as file:
                _write(file, content)
        if len(contents) == 1 and (link := next(iter(contents))).is_symlink():
            real = Path(os.path.realpath(link))
            folder, contents = real.parent, {real: contents[link]}
        if contents or not streams:
            _replace_all(folder, contents)
    except OSError as error:
        raise FileError(
            f"cannot save {shown}: {error.strerror or error}",
            details=() if streams else ["what was saved there before is unchanged"],
            fix=_FIXES.get(error.errno or 0),
        ) from None


def save_file(path: Path, content: Content) -> None:
    """Write one file, all or nothing."""
    save_files(path.parent, {path.name: content})
