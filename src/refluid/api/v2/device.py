"""`paddle.device`."""

from refluid.eager.state import get_device, set_device
from refluid.values import CPUPlace, CUDAPinnedPlace, CUDAPlace, is_compiled_with_cuda

__all__ = [
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "get_device",
    "is_compiled_with_cuda",
    "set_device",
]
