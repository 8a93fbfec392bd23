"""`paddle.fluid.install_check` and `paddle.utils.run_check`."""

import numpy as np

from refluid.build import math
from refluid.build.training.backward import gradients
from refluid.errors import KernelError
from refluid.ir import (
    BlockBuilder,
    Program,
    building,
    default_main_program,
    program_guard,
    unique_name,
)
from refluid.runtime import Executor
from refluid.values import CPUPlace, CUDAPlace, Scope, is_compiled_with_cuda

__all__ = ["run_check"]


def run_check() -> None:
    """Compute a product and its gradient, on the GPU if there is one, and say that it worked."""
    place = CUDAPlace(0) if is_compiled_with_cuda() else CPUPlace()
    program = Program()
    with building(BlockBuilder()), program_guard(program, Program()), unique_name.guard():
        x = default_main_program().global_block().create_var(name="x", shape=[2, 2], is_data=True)
        (gradient,) = gradients(math.reduce_sum(math.matmul(x, x)), x)
        feed = {"x": np.ones([2, 2], "float32")}
        (found,) = Executor(place).run(program, feed, [gradient], scope=Scope())
    if not np.array_equal(found, np.full([2, 2], 4)):
        raise KernelError(f"a matrix product on {place} has a wrong gradient")
    print(f"refluid is installed, and trains on {place}.")
