"""What the data sets share: reading an archive without unpacking it, and numbering words."""

import tarfile
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from refluid.errors import FileError

Word = TypeVar("Word")


def members(path: str, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
    """The name and content of each wanted file of a tar archive, in one pass over it."""
    try:
        with tarfile.open(path) as archive:
            for entry in archive:
                if wanted(entry.name) and (file := archive.extractfile(entry)):
                    yield entry.name, file.read()
    except (tarfile.TarError, EOFError):
        raise FileError(
            f"{path} is not a whole tar archive", fix="delete it, and run again"
        ) from None


def member(path: str, ending: str) -> bytes:
    """The first file whose name ends so."""
    for _, content in members(path, lambda name: name.endswith(ending)):
        return content
    raise FileError(f"{path} holds no file `{ending}`")


def numbered(words: Iterable[Word]) -> dict[Word, int]:
    return {word: index for index, word in enumerate(words)}


def sentence_pairs(content: bytes) -> Iterator[tuple[list[str], list[str]]]:
    """The words on each side of the lines that hold one tab."""
    for line in content.decode().split("\n"):
        if len(sides := line.strip().split("\t")) == 2:
            yield sides[0].split(), sides[1].split()
