"""What optimizers, clipping and decay share: they work under any builder."""

import contextlib
from collections.abc import Iterator
from typing import Any, TypeAlias

from refluid.ir import Block, BlockBuilder, OpRole, current_builder, default_main_program

# A parameter, and its gradient or None. Any: imperative tensors have methods that Variables lack.
Pair: TypeAlias = tuple[Any, Any]


def is_static() -> bool:
    """Whether operators are being appended to a Program, and not run at once."""
    return isinstance(current_builder(), BlockBuilder)


def current_block() -> Block:
    builder = current_builder()
    return builder.block if isinstance(builder, BlockBuilder) else default_main_program().block(0)


@contextlib.contextmanager
def training_only(role: OpRole = OpRole.Optimize) -> Iterator[None]:
    """Mark the operators of this block as ones that `clone(for_test=True)` drops."""
    with current_block().program.role_guard(role):
        yield
