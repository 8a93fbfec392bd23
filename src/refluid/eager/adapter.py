"""How tracing reaches the user's code below a layer of refluid's."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

# While code is traced: what a Layer calls in place of its `forward` and of each hook.
forward_adapter = ContextVar[Callable[[Any], Any] | None]("forward_adapter", default=None)
