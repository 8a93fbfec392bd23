"""While loops."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from refluid.build.control import blocks, immediate
from refluid.build.structures import copy_nest, flatten, pack_sequence_as, require_alike
from refluid.errors import ArgumentError
from refluid.ir import Mode, Variable, as_list, current_builder, emit, emit_all
from refluid.ops.control import blocks as ops
from refluid.ops.tensor.creation import assign, fill_constant

__all__ = ["While", "while_loop"]


class While:
    """Runs its block again and again while `cond` is true. The block must update `cond`.

    Variables that the block makes last one turn; it gives results by writing to outer ones.
    """

    def __init__(self, cond: Variable, is_test: bool = False, name: str | None = None) -> None:
        self.cond_var = blocks.require_condition(cond, "the condition of a While")
        self.is_test = is_test

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        """The layers inside the `with` block are the loop's body. They must update the condition."""
        with blocks.sub_block() as body:
            yield
        into: dict[str, Any] = {
            "Out": blocks.outer_outputs(body),
            "StepScopes": blocks.step_scopes(),
        }
        inputs = blocks.outer_inputs(body)
        emit_all(ops.while_, self.cond_var, inputs, sub_block=body, is_test=self.is_test, into=into)


def assign_together(values: Sequence[Any], targets: Sequence[Variable]) -> None:
    """As `a, b = b, a` does: every value is read before any target changes."""
    names = [target.name for target in targets]
    sources = []
    for index, (value, target) in enumerate(zip(values, targets, strict=True)):
        if not isinstance(value, Variable):
            value = emit(fill_constant, shape=[1], dtype=target.dtype, value=value)
        sources.append(emit(assign, value) if value.name in names[:index] else value)
    for source, target in zip(sources, targets, strict=True):
        if source.name != target.name:
            emit(assign, source, into=target)


@immediate.or_at_once(immediate.while_loop)
def while_loop(
    cond: Callable[..., Variable],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> Sequence[Any]:
    """`while cond(*loop_vars): loop_vars = body(*loop_vars)`. The variables change in place.

    Args:
        cond: a function that gives a boolean of one element.
        body: a function that gives the next values, with the same shapes and types.
        loop_vars: a list of the first values.
        is_test: changes no result.

    Returns:
        The last values, as a list.
    """
    blocks.require_callable(cond, "the `cond` of while_loop")
    blocks.require_callable(body, "the `body` of while_loop")
    if not isinstance(loop_vars, list | tuple) or not loop_vars:
        raise ArgumentError("while_loop needs `loop_vars` as a list of one or more Variables")
    targets = [blocks.require_variable(v, "each of loop_vars") for v in flatten(loop_vars)]
    if current_builder().mode is Mode.TRACING:  # Imperative code keeps the first values.
        targets = [emit(assign, target) for target in targets]
        loop_vars = pack_sequence_as(loop_vars, targets)
    running = blocks.require_condition(cond(*loop_vars), "the result of while_loop's `cond`")
    with While(running, is_test, name).block():
        results = body(*copy_nest(loop_vars))
        results = as_list(results)
        require_alike(loop_vars, results, "loop_vars and what the body of while_loop returns")
        assign_together([*flatten(results), cond(*results)], [*targets, running])
    return loop_vars
