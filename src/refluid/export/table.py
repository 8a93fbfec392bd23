"""`@lowers`: a function that writes an operator in ONNX's terms."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from refluid.export.support import decline
from refluid.ir import AnyOp
from refluid.ir.attributes import coerce
from refluid.ir.table import REQUIRED, Attribute

F = TypeVar("F", bound=Callable[..., Any])


def _is_default(attribute: Attribute, value: Any) -> bool:
    if attribute.default is REQUIRED or attribute.default is None:
        return value is None
    default = coerce(attribute, attribute.default)
    # Files hold numbers in float32.
    return bool(
        value == default or (attribute.item is float and f"{value!r:.7}" == f"{default!r:.7}")
    )


@dataclass(frozen=True, slots=True)
class Lowering:
    function: Callable[..., Any]
    inputs: int
    keywords: frozenset[str]
    ignores: frozenset[str]
    moves_rows: bool

    def __call__(
        self, definition: AnyOp, given: Sequence[Any], attrs: Mapping[str, Any], **context: Any
    ) -> Any:
        """What the function does not take must be absent or at its default: nothing is dropped."""
        slots = [slot for slot in definition.inputs if slot.accepts]
        for slot, value in list(zip(slots, given, strict=True))[self.inputs :]:
            if value and slot.parameter not in self.ignores:
                decline(f"with the input {slot.name}")
        keywords = {name: value for name, value in context.items() if name in self.keywords}
        for name, attribute in definition.attributes.items():
            if attribute.parameter in self.keywords:
                keywords[attribute.parameter] = attrs.get(name)
            elif name not in self.ignores and not _is_default(attribute, attrs.get(name)):
                decline(f"with `{name}` = {attrs[name]!r:.40}")
        return self.function(*given[: self.inputs], **keywords)


LOWERINGS: dict[str, Lowering] = {}


def lowers(*types: str, ignores: str = "", moves_rows: bool = False) -> Callable[[F], F]:
    """Register the lowering of these operator types, or of the one that the function is named for.

    It takes Syms where the kernel takes tensors, and the kernel's keywords by name; it returns what
    the kernel returns, with None for a result that it does not make. The keyword `scope` gets the
    Scope being lowered, and `operator` the Operator.

    ignores: attributes and inputs that the function does not take, and that change no result.
    moves_rows: the result may have other rows than the input, and then does not take its LoD.
    """

    def register(function: F) -> F:
        found = inspect.getfullargspec(function)
        keywords, ignored = frozenset(found.kwonlyargs), frozenset(ignores.split())
        for name in types or [function.__name__.strip("_")]:
            LOWERINGS[name] = Lowering(function, len(found.args), keywords, ignored, moves_rows)
        return function

    return register
