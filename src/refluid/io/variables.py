"""Saving and loading chosen variables: a file for each, or one file for all."""

import io
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from refluid.errors import ArgumentError, warn
from refluid.formats.saving import save_files
from refluid.formats.tensors import write_tensors
from refluid.formats.weights import read_weights, weight_files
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
)
from refluid.ir import Program, Variable
from refluid.values import global_scope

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
    tensors = collect(_chosen(main_program, vars, predicate), global_scope())
    if not tensors:
        warn(
            "nothing was saved: the program has no such variables; is `main_program` the right one?"
        )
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


def load_vars(
    executor: Any,
    dirname: PathLike | None,
    main_program: Program | None = None,
    vars: Iterable[Variable] | None = None,
    predicate: Predicate | None = None,
    filename: PathLike | bytes | None = None,
) -> None:
    """Load `vars`, or those that `predicate` picks, from any layout. A failed load changes nothing."""
    device, variables = device_of(executor), _chosen(main_program, vars, predicate)
    if dirname is None and filename is None:
        raise ArgumentError("there is nothing to load from: `dirname` and `filename` are both None")
    if not variables:
        warn(
            "nothing was loaded: no variable of the program was chosen; check the path and the program"
        )
        return
    if dirname is None and isinstance(filename, bytes):
        weights = read_weights(filename)
    else:
        weights = locate_weights(_path(dirname, filename), variables)
    assign(match(variables, weights), global_scope(), device)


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
