"""The float32 matrix product on x86 processors with AVX-512, which has no operator of its own.

PyTorch's MKL runs at half speed on AMD's processors, and its oneDNN compiles anew for each shape,
which a batch of sequences changes at every step. This one also reads any strides, and adds a bias.
"""

import functools

import torch
from torch import Tensor

from refluid.ops.context import compilable

_SMALLEST = 1 << 20  # Multiplications. Below this, the Python around a call costs more than is won.


@functools.cache
def is_available() -> bool:
    return bool(torch.backends.cpu.get_cpu_capability() == "AVX512")


def pays(work: int, *tensors: Tensor | None) -> bool:
    """Whether so many multiplications of these tensors should go to the compiled product."""
    return work >= _SMALLEST and is_available() and compilable(*tensors)
