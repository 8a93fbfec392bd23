"""Planning a Program, running it, and explaining a run that failed."""

from refluid.runtime.compiled import (
    CompiledProgram,
    ParallelExecutor,
)
from refluid.runtime.executor import Executor, FetchHandler, Request, run_program
from refluid.runtime.strategies import BuildStrategy, ExecutionStrategy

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
