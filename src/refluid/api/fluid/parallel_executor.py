"""`paddle.fluid.parallel_executor`."""

from refluid.runtime import BuildStrategy, ExecutionStrategy, ParallelExecutor

__all__ = ["BuildStrategy", "ExecutionStrategy", "ParallelExecutor"]
