"""Planning a Program, running it, and explaining a run that failed."""

from refluid.runtime.executor import Executor

__all__ = ["Executor"]
