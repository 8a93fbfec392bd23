"""`paddle.fluid.parallel_executor`."""

from refluid.runtime import BuildStrategy, ParallelExecutor, ExecutionStrategy

__all__ = ["BuildStrategy", "ExecutionStrategy", "ParallelExecutor"]
