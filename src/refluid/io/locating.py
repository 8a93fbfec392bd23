"""Which files a checkpoint's path means: users give files, folders and prefixes alike."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from refluid.errors import FileError, listing
from refluid.formats.content import Format, files_in, identify, not_found
from refluid.formats.snapshots import from_one_save, is_file, settle
from refluid.formats.weights import LAYOUTS, Layout, Weights, read_weights
from refluid.io.state import is_parameter
from refluid.ir import Variable

_CHECKPOINT = (".pdparams", ".pdopt", ".pdmodel")


def prefix_of(path: Path) -> Path:
    return path.with_suffix("") if path.suffix in _CHECKPOINT else path


def _one_file_in(folder: Path, variables: Sequence[Variable]) -> Path:
    """The folder itself, unless it has none of the variables and one file that may hold them all."""
    held = read_weights(folder).named
    if any(variable.name in held for variable in variables):
        return folder
    files = [
        file
        for file, kind in files_in(folder).items()
        if kind in LAYOUTS
        and file.suffix not in (".pdopt", ".info")
        and (kind != Format.TENSORS or _holds_several(file))
    ]
    if len(files) > 1:
        raise FileError(
            f"{folder} holds several checkpoints: {listing(file.name for file in files)}",
            fix="name one, in the path or with `filename`",
        )
    return files[0] if files else folder


def _holds_several(stream: Path) -> bool:
    return len(read_weights(stream).unnamed) > 1


def find_checkpoint(
    path: Path, variables: Sequence[Variable] = (), prefix_first: bool = False
) -> Path:
    """The file or folder with the weights."""
    settle(path)
    settle(prefix_of(path).parent)
    prefixed = [Path(f"{prefix_of(path)}{suffix}") for suffix in (".pdparams", ".pdiparams")]
    if prefix_first and os.path.isfile(prefixed[0]):
        return prefixed[0]
    if os.path.isdir(path):
        return _one_file_in(path, variables)
    exact = [] if os.path.isfile(path) and identify(path) == Format.GRAPH else [path]
    for candidate in [*exact, *prefixed, path]:
        if os.path.exists(candidate):
            return candidate
    if os.path.isfile(state := f"{prefix_of(path)}.pdopt"):
        raise FileError(
            f"{prefixed[0]} does not exist: there is only {state}, an optimizer's state",
            fix="put the checkpoint's .pdparams file beside it",
        )
    raise not_found(path)


@from_one_save
def locate_weights(
    path: Path, variables: Sequence[Variable] = (), prefix_first: bool = False
) -> Weights:
    """The weights, and the `.pdopt` beside them unless only parameters are wanted."""
    found = find_checkpoint(path, variables, prefix_first)
    weights, beside = read_weights(found), Path(f"{prefix_of(found)}.pdopt")
    only_parameters = bool(variables) and all(map(is_parameter, variables))
    if weights.layout != Layout.PICKLE or only_parameters or not is_file(beside):
        return weights
    state = read_weights(beside)
    return dataclasses.replace(
        weights, named={**state.named, **weights.named}, keys={**state.keys, **weights.keys}
    )
