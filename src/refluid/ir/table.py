"""The operator record, and the table of all of them. `refluid.ops` fills it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, ParamSpec, TypeAlias, TypeVar

from refluid.errors import UnsupportedError, nearest
from refluid.ir.dtypes import VarType
from refluid.ir.spec import Spec

P = ParamSpec("P")
R = TypeVar("R")
Rule = TypeVar("Rule", bound=Callable[..., Any])

SlotSpecs: TypeAlias = Spec | Sequence[Spec] | None
Precision: TypeAlias = Literal["low", "any", "full"]
REQUIRED: Any = object()


@dataclass(frozen=True, slots=True)
class Input:
    """An input slot of an operator."""

    name: str  # Paddle's, such as "LearningRate".
    parameter: str  # The kernel's, such as "learning_rate".
    accepts: tuple[
        type, ...
    ]  # Kinds of run-time value; none for a slot that the kernel never sees.
    many: bool = False
    optional: bool = False


@dataclass(frozen=True, slots=True)
class Output:
    """An output slot of an operator."""

    name: str
    many: bool = False
    computed: bool = (
        True  # False: declared because Paddle's files need it, and never given a value.
    )
    lod_from: int | None = None  # The input whose LoD it takes.


@dataclass(frozen=True, slots=True)
class Attribute:
    """An attribute of an operator: Paddle's name for it, the kernel's, and what it may hold."""

    name: str
    parameter: str
    item: type  # bool, int, float, str, Block, or object for what no file can hold.
    many: bool = False
    default: Any = REQUIRED
    choices: tuple[Any, ...] = ()


@dataclass(eq=False)
class OpDef(Generic[P, R]):
    """All that is known of one operator type. Calling it calls the kernel."""

    type: str
    kernel: Callable[P, R]
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    attributes: Mapping[str, Attribute]
    rule: Callable[..., Any]
    dtypes: frozenset[VarType] | None = None  # Of the first input.
    inert: frozenset[str] = frozenset()  # Attributes and slots that change no result.
    amends: frozenset[str] = frozenset()  # Outputs whose earlier value the kernel is given.
    context: frozenset[str] = frozenset()  # Which of `run` and `op` the kernel takes.
    makes_lod: bool = False
    in_place: bool = False
    effect: bool = False
    random: bool = False
    # Traits, from which passes and mixed precision work. `ops.define.operator` describes them.
    pointwise: bool = False
    view: bool = False
    mixes_from: str = ""
    precision: Precision = "full"
    # Whether `lod_from` holds, given that input's rank and the attributes.
    keeps_lod: Callable[[int, Mapping[str, Any]], bool] = field(default=lambda rank, attrs: True)
    results: tuple[Output, ...] = field(init=False)

    def __post_init__(self) -> None:
        self.results = () if self.in_place else tuple(o for o in self.outputs if o.computed)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.kernel(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<operator {self.type}>"

    def shape_rule(self, rule: Rule) -> Rule:
        """Decorates the function that gives the results' Specs from the inputs' Specs."""
        self.rule = rule
        return rule


AnyOp: TypeAlias = OpDef[..., Any]

OPERATORS: dict[str, AnyOp] = {}


def register(definition: AnyOp) -> None:
    """Put a record in the table."""
    if OPERATORS.setdefault(definition.type, definition) is not definition:
        raise RuntimeError(f"the operator {definition.type} is defined twice")


def lookup(op_type: str) -> AnyOp:
    """The record of an operator type, or an error that names the nearest."""
    if op_type not in OPERATORS:
        close = nearest(op_type, OPERATORS)
        raise UnsupportedError(
            f"refluid has no operator `{op_type}`",
            fix=(f"the nearest is `{close}`; " if close else "")
            + "`refluid check PATH` lists all that a model or a script lacks",
        )
    return OPERATORS[op_type]
