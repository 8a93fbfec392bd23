"""`paddle.fluid.contrib.memory_usage_calc`."""

import math

import numpy as np

from refluid.errors import ArgumentError
from refluid.ir import Program, VarType

__all__ = ["memory_usage"]


def memory_usage(program: Program, batch_size: int) -> tuple[float, float, str]:
    """Fluid's estimate, low and high, and its unit: the size of all that the operators write."""
    if not isinstance(program, Program) or batch_size <= 0:
        raise ArgumentError("memory_usage needs a Program and a batch size above 0")
    block = program.global_block()
    written = {block.resolve(name) for op in block.ops for name in op.output_arg_names}
    total: float = sum(
        math.prod(batch_size if size < 0 else size for size in variable.shape)
        * (2 if variable.dtype == VarType.BF16 else np.dtype(variable.dtype.label).itemsize)
        for variable in written
        if variable.is_tensor
    )
    unit = "B"
    for larger in ("KB", "MB"):
        if total > 1024:
            total, unit = total / 1024, larger
    return total * 1.05, total * 1.1, unit
