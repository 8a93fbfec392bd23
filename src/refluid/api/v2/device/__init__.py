"""`paddle.device`."""

import torch

from refluid.api.common.devices import (
    is_compiled_with_npu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from refluid.api.v2.device import cuda
from refluid.api.v2.device.cuda import synchronize
from refluid.eager.state import get_device, set_device
from refluid.values import CPUPlace, CUDAPinnedPlace, CUDAPlace, is_compiled_with_cuda

__all__ = [
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "get_all_custom_device_type",
    "get_cudnn_version",
    "get_device",
    "is_compiled_with_cinn",
    "is_compiled_with_cuda",
    "is_compiled_with_ipu",
    "is_compiled_with_mlu",
    "is_compiled_with_npu",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "set_device",
]

is_compiled_with_cinn = is_compiled_with_ipu = is_compiled_with_mlu = is_compiled_with_npu


def get_cudnn_version() -> int | None:
    """cuDNN's version as one number, such as 90100, or None without it."""
    version: int | None = torch.backends.cudnn.version()
    return version


def get_all_custom_device_type() -> list[str]:
    """None: refluid has no plug-in devices."""
    return []
