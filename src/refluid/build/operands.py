"""A layer that is given values, where it needs a Variable, or that trips over an argument, says so."""

import functools
import inspect
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from refluid.errors import ArgumentError, RefluidError, user_source
from refluid.errors.source import is_library
from refluid.ir import Variable
from refluid.ir.emit import VARIABLE_ADVICE

_ADVICE: dict[type, str] = {
    IndexError: "check the number of dimensions of each input, and the axes and lists passed",
    TypeError: "check the type of each argument: sizes and axes are integers, so divide with //",
    ZeroDivisionError: "pass sizes and counts of 1 or more",
}


def _tripped(name: str, given: dict[str, Any], advice: str) -> ArgumentError:
    source = user_source()
    lines = [
        f"{key}: `{value.name}`, {value.spec}"
        if isinstance(value, Variable)
        else f"{key}: {' '.join(repr(value).split()):.80}"
        for key, value in given.items()
    ]
    details = [*(source.describe("called") if source else ()), *lines]
    return ArgumentError(f"{name} cannot take these arguments", details=details, fix=advice)


@functools.cache
def checking_operands(layer: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` checks its inputs, but many layers ask for a shape or a dtype before they get there."""

    @functools.wraps(layer)
    def checked(*args: Any, **kwargs: Any) -> Any:
        try:
            return layer(*args, **kwargs)
        except AttributeError as error:
            given = [*args, *kwargs.values()]
            given += [item for value in given if isinstance(value, list | tuple) for item in value]
            is_variables = error.name == "spec" or hasattr(Variable, error.name or "")
            is_given = isinstance(error.obj, np.ndarray | np.generic) or any(
                error.obj is value for value in given
            )
            if not (is_variables and is_given):
                raise
            raise ArgumentError(
                f"{layer.__name__} needs a Variable, but it is given a {type(error.obj).__name__}",
                fix=VARIABLE_ADVICE,
            ) from None
        except RefluidError as error:
            if error.operator is None and "<x>" in error.cause:
                # The layer has used a part of a shape rule, so no operator names the input.
                first = next(
                    (v for v in [*args, *kwargs.values()] if isinstance(v, Variable)), None
                )
                if first is not None:
                    error.cause = f"{layer.__name__} {error.cause}".replace(
                        "<x>", f"`{first.name}`"
                    )
                    error.args = (error.cause,)
            raise
        except (IndexError, TypeError, ZeroDivisionError) as error:
            _, *inner = (f.f_code.co_filename for f, _ in traceback.walk_tb(error.__traceback__))
            # Python words a wrong call well, and what the user's own function raises is theirs.
            if not (inner and all(map(is_library, inner))):
                raise
            named = inspect.signature(layer).bind(*args, **kwargs).arguments
            advice = next(text for kind, text in _ADVICE.items() if isinstance(error, kind))
            tripped = _tripped(layer.__name__, named, advice)
            if isinstance(error, TypeError):
                tripped.details.append(f"Python says: {error!s:.160}")
            raise tripped from None

    return checked
