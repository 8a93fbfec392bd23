"""Saving and loading chosen variables: a file for each, or one file for all."""

import io
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from refluid.errors import ArgumentError, FileError, ProgramError, listing, warn
from refluid.formats.content import not_found
from refluid.formats.saving import save_files
from refluid.formats.snapshots import from_one_save, is_file, settle
from refluid.formats.tensors import Stored, write_tensors
from refluid.formats.weights import Layout, read_weights, weight_files
from refluid.io.locating import locate_weights
from refluid.io.matching import match
from refluid.io.state import (
    PathLike,
    as_path,
    as_program,
    assign,
    collect,
    device_of,
    holding_tensors,
    is_parameter,
    is_persistable,
    scope_of,
)
from refluid.ir import Program, Variable

Predicate = Callable[[Variable], object]


def _chosen(
    program: Any, given: Iterable[Variable] | None, predicate: Predicate | None
) -> list[Variable]:
    return holding_tensors(
        filter(predicate, as_program(program).list_vars()) if given is None else given
    )


def _path(dirname: PathLike | None, filename: Any) -> Path:
    folder = as_path("" if dirname is None else dirname, "dirname")
    return (
        folder
        if filename is None
        else Path(os.path.normpath(folder), as_path(filename, "filename"))
    )


def save_vars(
    executor: Any,
    dirname: PathLike | None,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: PathLike | None = None,
) -> bytes | None:
    """Save `vars`, or those that `predicate` picks, all or nothing. With no path, give the bytes."""
    device_of(executor)
    scope = scope_of(as_program(main_program))
    tensors = collect(_chosen(main_program, vars, predicate), scope)
    if not tensors:
        if vars is None and scope.cells and not _chosen(main_program, None, is_persistable):
            raise ProgramError(
                "nothing would be saved: this program has no weights, though the scope holds some",
                fix="pass the program that the network was built in, as main_program",
            )
        warn("nothing was saved: no variable of the program was chosen")
        return None
    if dirname is None and filename is None:
        write_tensors((tensors[name] for name in sorted(tensors)), file := io.BytesIO())
        return file.getvalue()
    path = _path(dirname, filename)
    folder, name = (path, None) if filename is None else (path.parent, path.name)
    save_files(folder, weight_files(tensors, name))
    return None


def save_params(
    executor: Any,
    dirname: PathLike | None,
    main_program: Program | None = None,
    filename: PathLike | None = None,
) -> bytes | None:
    """Save the parameters, without optimizer state."""
    return save_vars(executor, dirname, main_program, None, is_parameter, filename)


def save_persistables(
    executor: Any,
    dirname: PathLike | None,
    main_program: Program | None = None,
    filename: PathLike | None = None,
) -> bytes | None:
    """Save all that training needs to go on: parameters, optimizer state and counters."""
    return save_vars(executor, dirname, main_program, None, is_persistable, filename)


def _refuse_if_meant(path: Path, program: Program) -> None:
    """No variable was chosen. That is harmless only while the folder holds no checkpoint yet."""
    if not (os.path.exists(path) or os.path.exists(f"{path}.pdparams")):
        raise not_found(path)
    weights = locate_weights(path)
    if not (weights.named or weights.unnamed):
        return
    names = [variable.name for variable in _chosen(program, None, is_persistable)]
    if not names:
        fix = "pass the program that the network was built in, as main_program"
    elif weights.layout != Layout.FOLDER and any(map(weights.find, names)):
        fix = (
            "these weights are in one file, not a file each: "
            "use fluid.set_program_state(program, fluid.load_program_state(path))"
        )
    else:
        fix = None
    raise FileError(
        f"nothing would be loaded from {weights.what}: no variable of the program was chosen",
        details=[
            f"the checkpoint has {listing(weights.named, 3) or 'tensors without names'}",
            f"the program has {listing(names, 3) or 'no weights'}",
        ],
        fix=fix,
    )


@from_one_save
def _read_chosen(
    source: Path | bytes,
    program: Program,
    given: list[Variable] | None,
    predicate: Predicate | None,
) -> dict[str, Stored]:
    if isinstance(source, Path):
        settle(source)
        if given is None and predicate not in (is_parameter, is_persistable):
            # The usual predicate asks whether a file exists, and a save may change the answer.
            for variable in filter(is_persistable, program.list_vars()):
                is_file(source / variable.name)
    if variables := _chosen(program, given, predicate):
        if isinstance(source, bytes):
            return match(variables, read_weights(source))
        return match(variables, locate_weights(source, variables))
    if given is None and isinstance(source, Path):
        _refuse_if_meant(source, program)
    warn("nothing was loaded: no variable of the program was chosen")
    return {}


def load_vars(
    executor: Any,
    dirname: PathLike | None,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: PathLike | bytes | None = None,
) -> None:
    """Load `vars`, or those that `predicate` picks, from any layout. A failed load changes nothing."""
    device, program = device_of(executor), as_program(main_program)
    if dirname is None and filename is None:
        raise ArgumentError("there is nothing to load from: `dirname` and `filename` are both None")
    source = (
        filename if dirname is None and isinstance(filename, bytes) else _path(dirname, filename)
    )
    found = _read_chosen(source, program, None if vars is None else list(vars), predicate)
    assign(found, scope_of(program), device)


def load_params(
    executor: Any,
    dirname: PathLike | None,
    main_program: Program | None = None,
    filename: PathLike | bytes | None = None,
) -> None:
    """Load the parameters."""
    load_vars(executor, dirname, main_program, None, is_parameter, filename)


def load_persistables(
    executor: Any,
    dirname: PathLike | None,
    main_program: Program | None = None,
    filename: PathLike | bytes | None = None,
) -> None:
    """Load the parameters, and the optimizer state if it is there."""
    load_vars(executor, dirname, main_program, None, is_persistable, filename)
