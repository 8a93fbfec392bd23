"""Which compiled method, if any, convolves an image sooner than oneDNN does."""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from refluid.ops import gemm
from refluid.ops.context import compilable
from refluid.ops.nn.windows import Window

Method: TypeAlias = Literal["depthwise", "winograd", "unfolded"]

SMALLEST_IMAGE = 1 << 17  # Below this many values, loading a compiler would not pay.
_LEAST_WORK = 1 << 24
# For each thread. With fewer, the transformed filters cost more than is saved.
_FEWEST_TILES = 24
_FEWEST_FILTERS = 96  # With fewer, copying the windows costs too much beside their product.
_LARGEST_COPY = 1 << 24


def choose_method(
    x: Tensor, filter: Tensor, found: Sequence[Window], groups: int, is_constant: bool = False
) -> Method | None:
    """With a constant filter, whose preparation is free, a method pays at any size."""
    if x.ndim != 4 or not x.numel() or any(window.dilation != 1 for window in found):
        return None
    count, channels, height, width = x.shape
    filters, each = filter.shape[:2]
    if groups == channels == filters > 1 == each:
        is_large = is_constant or x.numel() >= SMALLEST_IMAGE
        return "depthwise" if is_large and compilable(x, filter, half=True) else None
    work = count * math.prod(map(Window.count, found, (height, width))) * filter.numel()
    is_large = is_constant or work >= _LEAST_WORK
    if (
        groups != 1
        or each != channels
        or not (is_large and gemm.is_available() and compilable(x, filter))
    ):
        return None
    forms = {window[:4] for window in found}
    tiles = count * -(-height // 4) * -(-width // 4) // torch.get_num_threads()
    if forms == {(3, 1, 1, 1)} and channels % 16 == filters % 16 == 0 and tiles >= _FEWEST_TILES:
        return "winograd"
    is_worth_copying = is_constant or (filters >= _FEWEST_FILTERS and channels >= 16)
    if forms == {(1, 1, 0, 0)} or (is_worth_copying and work <= filters * _LARGEST_COPY):
        return "unfolded"
    return None


def convolve_by(method: Method, x: Tensor, filter: Tensor, found: Sequence[Window]) -> Tensor:
    """Each window is padded equally on both sides, and fits."""
    from refluid.kernels.image import sliding as _sliding
    from refluid.kernels.image import unfolded as _unfolded
    from refluid.kernels.image import winograd as _winograd

    functions = {
        "depthwise": _sliding.Depthwise,
        "winograd": _winograd.Winograd,
        "unfolded": _unfolded.Unfolded,
    }
    y: Tensor = functions[method].apply(x, filter, *_sliding.axes_of(x, found))
    return y
