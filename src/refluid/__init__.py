"""refluid: PaddlePaddle's Fluid framework, on PyTorch kernels."""

import importlib
from types import ModuleType

from refluid.launch import install
from refluid.settings import plain

__all__ = ["__version__", "install", "plain"]
__version__ = "0.1.0"


def __getattr__(name: str) -> ModuleType:
    # On demand, so that `refluid --help` does not import torch.
    if name == "fluid":
        return importlib.import_module("refluid.paddle.fluid")
    raise AttributeError(f"module 'refluid' has no attribute {name!r}")
