"""A layer that has failed holds its arguments against its signature, to see if one is the cause."""

import functools
import inspect
import numbers
import types
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import ParamSpec, TypeVar

from refluid.errors import ArgumentError, RefluidError, user_source
from refluid.errors.source import is_users
from refluid.ir import Variable
from refluid.ir.emit import variable_advice

P = ParamSpec("P")
R = TypeVar("R")


def _admitted(annotation: object) -> Iterator[object]:
    """The types that an annotation allows, alone or as the items of a list."""
    if typing.get_origin(annotation) in (typing.Union, types.UnionType, Sequence, list, tuple):
        for member in typing.get_args(annotation):
            yield from _admitted(member)
    elif annotation is not Ellipsis:
        yield annotation


def _items(value: object) -> Sequence[object]:
    return value if isinstance(value, list | tuple) and value else [value]


def _misfit(layer: str, parameter: inspect.Parameter, value: object) -> ArgumentError | None:
    admitted = list(_admitted(parameter.annotation))
    if value is None and types.NoneType in admitted:
        return None
    kinds = [kind for kind in admitted if kind is not types.NoneType]
    for item in _items(value):
        if kinds == [Variable] * len(kinds) and not isinstance(item, Variable):
            return ArgumentError(
                f"{layer} needs a Variable, but it is given a {type(item).__name__} "
                f"for `{parameter.name}`",
                fix=variable_advice(item),
            )
        takes_integers = int in kinds and all(kind in (int, Variable) for kind in kinds)
        if takes_integers and not isinstance(item, numbers.Integral | Variable):
            is_quotient = isinstance(item, float) and "ax" not in parameter.name
            return ArgumentError(
                f"{layer} needs whole numbers, but it is given {parameter.name}: {value!r:.60}",
                fix="divide sizes with //, not with /" if is_quotient else "pass integers",
            )
    return None


def _described(arguments: Mapping[str, object]) -> list[str]:
    return [
        f"{key}: `{value.name}`, {value.spec}"
        if isinstance(value, Variable)
        else f"{key}: {' '.join(repr(value).split()):.80}"
        for key, value in arguments.items()
    ]


def _name_operand(error: RefluidError, layer: str, given: Sequence[object]) -> None:
    """The layer has used a part of a shape rule, so no operator has named the input."""
    first = next((value for value in given if isinstance(value, Variable)), None)
    if first is not None:
        error.cause = f"{layer} {error.cause}".replace("<x>", f"`{first.name}`")
        error.args = (error.cause,)


def checking_operands(layer: Callable[P, R]) -> Callable[P, R]:
    """`emit` checks its inputs, but many layers ask for a shape or a dtype before they get there.

    An argument is blamed only if the signature rules it out. Any other exception stays as it is.
    """
    name = layer.__name__

    @functools.wraps(layer)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return layer(*args, **kwargs)
        except RefluidError as error:
            if error.operator is None and "<x>" in error.cause:
                _name_operand(error, name, [*args, *kwargs.values()])
            raise
        except (AttributeError, IndexError, TypeError, ZeroDivisionError) as error:
            # Python words a wrong call well, and what the user's own function raises is theirs.
            is_wrong_call = error.__traceback__ is None or error.__traceback__.tb_next is None
            if is_wrong_call or is_users(error) or hasattr(error, "__notes__"):
                raise
            signature, source = inspect.signature(layer), user_source()
            arguments = signature.bind(*args, **kwargs).arguments
            for key, value in arguments.items():
                if misfit := _misfit(name, signature.parameters[key], value):
                    misfit.details += source.describe("called") if source else []
                    raise misfit from None
            doubt = f"{name} has no rule for this: if its arguments are right, refluid has a bug"
            error.add_note("\n".join(f"  {line}" for line in [doubt, *_described(arguments)]))
            raise

    return checked
