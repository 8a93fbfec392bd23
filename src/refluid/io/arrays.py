"""Arrays that people give to commands: .npy files by name, and .npz archives."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from refluid.errors import ArgumentError, FileError
from refluid.formats.content import Format, describe_file, identify, opened
from refluid.formats.foreign import read_npy, read_npz


def read_archive(path: Path) -> dict[str, NDArray[Any]]:
    with opened(path) as file:
        if identify(path) != Format.NPZ:
            raise FileError(
                f"{path} is not an .npz archive: it is {describe_file(path)}",
                fix="save one array for each input, as in numpy.savez(path, image=images)",
            )
        return read_npz(file, str(path))


def read_named_arrays(given: Iterable[str]) -> dict[str, NDArray[Any]]:
    """Each of `given` is NAME=FILE.npy, or an .npz archive of named arrays."""
    arrays: dict[str, NDArray[Any]] = {}
    for item in given:
        name, equals, path = item.partition("=")
        if equals and name and not Path(item).is_file():
            with opened(Path(path)) as file:
                found = {name: read_npy(file, path)}
        elif Path(item).is_file() and identify(Path(item)) == Format.NPZ:
            found = read_archive(Path(item))
        else:
            raise ArgumentError(
                f"the input `{item}` is neither NAME=FILE.npy nor an .npz archive",
                fix="write it as in --input image=cat.npy",
            )
        if twice := arrays.keys() & found.keys():
            raise ArgumentError(f"the input `{min(twice)}` is given twice")
        arrays |= found
    return arrays
