"""A layer that is given values, where it needs a Variable, says so."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from refluid.errors import ArgumentError
from refluid.ir import Variable
from refluid.ir.emit import VARIABLE_ADVICE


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

    return checked
