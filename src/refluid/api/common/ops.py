"""`paddle._C_ops` and `fluid.core.ops`: each operator as a function, by its name."""

from collections.abc import Callable
from typing import Any

from refluid.build.by_name import operator_function
from refluid.errors import UnsupportedError
from refluid.ir import OPERATORS


def __getattr__(name: str) -> Callable[..., Any]:
    try:
        return operator_function(name)
    except UnsupportedError as error:
        raise AttributeError(str(error)) from None


def __dir__() -> list[str]:
    return sorted(OPERATORS)
