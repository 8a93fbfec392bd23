"""The product with a weight that was cut into panels beforehand, as a predictor's are."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from refluid.kernels.compiler.decorators import place
from refluid.kernels.compiler.threads import part_count, threaded
from refluid.kernels.gemm.blocks import NO_FLOOR
from refluid.kernels.gemm.tiles import PANEL, multiply_panels
from refluid.ops.constants import prepared

_CACHED = 1 << 16  # A weight this small stays in the cache, so a row is finished in one visit.
_DEPTH = 768


def packed(weight: Tensor) -> Tensor:
    """[k, n] as [panels, k, PANEL], filled up with zeros."""
    missing = -weight.shape[1] % PANEL
    whole = F.pad(weight, (0, missing)) if missing else weight
    return torch.unflatten(whole.detach(), 1, (-1, PANEL)).transpose(0, 1).contiguous()


@threaded
def multiply_packed(
    part: int, parts: int, across: int, rows: int, columns: int, depth: int, panels: int,
    bias: int, floor: float, a: int, shortcut: int, out: int,
) -> None:  # fmt: skip
    """out = max(a @ weight + bias + shortcut, floor). All are contiguous, and a place of 0 is none."""
    down, count = parts // across, -(-columns // PANEL)
    top, bottom = rows * (part // across) // down, rows * (part // across + 1) // down
    first, end = count * (part % across) // across, count * (part % across + 1) // across
    right, step = min(end * PANEL, columns), -(-depth // -(-depth // _DEPTH))
    breadth = columns if (right - first * PANEL) * depth <= _CACHED else PANEL
    for left in range(first * PANEL, right, breadth):
        corner = top * columns + left
        for k in range(0, depth, step):
            length, block = min(depth - k, step), panels + left * depth + k * PANEL
            seed = out + corner if k else shortcut + corner if shortcut else 0
            offsets = bias + left if bias and not k else 0
            multiply_panels(
                out + corner, columns, a + top * depth + k, depth, np.intp(1),
                block, np.intp(PANEL), depth * PANEL, bottom - top, min(right - left, breadth), length,
                (seed, columns, offsets, block + length * PANEL),
                floor if k + length == depth else NO_FLOOR,
            )  # fmt: skip


def division(rows: int, columns: int, depth: int) -> tuple[int, int, int, int, int]:
    """The first arguments of `multiply_packed`. Threads share the larger of the two matrices."""
    count = -(-columns // PANEL)
    parts = part_count(max(rows, 8) * columns * depth >> 1, max(rows, count))
    ways = [n for n in range(1, min(parts, count) + 1) if parts % n == 0]

    def cost(across: int) -> float:
        height, width = -(-rows * across // parts), min(-(-count // across) * PANEL, columns)
        return height * width + 8 * height + 40 * width

    return parts, min(ways, key=cost), rows, columns, depth


def product(x: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    """For a constant weight. There is no derivative."""
    x, bias = x.contiguous(), None if bias is None else bias.contiguous()
    y, panels = x.new_empty(len(x), weight.shape[1]), prepared(weight, packed)
    multiply_packed(
        *division(len(x), weight.shape[1], len(weight)), place(panels),
        0 if bias is None else place(bias),
        0.0 if relu else NO_FLOOR, place(x), 0, place(y),
    )  # fmt: skip
    return y
