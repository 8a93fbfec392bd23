"""`to_static`: a function that is traced once for each kind of input, and then runs as a Program."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from refluid.build.noise import mode
from refluid.eager.creation import to_tensor
from refluid.eager.layer import Layer
from refluid.eager.tensor import Tensor
from refluid.errors import ArgumentError, ShapeError
from refluid.ir import (
    BlockBuilder,
    Mode,
    Spec,
    Variable,
    building,
    current_builder,
    in_dygraph_mode,
)
from refluid.jit.running import Runner
from refluid.jit.tracing import Input, Trace, TraceBuilder, bound, leaves, nested, trace


def as_input(given: Any) -> Any:
    """An InputSpec, a tensor or an array as an Input. Anything else is a constant."""
    if isinstance(given, Variable):
        return Input(given.spec)
    if hasattr(given, "shape") and hasattr(given, "dtype") and not np.isscalar(given):
        return Input(Spec.of(given.shape, given.dtype), getattr(given, "name", None))
    return given


def _fitted(actual: Any, declared: Any) -> Any:
    """The declared Input in the place of each actual one."""
    if isinstance(actual, dict) and isinstance(declared, dict):
        return {key: _fitted(item, declared.get(key)) for key, item in actual.items()}
    if isinstance(actual, list | tuple) and isinstance(declared, list | tuple):
        return type(actual)([*map(_fitted, actual, declared), *actual[len(declared) :]])
    if not (isinstance(actual, Input) and isinstance(declared, Input)):
        return actual
    given, wanted = actual.spec, declared.spec
    if given.ndim != wanted.ndim:
        raise ShapeError(f"the function is given {given}, but its InputSpec says {wanted}")
    sizes = (size and have for size, have in zip(wanted.shape, given.shape, strict=True))
    return Input(given.with_shape(sizes), declared.name)


def _key(leaf: Any) -> Any:
    plain = isinstance(leaf, Input | str | bytes | int | float | None)
    return (type(leaf), leaf) if plain else id(leaf)


class StaticFunction:
    """What `to_static` gives. Python's side effects happen only while it is traced."""

    def __init__(self, function: Callable[..., Any], input_spec: Any = None) -> None:
        if not isinstance(input_spec, list | tuple | None):
            raise ArgumentError(f"`input_spec` must be a list, but it is {input_spec!r:.60}")
        functools.update_wrapper(self, function)
        self.dygraph_function, self._input_spec = function, input_spec
        self._traces: dict[str, tuple[Trace, Runner, Any]] = {}
        self._latest: inspect.BoundArguments | None = None

    def __get__(self, instance: Any, owner: type | None = None) -> "StaticFunction":
        if instance is None:
            return self
        methods: dict[str, StaticFunction] = vars(instance).setdefault("_static_methods", {})
        name = self.dygraph_function.__qualname__
        if name not in methods:
            methods[name] = StaticFunction(
                self.dygraph_function.__get__(instance), self._input_spec
            )
        return methods[name]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_traces": {}}  # They hold this layer's tensors, not its copy's.

    @property
    def layer(self) -> Layer | None:
        owner = getattr(self.dygraph_function, "__self__", None)
        return owner if isinstance(owner, Layer) else None

    def arguments(self, input_spec: Sequence[Any] | None = None) -> inspect.BoundArguments:
        """What to trace with: these inputs, or the declared ones, or those of the latest call."""
        chosen = self._input_spec if input_spec is None else input_spec
        if chosen is not None:
            return bound(self.dygraph_function, nested(list(chosen), as_input), {})
        if self._latest is None:
            raise ArgumentError(
                "cannot trace a function whose inputs are not known",
                fix="pass input_spec=[paddle.static.InputSpec([None, ...], 'float32')]",
            )
        return self._latest

    @property
    def concrete_program(self) -> Trace:
        return trace(self.dygraph_function, self.arguments(), self.layer)

    @property
    def main_program(self) -> Any:
        return self.concrete_program.main_program

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self.dygraph_function
        if not in_dygraph_mode():
            traced = current_builder().mode is Mode.TRACING
            with contextlib.nullcontext() if traced else building(_InProgram()):
                return function(*args, **kwargs)
        args, kwargs = nested(
            (args, kwargs), lambda v: to_tensor(v) if type(v) is np.ndarray else v
        )
        given = bound(function, args, kwargs)
        declared = _fitted(nested(given.args, as_input), nested(self._input_spec, as_input))
        self._latest = arguments = bound(function, declared, nested(given.kwargs, as_input))
        layers = [] if self.layer is None else self.layer.sublayers(include_self=True)
        modes = [mode.training, *(layer.training for layer in layers)]
        key = repr((nested(dict(arguments.arguments), _key), modes))
        if key not in self._traces:
            found = trace(function, arguments, self.layer)
            names = [[variable.name for variable in end] for end in (found.inputs, found.outputs)]
            runner = Runner(found.main_program, names[0], names[1], found.captured)
            self._traces[key] = found, runner, arguments  # The arguments keep the key's ids alive.
        found, runner, _ = self._traces[key]
        results = iter(runner(leaves(dict(given.arguments), Tensor)))
        return nested(found.returned, lambda v: next(results) if isinstance(v, Variable) else v)


class _InProgram(TraceBuilder):
    """For a call in static mode: it adds to the current Program, and refuses control flow too."""

    declare = BlockBuilder.declare


def to_static(function: Any = None, input_spec: Any = None, build_strategy: Any = None) -> Any:
    """Have a function, a method or a Layer's `forward` run as a traced Program."""
    if function is None:
        return functools.partial(to_static, input_spec=input_spec)
    target = function.forward if isinstance(function, Layer) else function
    static = StaticFunction(getattr(target, "dygraph_function", target), input_spec)
    if not isinstance(function, Layer):
        return static
    function.forward = static  # type: ignore[method-assign]
    return function


def declarative(func: Any = None, input_spec: Any = None) -> Any:
    """Fluid's name for `to_static`."""
    return to_static(func, input_spec)


def not_to_static(func: Any = None) -> Any:
    """Paddle leaves such a function's source alone. Tracing rewrites none, so this does nothing."""
    return not_to_static if func is None else func
