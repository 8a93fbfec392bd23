"""`paddle.fluid.install_check`."""

import numpy as np

from refluid.api import fluid
from refluid.errors import KernelError

__all__ = ["run_check"]


def run_check() -> None:
    """Train a tiny model for two steps, on the GPU if there is one, and say that it worked."""
    place = fluid.CUDAPlace(0) if fluid.is_compiled_with_cuda() else fluid.CPUPlace()
    main, startup, scope = fluid.Program(), fluid.Program(), fluid.Scope()
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        loss = fluid.layers.mean(fluid.layers.fc(fluid.data("x", [2, 2]), 3))
        fluid.optimizer.SGD(0.1).minimize(loss)
    executor, feed = fluid.Executor(place), {"x": np.ones([2, 2], "float32")}
    executor.run(startup, scope=scope)
    before, after = (executor.run(main, feed, [loss], scope=scope)[0] for _ in range(2))
    if not after < before:
        raise KernelError(f"a step of training on {place} did not lower the loss")
    print(f"refluid is installed, and trains on {place}.")
