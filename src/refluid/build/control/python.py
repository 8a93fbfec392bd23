"""Layers that leave the program as it runs: the user's own functions, printing and assertions."""

from collections.abc import Callable, Sequence
from typing import Any

from refluid.build.control.blocks import require_callable, require_condition
from refluid.build.structures import flatten
from refluid.build.support import layer_name
from refluid.errors import ArgumentError
from refluid.ir import Variable, emit, emit_all
from refluid.ops.control import python as ops

__all__ = ["Assert", "Print", "py_func"]

Variables = Variable | Sequence[Variable] | None


def _listed(variables: Variables) -> list[Variable]:
    return [] if variables is None else flatten(variables)


def _register(function: Callable[..., Any], what: str) -> int:
    ops.FUNCTIONS.append(require_callable(function, f"the `{what}` of py_func"))
    return len(ops.FUNCTIONS) - 1


def py_func(
    func: Callable[..., Any],
    x: Variables,
    out: Variables,
    backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: Variables = None,
) -> Variables:
    """Compute `out`, which the user has declared, by calling `func` on the LoDTensors of `x`.

    `backward_func` is given `x`, `out` and the gradients of `out`, less the variables to skip, and
    returns the gradients of `x`.
    """
    inputs, outputs = _listed(x), _listed(out)
    skipped = [variable.name for variable in _listed(skip_vars_in_backward_input)]
    for name in skipped if backward_func else ():
        if name not in (variable.name for variable in inputs + outputs):
            raise ArgumentError(f"py_func cannot skip `{name}`, which is in neither `x` nor `out`")
    index = _register(func, "func")
    ops.USES[index] = [variable.name for variable in inputs + outputs]
    emit_all(
        ops.py_func,
        inputs,
        forward_callable_id=index,
        forward_callable_name=ops.function_name(func),
        backward_callable_id=_register(backward_func, "backward_func") if backward_func else -1,
        backward_skip_vars=skipped,
        into={"Out": outputs},
    )
    return out


vars(py_func).update(
    registered_func=ops.FUNCTIONS.__getitem__, registered_func_num=ops.FUNCTIONS.__len__
)


def Print(
    input: Variable,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
    *,
    print_tensor_layout: bool = False,
) -> Variable:
    """Print the first `summarize` values of `input` in the first `first_n` runs; -1 means all.

    Gives a copy of `input`. Compute on with that, and its gradient is printed too.
    """
    return emit(
        ops.print_,
        input,
        first_n=first_n,
        message=message,
        summarize=summarize,
        print_tensor_name=print_tensor_name,
        print_tensor_type=print_tensor_type,
        print_tensor_shape=print_tensor_shape,
        print_tensor_lod=print_tensor_lod,
        print_tensor_layout=print_tensor_layout,
        print_phase=print_phase.upper(),
        name=layer_name(f"print_{getattr(input, 'name', '')}"),
    )


def Assert(
    cond: Variable, data: Variables = None, summarize: int = 20, name: str | None = None
) -> None:
    """Fail the run unless `cond` is true, and show the first `summarize` values of each of `data`."""
    condition = require_condition(cond, "the condition of Assert")
    emit_all(ops.assert_, condition, _listed(data), summarize=summarize)
