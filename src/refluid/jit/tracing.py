"""Running Python code once on variables, to get the Program that it stands for."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from refluid.eager.builder import EagerBuilder
from refluid.eager.layer import Layer
from refluid.eager.tensor import Tensor
from refluid.errors import ArgumentError
from refluid.ir import (
    BlockBuilder,
    Call,
    Mode,
    Parameter,
    Program,
    Spec,
    Variable,
    building,
    default_main_program,
    emit,
    program_guard,
    unique_name,
)
from refluid.jit.symbols import Traced
from refluid.ops.tensor.creation import assign


def nested(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Lists, tuples and dicts of the same form, with each leaf converted."""
    if isinstance(value, dict):
        return {key: nested(item, convert) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return convert(value)
    items = [nested(item, convert) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


def leaves(value: Any, kind: Any = object) -> list[Any]:
    found: list[Any] = []
    nested(value, found.append)
    return [leaf for leaf in found if isinstance(leaf, kind)]


@dataclass(frozen=True)
class Input:
    """An argument that becomes a feed."""

    spec: Spec
    name: str | None = None


class TraceBuilder(BlockBuilder):
    """Appends operators. A tensor that one uses becomes a persistable variable of the Program."""

    mode = Mode.TRACING

    def __init__(self) -> None:
        super().__init__()
        self.captured: dict[str, Tensor] = {}
        self._variables: dict[int, Variable] = {}

    def lift(self, tensor: Variable) -> Variable:
        if not isinstance(tensor, Tensor):
            return tensor
        if id(tensor) not in self._variables:
            block, name = default_main_program().global_block(), tensor.name
            while block.has_var(name):
                name = unique_name.generate(tensor.name)
            if isinstance(tensor, Parameter):
                variable: Variable = Parameter(block, tensor.shape, tensor.dtype, name=name)
            else:
                variable = Variable(block, name=name, spec=tensor.spec, persistable=True)
            self.captured[name], self._variables[id(tensor)] = tensor, variable
        return self._variables[id(tensor)]

    def _lifted(self, slots: Mapping[str, Sequence[Variable]]) -> dict[str, list[Variable]]:
        return {slot: [*map(self.lift, given)] for slot, given in slots.items()}

    def apply(self, call: Call) -> list[Variable]:
        lifted = call._replace(inputs=self._lifted(call.inputs), into=self._lifted(call.into))
        results = super().apply(lifted)
        for variable in results:
            if type(variable) is Variable:
                variable.__class__ = Traced
            if not torch.is_grad_enabled():
                variable.stop_gradient = True
        return results

    def declare(
        self,
        name: str,
        spec: Spec,
        initialize: Callable[[Variable], object],
        parameter: Mapping[str, Any] | None = None,
    ) -> Variable:
        with building(eager := EagerBuilder()):
            return eager.declare(name, spec, initialize, parameter)


@dataclass
class Trace:
    main_program: Program
    inputs: list[Variable]
    returned: Any  # What the function gave: variables, in its own lists and dicts.
    captured: dict[str, Tensor]

    @property
    def outputs(self) -> list[Variable]:
        return leaves(self.returned, Variable)

    @property
    def parameters(self) -> list[Tensor]:
        return list(self.captured.values())


def bound(function: Callable[..., Any], args: Any, kwargs: Any) -> inspect.BoundArguments:
    try:
        return inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        name = getattr(function, "__qualname__", "the function")
        raise ArgumentError(
            f"the inputs do not fit the arguments of {name}: {error}",
            fix="give one input, or one InputSpec, for each argument",
        ) from None


@contextlib.contextmanager
def _keeping_buffers(layer: Layer | None) -> Iterator[None]:
    """Where `forward` gives a buffer a new tensor, the Program writes to the old one instead."""
    layers = [] if layer is None else layer.sublayers(include_self=True)
    before = [(inner._buffers, *item) for inner in layers for item in inner._buffers.items()]
    try:
        yield
        for store, name, tensor in before:
            if isinstance(tensor, Tensor) and isinstance(store.get(name), Traced):
                emit(assign, store[name], into=tensor)
    finally:
        for store, name, tensor in before:
            store[name] = tensor


def trace(
    function: Callable[..., Any], arguments: inspect.BoundArguments, layer: Layer | None = None
) -> Trace:
    """Each Input among the arguments becomes a feed, which is named after its argument."""
    program, builder, inputs = Program(), TraceBuilder(), list[Variable]()
    block = program.global_block()

    def feeds(argument: str, given: Any) -> Any:
        several = not isinstance(given, Input)

        def declare(leaf: Any) -> Any:
            if not isinstance(leaf, Input):
                return leaf
            name = leaf.name or (f"{argument}_{len(inputs)}" if several else argument)
            if block.has_var(name):
                raise ArgumentError(f"two inputs are both called `{name}`")
            inputs.append(Traced(block, name=name, spec=leaf.spec, is_data=True))
            return inputs[-1]

        return nested(given, declare)

    fed = {name: feeds(name, given) for name, given in arguments.arguments.items()}
    call = inspect.BoundArguments(arguments.signature, fed)  # type: ignore[arg-type,unused-ignore]
    # Operators count their names apart, so that layers made later are named as if untraced.
    names = unique_name.UniqueNameGenerator()
    names.ids.update(unique_name.generator.ids)
    with program_guard(program, Program()), unique_name.guard(names), building(builder):
        for tensor in (*layer.parameters(), *layer.buffers()) if layer is not None else ():
            builder.lift(tensor)
        with torch.enable_grad(), _keeping_buffers(layer):
            returned = function(*call.args, **call.kwargs)
        returned = nested(returned, lambda v: builder.lift(v) if isinstance(v, Tensor) else v)
    return Trace(program, inputs, returned, builder.captured)
