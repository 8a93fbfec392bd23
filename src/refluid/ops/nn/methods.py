"""Which compiled method, if any, convolves an image sooner than oneDNN does."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from refluid.ops import gemm
from refluid.ops.context import compilable
from refluid.ops.nn.windows import Window

SMALLEST_IMAGE = 1 << 17  # Below this many values, loading a compiler would not pay.
_LEAST_WORK = 1 << 24
_FEWEST_TILES = (
    24  # For each thread: with fewer, transforming the filters costs more than is saved.
)
_FEWEST_FILTERS = 96  # With fewer, copying the windows costs too much beside their product.
_LARGEST_COPY = 1 << 24


def compiled_convolution(
    x: Tensor, filter: Tensor, found: Sequence[Window], groups: int
) -> Tensor | None:
    """None if no method applies. Each window is padded equally on both sides, and fits."""
    if x.ndim != 4 or any(window.dilation != 1 for window in found):
        return None
    count, channels, height, width = x.shape
    filters, each = filter.shape[:2]
    if groups == channels == filters > 1 == each:
        if x.numel() < SMALLEST_IMAGE or not compilable(x, filter, half=True):
            return None
        from refluid.ops.nn._sliding import Depthwise

        method: type[torch.autograd.Function] = Depthwise
    else:
        pixels = count * math.prod(map(Window.count, found, (height, width)))
        work = pixels * filter.numel()
        if groups != 1 or each != channels or work < _LEAST_WORK or not gemm.pays(work, x, filter):
            return None
        forms = {(window.length, window.stride, window.before) for window in found}
        tiles = count * (height // 4 + 1) * (width // 4 + 1) // torch.get_num_threads()
        if forms == {(3, 1, 1)} and channels % 16 == filters % 16 == 0 and tiles >= _FEWEST_TILES:
            from refluid.ops.nn._winograd import Winograd

            method = Winograd
        elif forms == {(1, 1, 0)} or (
            filters >= _FEWEST_FILTERS and channels >= 16 and work <= filters * _LARGEST_COPY
        ):
            from refluid.ops.nn._unfolded import Unfolded

            method = Unfolded
        else:
            return None
    from refluid.ops.nn._sliding import axes_of

    y: Tensor = method.apply(x, filter, *axes_of(x, found))
    return y
