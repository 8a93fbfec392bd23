"""Planning a Program, running it, and explaining a run that failed."""

from refluid.runtime.compiled import (
    BuildStrategy,
    CompiledProgram,
    ExecutionStrategy,
    ParallelExecutor,
)
from refluid.runtime.executor import Executor, FetchHandler, Request, run_program

__all__ = [
    "BuildStrategy",
    "CompiledProgram",
    "ExecutionStrategy",
    "Executor",
    "FetchHandler",
    "ParallelExecutor",
    "Request",
    "run_program",
]
