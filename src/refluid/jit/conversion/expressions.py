"""What converted code calls for conditions, comparisons, `assert` and `raise`.

On Python's values each does just what Python does.
"""

import functools
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

from refluid.errors import ProgramError, ShapeError, user_source
from refluid.ir import VarType, show_shape
from refluid.jit.builder import require
from refluid.jit.conversion.blocks import RAISED_AT, choose
from refluid.jit.conversion.sequences import OpenSequence, length
from refluid.jit.symbols import (
    Number,
    Traced,
    Truth,
    Unknown,
    apply,
    cast,
    is_open_list,
    is_symbolic,
    refusal,
    traced,
)


def truth(value: Any) -> Truth:
    """`bool(value)`."""
    if isinstance(value, OpenSequence) or is_open_list(value):
        return truth(length(value) > 0)
    if not is_symbolic(value):
        return bool(value)
    if isinstance(value, Traced) and value.absent is not None:
        result: Truth = choose(value.absent, lambda: False, lambda: truth(Traced(value)))
        return result
    if not value.is_tensor:
        return truth(traced(value).length() > 0)
    if any(size not in (1, None) for size in value.spec.shape):
        source = user_source()
        raise ShapeError(
            f"a condition needs a tensor with one element, "
            f"but this has the shape {show_shape(value.spec.shape)}",
            details=source.describe("used") if source else (),
            fix="reduce it first, with mean, sum, any or all",
        )
    value = cast(value, VarType.BOOL)
    return Number(value if value.spec.shape == (1,) else apply("reshape2", value, shape=[1]))


def negation(value: Any) -> Truth:
    """`not value`."""
    holds = truth(value)
    return not holds if isinstance(holds, bool) else Number(apply("logical_not", holds))


def conditional(test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if test else otherwise()`."""
    return choose(truth(test), then, otherwise)


def both(first: Any, second: Callable[[], Any]) -> Any:
    """`first and second()`."""
    return choose(truth(first), second, lambda: False if _is_truth(first) else first)


def either(first: Any, second: Callable[[], Any]) -> Any:
    """`first or second()`."""
    return choose(truth(first), lambda: True if _is_truth(first) else first, second)


def _is_truth(value: object) -> bool:
    return isinstance(value, Number) and value.dtype == VarType.BOOL and value.absent is None


def _combined(kind: str, decisive: bool, truths: Iterable[Truth]) -> Truth:
    """`any` if True is decisive, or else `all`, of conditions that need no branch to compute."""
    found: list[Number] = []
    for holds in truths:
        if holds is decisive:
            return decisive
        found += [] if isinstance(holds, bool) else [holds]
    return (
        functools.reduce(lambda a, b: Number(apply(kind, a, b)), found) if found else not decisive
    )


def _holds_symbols(value: object) -> bool:
    if is_open_list(value):
        raise refusal("a comparison with a list whose length depends on the input")
    is_list = isinstance(value, list | tuple)
    return is_list and any(is_symbolic(item) or _holds_symbols(item) for item in value)  # type: ignore[attr-defined]


def _is(left: Any, right: Any) -> Truth:
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Unknown):
            one.refuse()
        if other is None and isinstance(one, Traced) and one.absent is not None:
            return one.absent
        if isinstance(other, bool) and _is_truth(one):
            return truth(one) if other else negation(one)
    return left is right


def _equal(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return _is(left, right) if is_symbolic(left) or is_symbolic(right) else left == right
    are_lists = any(isinstance(left, kind) and isinstance(right, kind) for kind in (list, tuple))
    if not (are_lists and (_holds_symbols(left) or _holds_symbols(right))):
        return left == right
    pairs = zip(left, right, strict=False)
    items = (one is other or truth(_equal(one, other)) for one, other in pairs)
    return len(left) == len(right) and _combined("logical_and", False, items)


def _unequal(left: Any, right: Any) -> Any:
    is_special = any(x is None or isinstance(x, list | tuple) for x in (left, right))
    if is_special and any(is_symbolic(x) or _holds_symbols(x) for x in (left, right)):
        return negation(_equal(left, right))
    return left != right


def _in(item: Any, container: Any) -> Any:
    if is_symbolic(container):
        return truth((container == item).any())
    if isinstance(container, dict) and not isinstance(item, Number):
        if item not in container:
            return False
        entry = dict.get(container, item)  # It may be there only on some paths.
        return negation(_is(entry, None)) if isinstance(entry, Traced | Unknown) else True
    if is_symbolic(item) or _holds_symbols(item) or _holds_symbols(container):
        matches = (item is other or truth(_equal(item, other)) for other in container)
        return _combined("logical_or", True, matches)
    return item in container


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": _equal,
    "NotEq": _unequal,
    "Is": _is,
    "IsNot": lambda left, right: negation(_is(left, right)),
    "In": _in,
    "NotIn": lambda left, right: negation(_in(left, right)),
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
}


def compare(left: Any, kind: str, right: Any, *chain: Any) -> Any:
    """`left == right`, and so on. `chain` has the kinds and lazy operands of further links."""
    result = _COMPARISONS[kind](left, right)
    if not chain:
        return result
    return both(result, lambda: compare(right, chain[0], chain[1](), *chain[2:]))


def asserted(test: Any) -> bool:
    """What Python's own `assert` is left to test. A condition on tensors is for the Program."""
    holds = truth(test)
    if not isinstance(holds, bool):
        require(holds)
    return holds is not False


def raising(error: Any) -> Any:
    """Mark an error as raised on purpose: in a branch on a tensor, the run raises it, not the trace."""
    if isinstance(error, type) and issubclass(error, Exception):
        error = error()
    if isinstance(error, Exception):
        vars(error)[RAISED_AT] = user_source()
    return error


def handling() -> None:
    """The start of an `except` clause, which must not take a refusal for a fault of the data."""
    if isinstance(error := sys.exception(), ProgramError):
        raise error
