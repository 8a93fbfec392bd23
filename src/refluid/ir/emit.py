"""`emit`: how every layer uses an operator."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from refluid.errors import ArgumentError, RefluidError, user_source
from refluid.ir.attributes import complete
from refluid.ir.boundary import blame
from refluid.ir.builder import Call, current_builder
from refluid.ir.table import AnyOp
from refluid.ir.variable import Variable

Operand: TypeAlias = Variable | Sequence[Variable] | None
Into: TypeAlias = Variable | Mapping[str, Operand] | None

VARIABLE_ADVICE = (
    "declare an input with fluid.data and feed the values, or make a constant "
    "with fluid.layers.assign; in imperative mode use fluid.dygraph.to_variable"
)


def as_list(given: Any) -> list[Any]:
    """Many of Fluid's arguments are one thing, or a list or tuple of them."""
    return list(given) if isinstance(given, list | tuple) else [given]


def _variables(slot: str, given: Any) -> list[Variable]:
    variables = as_list(given)
    for item in variables:
        if not isinstance(item, Variable):
            raise ArgumentError(
                f"needs a Variable for `{slot}`, but it is given a {type(item).__name__}",
                fix=VARIABLE_ADVICE,
            )
    return variables


def _emit(
    op: AnyOp, inputs: Sequence[Operand], name: str | None, into: Into, named: dict[str, Any]
) -> list[Variable]:
    builder = current_builder()
    if into is None and (results := builder.shortcut(op, inputs, named)) is not None:
        return results
    slots: dict[str, list[Variable]] = {}
    try:
        for index, slot in enumerate(op.inputs):
            given = inputs[index] if index < len(inputs) else named.pop(slot.parameter, None)
            if given is not None:
                slots[slot.name] = _variables(slot.name, given)
                if len(slots[slot.name]) != 1 and not slot.many:
                    raise ArgumentError(f"needs one Variable for `{slot.name}`, not a list")
            elif not slot.optional:
                raise ArgumentError(f"needs a Variable for `{slot.name}`, but it is given None")
        attrs = {key: named.pop(a.parameter, None) for key, a in op.attributes.items()}
        if named or len(inputs) > len(op.inputs):
            raise TypeError(f"{op.type} does not take {list(named) or f'{len(inputs)} inputs'}")
        if isinstance(into, Variable):
            into = {op.results[0].name: into}
        targets = {key: _variables(key, v) for key, v in (into or {}).items() if v is not None}
        return builder.apply(Call(op, slots, complete(op, attrs), targets, name))
    except RefluidError as error:
        described = {key: [(v.name, v.spec) for v in given] for key, given in slots.items()}
        raise blame(error, op, described, user_source()) from None


def emit_all(
    op: AnyOp, /, *inputs: Operand, name: str | None = None, into: Into = None, **named: Any
) -> list[Variable]:
    """Use an operator, and give all that it computes.

    Inputs and attributes go by the kernel's parameters. New variables are called `name.tmp_N`.
    `into` is an existing variable for the first result, or maps output slots to such variables.
    """
    return _emit(op, inputs, name, into, named)


def emit(
    op: AnyOp, /, *inputs: Operand, name: str | None = None, into: Into = None, **named: Any
) -> Variable:
    """Use an operator, and give its first result. See `emit_all`."""
    return _emit(op, inputs, name, into, named)[0]
