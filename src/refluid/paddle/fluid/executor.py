"""`paddle.fluid.executor`."""

from refluid.runtime import Executor
from refluid.values import global_scope, scope_guard

__all__ = ["Executor", "global_scope", "scope_guard"]
