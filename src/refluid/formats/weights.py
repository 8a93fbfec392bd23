"""Tensors in any of the layouts that people keep them in."""

import enum
import functools
import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from refluid.errors import FileError
from refluid.formats.content import Format, describe_file, identify, identify_bytes, opened
from refluid.formats.foreign import read_npz, read_safetensors, write_npz, write_safetensors
from refluid.formats.limits import Damage
from refluid.formats.pickling import write_pickle
from refluid.formats.saving import HIDDEN, Content, inside
from refluid.formats.snapshots import is_file, settle
from refluid.formats.state_dicts import parse_object, split_state
from refluid.formats.tensors import Stored, is_tensor, read_tensors, write_tensors


class Layout(enum.StrEnum):
    FOLDER = "folder"  # One file for each variable.
    COMBINED = "combined"  # One file, in the order of the sorted names, which it does not hold.
    PICKLE = "pickle"
    NPZ = "npz"
    SAFETENSORS = "safetensors"


LAYOUTS = {
    Format.FOLDER: Layout.FOLDER,
    Format.TENSORS: Layout.COMBINED,
    Format.PICKLE: Layout.PICKLE,
    Format.NPZ: Layout.NPZ,
    Format.SAFETENSORS: Layout.SAFETENSORS,
}


@dataclass(frozen=True, slots=True)
class Weights:
    what: str  # How messages name the source.
    layout: Layout
    named: Mapping[str, Stored] = field(default_factory=dict)
    unnamed: Sequence[Stored] = ()
    keys: Mapping[str, str] = field(default_factory=dict)  # A state dict's, by variable's name.
    others: Sequence[str] = ()  # Keys of a pickle that hold something else than a tensor.

    def find(self, name: str) -> Stored | None:
        return self.named.get(name if name in self.named else self.keys.get(name, name))


class _Folder(Mapping[str, Stored]):
    """Reads a file only when it is asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __contains__(self, name: object) -> bool:
        return is_file(inside(self.folder, str(name)))

    def __getitem__(self, name: str) -> Stored:
        if name not in self:
            raise KeyError(name)
        path = inside(self.folder, name)
        if identify(path) != Format.TENSORS:
            raise FileError(
                f"{path} should hold the tensor `{name}`, but it is {describe_file(path)}"
            )
        tensors = read_file(path).unnamed
        if len(tensors) != 1:
            raise Damage(f"it holds {len(tensors)} tensors in place of one").of(path)
        return tensors[0]

    @functools.cached_property
    def names(self) -> list[str]:
        found = []
        for root, folders, files in os.walk(self.folder):
            folders[:] = [name for name in folders if not name.startswith(HIDDEN)]
            paths = (Path(root, name) for name in files)
            found += [p for p in paths if p.is_file() and identify(p) == Format.TENSORS]
        return sorted(path.relative_to(self.folder).as_posix() for path in found)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def _read(file: BinaryIO, layout: Layout, what: str) -> Weights:
    if layout == Layout.COMBINED:
        return Weights(what, layout, unnamed=read_tensors(file, what))
    names: dict[str, str] = {}
    if layout == Layout.PICKLE:
        state, names = split_state(parse_object(file, what), what)
    else:
        state = (read_npz if layout == Layout.NPZ else read_safetensors)(file, what)
    named = {str(key): Stored(value) for key, value in state.items() if is_tensor(value)}
    others = [str(key) for key in state if str(key) not in named]
    return Weights(what, layout, named, keys={n: key for key, n in names.items()}, others=others)


def read_file(path: Path) -> Weights:
    if (kind := identify(path)) not in LAYOUTS:
        raise FileError(f"{path} holds no weights: it is {describe_file(path)}")
    with opened(path) as file:
        return _read(file, LAYOUTS[kind], str(path))


def read_weights(source: Path | bytes) -> Weights:
    """From a folder with a file for each variable, from one file, or from that file's bytes."""
    if isinstance(source, bytes):
        layout = LAYOUTS.get(identify_bytes(source), Layout.COMBINED)
        return _read(io.BytesIO(source), layout, "the parameters in memory")
    if os.path.isdir(settle(source)):
        return Weights(str(source), Layout.FOLDER, _Folder(source))
    return read_file(source)


def file_content(tensors: Mapping[str, Stored], layout: Layout) -> Content:
    """What `save_files` needs to put the tensors in one file."""
    if layout == Layout.COMBINED:
        return functools.partial(write_tensors, [tensors[name] for name in sorted(tensors)])
    write: dict[Layout, Callable[..., None]] = {
        Layout.PICKLE: write_pickle,
        Layout.NPZ: write_npz,
        Layout.SAFETENSORS: write_safetensors,
    }
    return functools.partial(write[layout], {name: t.array for name, t in tensors.items()})


def weight_files(tensors: Mapping[str, Stored], filename: str | None) -> dict[str, Content]:
    """One combined file, or without a `filename` one for each tensor."""
    if filename is not None:
        return {filename: file_content(tensors, Layout.COMBINED)}
    return {name: functools.partial(write_tensors, [tensor]) for name, tensor in tensors.items()}
