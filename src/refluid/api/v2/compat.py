"""`paddle.compat`: what let one script run on both Python 2 and 3."""

import math
from collections.abc import Callable
from operator import floordiv as floor_division
from typing import Any

__all__ = ["floor_division", "get_exception_message", "long_type", "round", "to_bytes", "to_text"]

int_type = long_type = int


def _each(convert: Callable[[Any], Any], obj: Any, inplace: bool) -> Any:
    if isinstance(obj, dict):
        converted: Any = {convert(key): convert(value) for key, value in obj.items()}
    elif isinstance(obj, list | set):
        converted = (list if isinstance(obj, list) else set)(map(convert, obj))
    else:
        return convert(obj)
    if not inplace:
        return converted
    obj.clear()
    (obj.extend if isinstance(obj, list) else obj.update)(converted)
    return obj


def to_text(obj: Any, encoding: str = "utf-8", inplace: bool = False) -> Any:
    """Decode bytes, alone or in a list, set or dict."""
    return _each(lambda x: x.decode(encoding) if isinstance(x, bytes) else x, obj, inplace)


def to_bytes(obj: Any, encoding: str = "utf-8", inplace: bool = False) -> Any:
    """Encode text, alone or in a list, set or dict."""
    return _each(lambda x: x.encode(encoding) if isinstance(x, str) else x, obj, inplace)


def round(x: float, d: int = 0) -> float:
    """Round halves away from zero, as Python 2 did."""
    return math.copysign(math.floor(abs(x) * 10.0**d + 0.5), x) / 10.0**d


def get_exception_message(exc: BaseException) -> str:
    return str(exc)
