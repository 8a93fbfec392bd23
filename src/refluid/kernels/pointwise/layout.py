"""Operands as rows in memory: each has the result's shape, or is one row that stands for all."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Layout(NamedTuple):
    shape: torch.Size  # Of the result.
    channels_last: bool
    channels: int  # The length of a row, or 1 if no operand needs rows.

    def is_row(self, x: Tensor) -> bool:
        return x.shape != self.shape

    def dense(self, x: Tensor) -> Tensor:
        """A tensor of the result's shape, in the result's order."""
        order = torch.channels_last if self.channels_last else torch.contiguous_format
        return x.contiguous(memory_format=order)


def layout_of(operands: Sequence[Tensor]) -> Layout | None:
    """The order of the first largest operand, if all the others fit it."""
    whole = max(operands, key=Tensor.numel)
    channels_last = whole.ndim == 4 and whole.is_contiguous(memory_format=torch.channels_last)
    if not (whole.ndim and whole.numel() and (channels_last or whole.is_contiguous())):
        return None
    axis, channels = 1 if channels_last else -1, 1
    for x in operands:
        if x.ndim != whole.ndim:
            return None
        if x.shape != whole.shape and x.numel() != 1:
            if not x.numel() == x.shape[axis] == whole.shape[axis]:
                return None
            channels = x.numel()
    return Layout(whole.shape, channels_last, channels)
