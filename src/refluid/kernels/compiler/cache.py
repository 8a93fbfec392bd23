"""Compiled kernels on disk, filed by everything that goes into them.

Numba's own cache looks at the date of one source file, though a kernel inlines code from several.
Here the key is the text of this whole package, so an entry is never stale, and every copy of the
same version shares it. The cache only saves time: what cannot be read or written is compiled anew.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
from pathlib import Path

import llvmlite
import numba

_PACKAGE = Path(__file__).parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Numba's other variables may change the code that it generates.
_HARMLESS_VARIABLES = ("NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS")


def source_digest(package: Path = _PACKAGE) -> str:
    """Changes with the name or the text of any source file, and not with its place or date."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        digest.update(path.relative_to(package).as_posix().encode())
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


_SOURCE = source_digest()


def folder() -> Path:
    """Under `NUMBA_CACHE_DIR` if that is set, or else in the user's cache folder."""
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(root or os.path.expanduser("~/.cache"), "refluid", "kernels", _SOURCE[:16])


def entry(kernel: str, argument_types: str, processor: str) -> Path:
    """The file for one compiled form of a kernel."""
    variables = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith("NUMBA_") and name not in _HARMLESS_VARIABLES
    )
    tools = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    key = repr((_SOURCE, argument_types, processor, tools, variables))
    return folder() / f"{kernel}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"


def read(path: Path) -> bytes | None:
    """None if the entry is missing, unreadable, cut short or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, data = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return data if hashlib.sha256(data).digest() == checksum else None


def write(path: Path, data: bytes) -> None:
    """Keep an entry, whole or not at all. Of two processes that write it, either may win."""
    with contextlib.suppress(OSError):
        if source_digest() != _SOURCE:  # Upgraded under us: the code may be of either version.
            return
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as staging:
            draft = Path(staging, "entry")
            draft.write_bytes(hashlib.sha256(data).digest() + data)
            draft.replace(path)
