"""Which variables are state, and moving their values between a Scope and files."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import torch

from refluid.errors import ArgumentError, FileError, MissingValueError, listing
from refluid.formats.tensors import Stored
from refluid.ir import Parameter, Program, Variable, VarType, default_main_program
from refluid.runtime.executor import ORIGIN
from refluid.values import Ragged, Scope, dense, global_scope, to_torch

PathLike: TypeAlias = str | os.PathLike[str]

_NOT_STATE = (VarType.FEED_MINIBATCH, VarType.FETCH_LIST, VarType.READER)


def is_parameter(var: Variable) -> bool:
    return isinstance(var, Parameter)


def is_persistable(var: Variable) -> bool:
    return var.persistable and var.type not in _NOT_STATE


def is_belong_to_optimizer(var: Variable) -> bool:
    """Whether `fluid.save` puts it in the `.pdopt` file: all state that is not a parameter."""
    return is_persistable(var) and not (is_parameter(var) or var.need_check_feed)


def get_program_parameter(program: Program) -> list[Variable]:
    return list(filter(is_parameter, as_program(program).list_vars()))


def get_program_persistable_vars(program: Program) -> list[Variable]:
    return list(filter(is_persistable, as_program(program).list_vars()))


def as_program(given: Any) -> Program:
    """The default main program for None, and a CompiledProgram's own."""
    program = default_main_program() if given is None else getattr(given, "_program", given)
    if not isinstance(program, Program):
        is_layer = hasattr(given, "state_dict") and hasattr(given, "sublayers")
        raise ArgumentError(
            f"needs a Program, but was given a {type(given).__name__}",
            fix="for a Layer, use paddle.save(layer.state_dict(), path) and "
            "layer.set_state_dict(paddle.load(path))"
            if is_layer
            else None,
        )
    return program


def scope_of(program: Program) -> Scope:
    """Where the program's values are."""
    return global_scope().seen_by(ORIGIN.of(program))


def as_path(given: object, argument: str) -> Path:
    if not isinstance(given, str | bytes | os.PathLike):
        raise ArgumentError(
            f"`{argument}` must be a path, but it is "
            + ("None" if given is None else f"a {type(given).__name__}"),
            fix=None if given is None else "check the order of the arguments",
        )
    if "\0" in (path := os.fsdecode(given)):
        raise FileError(
            f"{path!r} cannot be a path: it holds the character that Python makes of \\0",
            fix="write the path with forward slashes, or as a raw string: r'...'",
        )
    return Path(path)


def holding_tensors(variables: Iterable[Variable]) -> list[Variable]:
    """Those that a file can hold, each name once."""
    found: dict[str, Variable] = {}
    for variable in variables:
        if not isinstance(variable, Variable):
            raise ArgumentError(
                f"needs a list of Variables, but it holds {variable!r:.60}",
                fix="get each with program.global_block().var(name)",
            )
        if variable.type in (VarType.LOD_TENSOR, VarType.SELECTED_ROWS):
            found.setdefault(variable.name, variable)
    return list(found.values())


def to_stored(value: Any) -> Stored:
    """May share the value's memory."""
    data = dense(value).detach()
    bits = data.view(torch.uint16) if data.dtype == torch.bfloat16 else data
    return Stored(bits.numpy(force=True), value.lod if isinstance(value, Ragged) else None)


def to_value(stored: Stored, device: torch.device) -> torch.Tensor | Ragged:
    """May share the array's memory."""
    bits = to_torch(stored.array)
    data = (bits.view(torch.bfloat16) if bits.dtype == torch.uint16 else bits).to(device)
    return Ragged(data, stored.lod) if stored.lod else data


def collect(variables: Iterable[Variable], scope: Scope) -> dict[str, Stored]:
    values = {variable.name: scope.read(variable.name) for variable in holding_tensors(variables)}
    if missing := [name for name, value in values.items() if value is None]:
        raise MissingValueError(
            f"cannot save {listing(missing)}: the scope holds no value for "
            + ("it" if len(missing) == 1 else "them"),
            fix="run the startup program first, and save inside the scope_guard that you trained in",
        )
    return {name: to_stored(value) for name, value in values.items()}


def assign(tensors: Mapping[str, Stored], scope: Scope, device: torch.device | None) -> None:
    """All or nothing. Without a `device`, each value goes where its old one is."""

    def home(name: str) -> torch.device:
        old = scope.read(name)
        return dense(old).device if isinstance(old, torch.Tensor | Ragged) else torch.device("cpu")

    values, seen = {}, set()
    for name, stored in tensors.items():
        # A file may hold one array under two names, and updates are made in place.
        own = Stored(stored.array.copy(), stored.lod) if id(stored.array) in seen else stored
        seen.add(id(stored.array))
        values[name] = to_value(own, device or home(name))
    for name, value in values.items():
        scope.write(name, value, is_loaded=True)


def device_of(executor: Any) -> torch.device | None:
    if executor is not None and not hasattr(executor, "run"):
        raise ArgumentError(
            f"`executor` must be an Executor, but it is a {type(executor).__name__}",
            fix="check the order of the arguments",
        )
    device: torch.device | None = getattr(getattr(executor, "place", None), "device", None)
    return device
