"""All Numba and LLVM code."""
