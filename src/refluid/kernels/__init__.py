"""Hand-made kernels: all Numba and LLVM code.

An operator asks `kernels.table` first, and runs its plain PyTorch form where that declines.
`kernels.gates` says where each kernel applies, and holds the switches.
"""

from refluid.kernels.gates import open_gates

__all__ = ["open_gates"]
