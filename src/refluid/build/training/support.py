"""What optimizers, clipping and decay share: they work under any builder."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeAlias

from refluid.errors import ProgramError
from refluid.ir import (
    Block,
    OpRole,
    Variable,
    current_builder,
    in_dygraph_mode,
)

# A parameter, and its gradient or None. Any: imperative tensors have methods that Variables lack.
Pair: TypeAlias = tuple[Any, Any]


def current_block() -> Block:
    return current_builder().block


@contextlib.contextmanager
def training_only(role: OpRole = OpRole.Optimize) -> Iterator[None]:
    """Mark the operators of this block as ones that `clone(for_test=True)` drops."""
    with current_block().program.role_guard(role):
        yield


def require_static(what: str) -> None:
    if in_dygraph_mode():
        raise ProgramError(
            f"{what} works on a Program, so it cannot be used in imperative mode",
            fix="use it outside fluid.dygraph.guard(), or after paddle.enable_static()",
        )


def number_or_tensor(name: str, value: float | Variable) -> dict[str, Any]:
    """An argument for `emit`, for a kernel that has the attribute `name` and the slot `name_tensor`."""
    return {f"{name}_tensor" if isinstance(value, Variable) else name: value}


def shared(variable: Variable, name: str | None = None) -> Variable:
    """Declare another program's persistable variable in this one, or one like it called `name`."""
    block = current_block().program.global_block()
    return block.create_var(name=name or variable.name, spec=variable.spec, persistable=True)
