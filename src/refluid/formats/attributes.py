"""Operators' attributes, to and from their wire form."""

import enum
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from refluid.formats.limits import Damage
from refluid.formats.schema import message, text
from refluid.ir import Block
from refluid.ir.table import Attribute

# The lower-case name of a type is the field that holds its value, and an S makes it a list.
Wire = enum.IntEnum(
    "Wire",
    "INT FLOAT STRING INTS FLOATS STRINGS BOOLEAN BOOLEANS BLOCK LONG BLOCKS LONGS FLOAT64S "
    "VAR VARS FLOAT64 SCALAR SCALARS",
    start=0,
)
_SCALAR_FIELDS = {1: "boolean", 2: "long", 3: "float64", 4: "complex"}


@dataclass(frozen=True, slots=True)
class VariableName:
    """From Paddle 2.4, an attribute may be the value of a variable."""

    name: str

    def __repr__(self) -> str:
        return f"the run-time value of `{self.name}`"


# Values that were read remember a wire type that could not be told from them, to be written again.
class _Long(int):
    wire = Wire.LONG


class _Float64(float):
    wire = Wire.FLOAT64


class _List(list[Any]):
    wire: Wire


_WIRE_OF: dict[type, Wire] = {
    bool: Wire.BOOLEAN,
    numbers.Integral: Wire.INT,
    numbers.Real: Wire.FLOAT,
    str: Wire.STRING,
    Block: Wire.BLOCK,
    VariableName: Wire.VAR,
}


def _read_item(kind: str, item: Any, blocks: Sequence[Block]) -> Any:
    match kind:
        case "STRING":
            return text(item)
        case "VAR":
            return VariableName(text(item))
        case "LONG":
            return _Long(item)
        case "FLOAT64":
            return _Float64(item)
        case "BLOCK":
            if not 0 < item < len(blocks):
                raise Damage(f"an operator runs block {item}, which is not a sub-block")
            return blocks[item]
        case "SCALAR":
            value = getattr(item, _SCALAR_FIELDS.get(item.type, "float64"))
            return value if isinstance(value, int | float) else complex(value.real, value.imag)
    return item


def read_attribute(stored: Any, blocks: Sequence[Block]) -> Any:
    if not 0 <= stored.type < len(Wire):
        raise Damage(f"the attribute `{text(stored.name):.60}` has the unknown type {stored.type}")
    wire = Wire(stored.type)
    held = getattr(stored, wire.name.lower())
    if not wire.name.endswith("S"):
        return _read_item(wire.name, held, blocks)
    items = _List(_read_item(wire.name[:-1], item, blocks) for item in held)
    items.wire = wire
    return items


def _wire_of(value: Any, declared: Attribute | None) -> Wire:
    if isinstance(value, _Long | _Float64 | _List):
        return value.wire
    many = isinstance(value, list | tuple)
    items = value if many else [value]
    types = {type(item) for item in items} or {declared.item if declared else int}
    found = {
        next((wire for kind, wire in _WIRE_OF.items() if issubclass(item, kind)), None)
        for item in types
    }
    wire = (
        Wire.FLOAT if found == {Wire.INT, Wire.FLOAT} else found.pop() if len(found) == 1 else None
    )
    if wire is None:
        raise TypeError
    if wire == Wire.INT and any(not -(2**31) <= item < 2**31 for item in items):
        wire = Wire.LONG
    return Wire[wire.name + "S"] if many else wire


def _write_item(kind: str, item: Any) -> Any:
    match kind:
        case "STRING":
            return item.encode()
        case "VAR":
            return item.name.encode()
        case "BLOCK":
            return item.idx
        case "SCALAR":
            number = {bool: 1, int: 2, float: 3, complex: 4}[type(item)]
            value = message("Complex", real=item.real, imag=item.imag) if number == 4 else item
            return message("Scalar", type=number, **{_SCALAR_FIELDS[number]: value})
    return item


def write_attribute(name: str, value: Any, declared: Attribute | None) -> Any:
    """The message, or None for a value that no file can hold, such as a Python function."""
    try:
        wire = _wire_of(value, declared)
    except TypeError:
        return None
    if wire.name.endswith("S"):
        held = [_write_item(wire.name[:-1], item) for item in value]
    else:
        held = _write_item(wire.name, value)
    return message("Attribute", name=name.encode(), type=wire, **{wire.name.lower(): held})
