"""Pointwise functions as expressions over a few primitives, with their derivatives."""

import enum
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor


class Primitive(enum.Enum):
    INPUT = enum.auto()
    CONSTANT = enum.auto()
    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    DIVIDE = enum.auto()
    SELECT = enum.auto()  # c if a >= b, else d.
    AT_LEAST = enum.auto()  # a, or the bound b if that is higher. NaN stays.
    AT_MOST = enum.auto()
    EXP = enum.auto()
    SIGMOID = enum.auto()
    TANH = enum.auto()


@dataclass(frozen=True, eq=False)
class Node:
    """One value of an expression."""

    primitive: Primitive
    operands: tuple["Node", ...] = ()
    number: float = 0.0

    def __add__(self, other: "Operand") -> "Node":
        return apply(Primitive.ADD, self, other)

    def __sub__(self, other: "Operand") -> "Node":
        return apply(Primitive.SUBTRACT, self, other)

    def __mul__(self, other: "Operand") -> "Node":
        return apply(Primitive.MULTIPLY, self, other)

    def __truediv__(self, other: "Operand") -> "Node":
        return apply(Primitive.DIVIDE, self, other)

    def __rsub__(self, other: float) -> "Node":
        return apply(Primitive.SUBTRACT, other, self)


Operand: TypeAlias = Node | float


def apply(primitive: Primitive, *operands: Operand) -> Node:
    nodes = (x if isinstance(x, Node) else Node(Primitive.CONSTANT, number=x) for x in operands)
    return Node(primitive, tuple(nodes))


def select(a: Operand, b: Operand, if_at_least: Operand, otherwise: Operand) -> Node:
    return apply(Primitive.SELECT, a, b, if_at_least, otherwise)


def in_order(outputs: Sequence[Node], given: Collection[Node] = ()) -> list[Node]:
    """The nodes behind `outputs`, each after its operands. Nothing behind `given` is needed."""
    order: dict[Node, None] = {}
    pending = list(outputs)
    while pending:
        node = pending[-1]
        missing = [] if node in given else [x for x in node.operands if x not in order]
        if missing:
            pending += missing
        else:
            order[pending.pop()] = None
    return list(order)


# From the result's gradient g, the result y and the operands: each operand's gradient, or None.
_DERIVATIVES: dict[Primitive, Callable[..., tuple[Node | None, ...]]] = {
    Primitive.ADD: lambda g, y, a, b: (g, g),
    Primitive.SUBTRACT: lambda g, y, a, b: (g, g * -1),
    Primitive.MULTIPLY: lambda g, y, a, b: (g * b, g * a),
    Primitive.DIVIDE: lambda g, y, a, b: (g / b, g * (y / b) * -1),
    Primitive.SELECT: lambda g, y, a, b, c, d: (None, None, select(a, b, g, 0), select(a, b, 0, g)),
    Primitive.AT_LEAST: lambda g, y, a, bound: (select(bound, y, 0, g), None),
    Primitive.AT_MOST: lambda g, y, a, bound: (select(y, bound, 0, g), None),
    Primitive.EXP: lambda g, y, a: (g * y,),
    Primitive.SIGMOID: lambda g, y, a: (g * (1 - y) * y,),
    Primitive.TANH: lambda g, y, a: (g * (1 - y * y),),
}


def gradients(result: Node, gradient: Node) -> dict[Node, Node]:
    """The gradient of each node behind `result`, whose own is `gradient`."""
    found = {result: gradient}
    for node in reversed(in_order([result])):
        if node.operands and node in found:
            parts = _DERIVATIVES[node.primitive](found[node], node, *node.operands)
            for operand, part in zip(node.operands, parts, strict=True):
                if part is not None:
                    found[operand] = found[operand] + part if operand in found else part
    return found


_ON_TENSORS: dict[Primitive, Callable[..., Tensor]] = {
    Primitive.ADD: torch.add,
    Primitive.SUBTRACT: torch.sub,
    Primitive.MULTIPLY: torch.mul,
    Primitive.DIVIDE: torch.div,
    Primitive.SELECT: lambda a, b, c, d: torch.where(a >= b, c, d),
    Primitive.AT_LEAST: lambda a, bound: torch.where(bound >= a, bound, a),
    Primitive.AT_MOST: lambda a, bound: torch.where(a >= bound, bound, a),
    Primitive.EXP: torch.exp,
    Primitive.SIGMOID: torch.sigmoid,
    Primitive.TANH: torch.tanh,
}


def evaluate(outputs: Sequence[Node], given: dict[Node, Tensor]) -> list[Tensor]:
    """The outputs on PyTorch's own kernels, for a gradient that is differentiated in its turn."""
    values = dict(given)
    for node in in_order(outputs, given):
        if node.primitive is Primitive.CONSTANT:
            values[node] = torch.tensor(node.number, dtype=torch.float32)
        elif node not in given:
            values[node] = _ON_TENSORS[node.primitive](*(values[x] for x in node.operands))
    return [values[node] for node in outputs]


class Formula:
    """A function of so many inputs, element by element."""

    def __init__(self, function: Callable[..., Node], count: int) -> None:
        self.function = function
        self.inputs = [Node(Primitive.INPUT) for _ in range(count)]
        result = function(*self.inputs)
        self.result = result * 1 if result in self.inputs else result
