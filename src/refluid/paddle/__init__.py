"""Paddle's import paths: re-exports and old spellings only."""

import importlib
import sys

from refluid.ir import current_dialect
from refluid.paddle._finder import Finder, PaddleModule
from refluid.paddle._lazy import on_demand
from refluid.paddle.version import full_version

sys.meta_path.insert(0, Finder())
sys.modules[__name__].__class__ = PaddleModule

__version__ = full_version
__getattr__ = on_demand(
    __name__,
    {
        "refluid.data.decorators": "batch",
        "refluid.distributed.data_parallel": "DataParallel",
        "refluid.eager": "Tensor disable_static enable_static grad no_grad set_grad_enabled "
        "to_tensor in_dynamic_mode=in_dygraph_mode",
        "refluid.eager.autograd": "is_grad_enabled",
        "refluid.eager.files": "load save",
        "refluid.api.v2.hapi.model": "Model",
        "refluid.eager.state": "get_device set_device",
        "refluid.api.v2.hapi.summary": "summary",
        "refluid.build.parameters": "ParamAttr",
        "refluid.api.v2.tensor": "*",
        "refluid.paddle.fluid": "get_flags set_flags",
        "refluid.paddle.fluid.core": "disable_signal_handler is_compiled_with_npu "
        "is_compiled_with_rocm is_compiled_with_xpu",
        "refluid.values": "CPUPlace CUDAPinnedPlace CUDAPlace is_compiled_with_cuda",
    },
)

if current_dialect().starts_imperative:
    importlib.import_module("refluid.eager").disable_static()
