"""Paddle's questions about devices and libraries that refluid never has."""

__all__ = [
    "disable_signal_handler",
    "is_compiled_with_npu",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
]


def is_compiled_with_npu() -> bool:
    """False: refluid runs on CPUs and CUDA GPUs."""
    return False


is_compiled_with_rocm = is_compiled_with_xpu = is_compiled_with_npu


def disable_signal_handler() -> None:
    """Nothing to do: refluid leaves no signal handler installed."""
