"""`paddle.fluid.transpiler`."""

from typing import Any

__all__ = ["InferenceTranspiler", "memory_optimize", "release_memory"]


def memory_optimize(
    input_program: Any,
    skip_opt_set: Any = None,
    print_log: bool = False,
    level: int = 0,
    skip_grads: bool = True,
) -> None:
    """Nothing to do: every run frees each value after its last use."""


def release_memory(input_program: Any, skip_opt_set: Any = None) -> None:
    """Nothing to do: every run frees each value after its last use."""


class InferenceTranspiler:
    def transpile(self, program: Any, place: Any, scope: Any = None) -> None:
        """Nothing to do: a program's operators are fused when it is planned."""
