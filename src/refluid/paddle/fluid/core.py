"""`paddle.fluid.core`."""

from refluid.errors import EnforceNotMet, EOFException
from refluid.values import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    LoDTensor,
    Place,
    Scope,
    is_compiled_with_cuda,
)

__all__ = [
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "EOFException",
    "EnforceNotMet",
    "LoDTensor",
    "Place",
    "Scope",
    "is_compiled_with_cuda",
]
