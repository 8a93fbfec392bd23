"""Marking a library's own functions as old."""

import functools
import warnings
from collections.abc import Callable
from typing import Any


def deprecated(
    update_to: str = "", since: str = "", reason: str = "", level: int = 0
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator. At `level` 0 it changes nothing, at 1 each call warns, and at 2 each call fails.

    Args:
        update_to: what to call instead.
        since: the version that deprecated it.
        reason: why.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        message = f"{function.__module__}.{function.__name__} is deprecated"
        for lead, text in ((" since ", since), (": ", reason), (". Use ", update_to)):
            message += lead + text if text else ""

        @functools.wraps(function)
        def warning(*args: Any, **kwargs: Any) -> Any:
            if level == 2:
                raise RuntimeError(message)
            warnings.warn(message, DeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        return warning if level else function

    return decorate
