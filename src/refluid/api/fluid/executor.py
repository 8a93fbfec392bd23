"""`paddle.fluid.executor`."""

from refluid.runtime import Executor, FetchHandler
from refluid.values import global_scope, scope_guard

__all__ = ["Executor", "FetchHandler", "global_scope", "scope_guard"]
