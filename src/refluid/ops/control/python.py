"""Operators that leave the program: the user's own functions, printing and assertions."""

import functools
import inspect
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from refluid.errors import ArgumentError, ProgramError, ShapeError, UnsupportedError
from refluid.ir import GRAD_SUFFIX, Operator, as_list
from refluid.kernels.autograd import Function
from refluid.kernels.gates import plain_kernels
from refluid.ops.context import Run
from refluid.ops.control.blocks import as_declared, one_value
from refluid.ops.define import operator
from refluid.ops.shapes import same
from refluid.ops.support import fluid_dtype
from refluid.values import LoDTensor, Ragged, dense, to_torch

# A program holds a function's index here, since no file can hold the function.
FUNCTIONS: list[Callable[..., Any]] = []
USES: dict[int, list[str]] = {}  # For a forward function's index, the variables that it was given.


def function_name(function: Callable[..., Any]) -> str:
    """What a saved model knows a function by, since its index differs between processes."""
    if isinstance(function, functools.partial):
        return function_name(function.func)
    return str(getattr(function, "__qualname__", type(function).__qualname__))


def _of_saved_model(index: int, name: str, variables: list[str]) -> int:
    """The index that the function has in this process. Paddle's own files give no `name`."""
    if name:
        found = [i for i in USES if function_name(FUNCTIONS[i]) == name]
        if name.endswith("<lambda>") or len({id(FUNCTIONS[i]) for i in found}) > 1:
            found = [i for i in found if USES[i] == variables]
    else:
        found = [i for i in USES if i == index and USES[i] == variables]
    if not found:
        raise ProgramError(
            f"calls the Python function{f' `{name}`' if name else ''} that it was built with, "
            "which this process has not given to py_func: a saved model holds no code",
            fix="build the network in this process, and load only its parameters",
        )
    return index if index in found else found[-1]


def _with_data(value: Tensor | Ragged, data: Tensor) -> Tensor | Ragged:
    return value.with_data(data) if isinstance(value, Ragged) else data


def _shown_to_user(value: Tensor | Ragged | None) -> LoDTensor | None:
    return None if value is None else LoDTensor.holding(_with_data(value, dense(value).detach()))


def _taken_from_user(result: Any, device: torch.device) -> Tensor | Ragged | None:
    if result is None:
        return None
    value = result.value if isinstance(result, LoDTensor) else to_torch(result)
    return None if value is None else _with_data(value, dense(value).to(device, copy=True))


def _takes_nothing(function: Callable[..., Any]) -> bool:
    return inspect.isfunction(function) and not inspect.signature(function).parameters


def _call(
    index: int, arguments: Sequence[Tensor | Ragged | None], wanted: int, device: torch.device
) -> list[Tensor | Ragged | None]:
    if not 0 <= index < len(FUNCTIONS):
        raise ProgramError(
            "calls a Python function that this process has not defined: a saved model holds none",
            fix="build the network in this process, and load only its parameters",
        )
    function = FUNCTIONS[index]
    returned = function() if _takes_nothing(function) else function(*map(_shown_to_user, arguments))
    results = as_list(returned)
    if wanted and len(results) != wanted:
        raise ArgumentError(
            f"needs {wanted} results from {getattr(function, '__name__', function)}, "
            f"but it returns {len(results)}",
            fix="return one array for each of `out`, and from backward_func one for each of `x`",
        )
    return [_taken_from_user(result, device) for result in results[:wanted]]


class _UserGradient(Function):
    """Ties results that are computed already to their inputs, through the user's derivative."""

    @staticmethod
    def forward(
        ctx: Any, derive: Callable[..., Any], results: Sequence[Tensor], *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.derive = derive
        ctx.set_materialize_grads(False)
        return tuple(result.clone() for result in results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled() and plain_kernels.get():
            raise UnsupportedError(
                "cannot take a second derivative through the backward_func of a py_func",
                fix="write that function with layers",
            )
        return None, None, *ctx.derive(gradients)


def _as_gradients(
    found: Sequence[Tensor | Ragged | None], inputs: Sequence[Tensor], names: Sequence[str]
) -> Iterator[Tensor | None]:
    for gradient, x, name in zip(found, inputs, names, strict=True):
        if gradient is None or not x.requires_grad:
            yield None
        elif dense(gradient).numel() == x.numel():
            yield dense(gradient).reshape(x.shape).to(x.dtype)
        else:
            raise ShapeError(
                f"gets a gradient of the shape {list(dense(gradient).shape)} from the backward_func "
                f"of a py_func, but `{name}` has the shape {list(x.shape)}"
            )


@operator(outputs="*Out", shape_rule=as_declared, lod=None, effect=True)
def py_func(
    x: Sequence[Tensor | Ragged] = (),
    *,
    forward_callable_id: int = 0,
    backward_callable_id: int = -1,
    backward_skip_vars: Sequence[str] = (),
    forward_callable_name: str = "",
    run: Run,
    op: Operator,
) -> Sequence[Tensor | Ragged]:
    """The backward function is given the inputs, the outputs and the outputs' gradients."""
    names, device = op.input("X") + op.output("Out"), run.device
    if op.source is None:
        index = _of_saved_model(forward_callable_id, forward_callable_name, names)
        if backward_callable_id >= 0:  # It is registered right after its forward function.
            backward_callable_id = len(FUNCTIONS) if index + 1 in USES else index + 1
        forward_callable_id = index
    returned = _call(forward_callable_id, x, len(names) - len(x), device)
    results = [result for result in returned if result is not None]
    if len(results) != len(returned):
        raise ArgumentError("gets None from its function", fix="return an array for each of `out`")
    inputs = list(map(dense, x))
    if backward_callable_id < 0 or not (results and any(t.requires_grad for t in inputs)):
        return results
    values = zip(names, [*x, *results], strict=True)
    seen = [value for name, value in values if name not in backward_skip_vars]

    def derive(gradients: Sequence[Tensor | None]) -> Iterator[Tensor | None]:
        given = [
            None if gradient is None else _with_data(result, gradient)
            for result, gradient in zip(results, gradients, strict=True)
        ]
        found = _call(backward_callable_id, [*seen, *given], len(x), device)
        return _as_gradients(found, inputs, names[: len(x)])

    tied = _UserGradient.apply(derive, list(map(dense, results)), *inputs)
    return list(map(_with_data, results, tied))


def _first_values(value: Tensor | Ragged, count: int) -> str:
    numbers = dense(value).reshape(-1)[: None if count < 0 else count].tolist()
    return "[" + " ".join(f"{n:g}" if isinstance(n, float) else str(int(n)) for n in numbers) + "]"


_times_run: weakref.WeakKeyDictionary[Operator, int] = weakref.WeakKeyDictionary()


@operator(shape_rule=same, inert="is_forward", effect=True)
def print_(
    in_: Tensor | Ragged,
    *,
    first_n: int = -1,
    message: str = "",
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = False,
    print_tensor_lod: bool = True,
    print_phase: Literal["FORWARD", "BACKWARD", "BOTH"] = "BOTH",
    op: Operator,
) -> Tensor | Ragged:
    def show(name: str, data: Tensor) -> None:
        lod = in_.lod.offset_lists() if isinstance(in_, Ragged) else []
        facts = [
            ("message", message, message),
            ("lod", lod, print_tensor_lod and lod),
            ("shape", list(data.shape), print_tensor_shape),
            ("layout", "NCHW", print_tensor_layout),
            ("dtype", fluid_dtype(data.dtype).label, print_tensor_type),
            ("data", _first_values(data.to_dense(), summarize), True),
        ]
        lines = [f"  - {label}: {fact}" for label, fact, wanted in facts if wanted]
        print(f"Variable: {name}" if print_tensor_name else "Variable", *lines, sep="\n")

    _times_run[op] = _times_run.get(op, 0) + 1
    if 0 < first_n < _times_run[op]:
        return in_
    name, data = op.inputs["In"][0], dense(in_)
    if print_phase != "BACKWARD":
        show(name, data)
    if print_phase != "FORWARD" and data.requires_grad:
        data = data.view_as(data)
        data.register_hook(lambda gradient: show(name + GRAD_SUFFIX, gradient))
    return _with_data(in_, data)


@operator(outputs="", lod=None, effect=True)
def assert_(
    cond: Tensor, data: Sequence[Tensor] = (), *, summarize: int = -1, op: Operator
) -> None:
    if not one_value(cond, "cond"):
        shown = zip(op.input("Data"), data, strict=True)
        raise ArgumentError(
            "finds that <cond> is false",
            details=[f"`{name}` is {_first_values(value, summarize)}" for name, value in shown],
        )
