"""Where `emit` sends an operator: to a Block, or to whatever else is the current builder."""

import abc
import contextlib
import contextvars
import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from refluid.errors import ShapeError, user_source
from refluid.ir import unique_name
from refluid.ir.block import Block, named, redeclare
from refluid.ir.defaults import default_main_program, default_startup_program
from refluid.ir.operator import Operator
from refluid.ir.spec import Spec
from refluid.ir.table import AnyOp
from refluid.ir.variable import Parameter, Variable


class Call(NamedTuple):
    """One use of an operator, checked, with everything under Paddle's names."""

    definition: AnyOp
    inputs: Mapping[str, Sequence[Variable]]
    attrs: Mapping[str, Any]
    into: Mapping[str, Sequence[Variable]]  # Outputs that go to variables which exist already.
    name: str | None  # New variables are called `name.tmp_N`.


class Mode(enum.Enum):
    """What becomes of the operators that a layer uses."""

    STATIC = enum.auto()  # They are appended to a Program.
    TRACING = enum.auto()  # The same, but the code was written for imperative mode.
    IMPERATIVE = enum.auto()  # They run at once.


class Builder(abc.ABC):
    """Takes the operators and the persistable variables that layers make."""

    mode: Mode

    @property
    def block(self) -> Block:
        """The block that is being built. In imperative mode nothing is appended to it."""
        return default_main_program().current_block()

    def shortcut(
        self, op: AnyOp, inputs: Sequence[object], attrs: Mapping[str, object]
    ) -> list[Variable] | None:
        """What `apply` would give, straight from `emit`'s unchecked arguments; or None to decline."""
        return None

    def parameters(self) -> Sequence[Variable]:
        """The parameters that have been declared, and still exist."""
        return self.block.program.all_parameters()

    @abc.abstractmethod
    def apply(self, call: Call) -> list[Variable]:
        """Append or run the operator, and give its computed outputs in order."""

    @abc.abstractmethod
    def declare(
        self,
        name: str,
        spec: Spec,
        initialize: Callable[[Variable], object],
        parameter: Mapping[str, Any] | None = None,
    ) -> Variable:
        """Make a persistable variable; with `parameter`, a Parameter that has those options."""


class WrappingBuilder(Builder):
    """Passes everything on to another builder. A subclass overrides the part that it changes."""

    def __init__(self, inner: Builder) -> None:
        self.inner, self.mode = inner, inner.mode

    @property
    def block(self) -> Block:
        return self.inner.block

    def parameters(self) -> Sequence[Variable]:
        return self.inner.parameters()

    def apply(self, call: Call) -> list[Variable]:
        return self.inner.apply(call)

    def declare(
        self,
        name: str,
        spec: Spec,
        initialize: Callable[[Variable], object],
        parameter: Mapping[str, Any] | None = None,
    ) -> Variable:
        with building(self.inner):
            return self.inner.declare(name, spec, initialize, parameter)


class BlockBuilder(Builder):
    """Appends to one block, or else to the current block of the default main program."""

    mode = Mode.STATIC

    def __init__(self, block: Block | None = None) -> None:
        self._block = block

    @property
    def block(self) -> Block:
        return self._block or default_main_program().current_block()

    def apply(self, call: Call) -> list[Variable]:
        block, definition = self.block, call.definition
        inferred = block.infer(definition, call.inputs, call.attrs)
        specs = {slot.name: found for slot, found in zip(definition.results, inferred, strict=True)}
        prefix = call.name
        outputs: dict[str, list[Variable]] = {}
        for slot in definition.outputs:
            if slot.name in call.into:
                outputs[slot.name] = [block.resolve(variable) for variable in call.into[slot.name]]
                for variable, spec in zip(
                    outputs[slot.name], specs.get(slot.name, ()), strict=False
                ):
                    redeclare(variable, spec)
            elif slot.name in specs or not (slot.many or definition.in_place):
                prefix = prefix or unique_name.generate(definition.type)
                outputs[slot.name] = [
                    self.temporary(prefix, spec) for spec in specs.get(slot.name, [Spec()])
                ]
        slots = named(call.inputs), named(outputs)
        scope = _name_scope.get()
        attrs = {**call.attrs, "op_namescope": f"{scope}/"} if scope else call.attrs
        block.add(
            Operator(block, definition.type, *slots, attrs, block.program.role, user_source())
        )
        return [variable for slot in definition.results for variable in outputs[slot.name]]

    def temporary(self, prefix: str, spec: Spec) -> Variable:
        return Variable(self.block, name=unique_name.generate(f"{prefix}.tmp"), spec=spec)

    def declare(
        self,
        name: str,
        spec: Spec,
        initialize: Callable[[Variable], object],
        parameter: Mapping[str, Any] | None = None,
    ) -> Variable:
        def declare_in(block: Block) -> Variable:
            if parameter is None:
                return Variable(block, name=name, spec=spec, persistable=True)
            return Parameter(block, spec.shape, spec.dtype, name=name, **parameter)

        main, startup = self.block.program.global_block(), default_startup_program().global_block()
        for earlier in (main.find(name), startup.find(name)):
            if earlier is not None and earlier.spec.shape != spec.shape:
                raise ShapeError(
                    f"`{name}` is wanted as {spec}, but it exists already as {earlier.spec}",
                    details=earlier.source.describe("first made") if earlier.source else (),
                    fix="layers that share a name share the value: give this one a name of its own",
                )
        if name not in startup.vars:
            with building(BlockBuilder(startup)):
                initialize(declare_in(startup))
        return main.vars[name] if name in main.vars else declare_in(main)


_default: Builder = BlockBuilder()
_override: contextvars.ContextVar[Builder | None] = contextvars.ContextVar("builder", default=None)


_name_scope = contextvars.ContextVar("name_scope", default="")


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """Mark the operators that are built inside, as for `skip_quant`. No variable's name changes."""
    token = _name_scope.set(_name_scope.get() + (f"/{prefix}" if prefix else ""))
    try:
        yield
    finally:
        _name_scope.reset(token)


def current_builder() -> Builder:
    """The builder that this thread's layers use."""
    return _override.get() or _default


def in_dygraph_mode() -> bool:
    """Whether layers compute at once, instead of building a Program."""
    return (_override.get() or _default).mode is Mode.IMPERATIVE


def switch_builder(builder: Builder) -> Builder:
    """Change the builder of every thread, as imperative mode does, and give back the old one."""
    global _default
    previous, _default = _default, builder
    return previous


@contextlib.contextmanager
def building(builder: Builder) -> Iterator[None]:
    """Send this thread's operators to `builder` inside the block."""
    token = _override.set(builder)
    try:
        yield
    finally:
        _override.reset(token)
