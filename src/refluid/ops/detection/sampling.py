"""Reading feature maps as weighted sums of pixels.

Every RoI operator comes down to one `embedding_bag` over a table that has a row of channels for each
pixel. That is a vectorized gather on any device, with gradients for both pixels and weights.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


class Taps(NamedTuple):
    """Along one axis: for each bin, the last dimension lists pixels and how much each counts."""

    pixels: Tensor
    weight: Tensor

    def unsqueeze(self, dim: int) -> "Taps":
        return Taps(self.pixels.unsqueeze(dim), self.weight.unsqueeze(dim))


def window(first: Tensor, end: Tensor, size: int) -> Taps:
    """Weight 1 for the pixels from `first` up to `end` that exist."""
    first, end = (edge.detach().nan_to_num().clamp(0, size).long() for edge in (first, end))
    longest = int((end - first).max()) if first.numel() else 0
    index = first[..., None] + torch.arange(max(longest, 1), device=first.device)
    return Taps(index, index < end[..., None])


def interpolating(points: Tensor, weight: Tensor, size: int) -> Taps:
    """The weighted sum of linear interpolations at `points`, which are moved inside the map."""
    points = points.nan_to_num().clamp(0, size - 1)
    low = points.detach().floor()
    upper = points - low
    index = torch.cat([low, points.detach().ceil()], -1).long()
    return Taps(index, torch.cat([(1 - upper) * weight, upper * weight], -1))


def merged(taps: Taps, size: int) -> Taps:
    """The same sum with each pixel once, which is shorter where the points are close together."""
    first = taps.pixels.amin(-1)
    index = window(first, taps.pixels.amax(-1) + 1, size).pixels
    empty = taps.weight.new_zeros(index.shape)
    return Taps(index, empty.scatter_add(-1, taps.pixels - first[..., None], taps.weight))


def pooled(maps: Tensor, which: Tensor, ys: Taps, xs: Taps, maximum: bool = False) -> Tensor:
    """[*bins, channels] from `maps` of [maps, channels, height, width].

    `which` map, and the taps of both axes, broadcast to the shape of the bins. A bin without any
    pixel gives 0.
    """
    _, channels, height, width = maps.shape
    rows = (which[..., None] * height + ys.pixels) * width
    index = rows[..., None] + xs.pixels[..., None, :]
    weight = (ys.weight[..., None] * xs.weight[..., None, :]).expand_as(index)
    used = weight != 0
    counts = used.sum((-2, -1)).flatten()
    bags = embedding_bag(
        index[used],
        maps.movedim(1, -1).reshape(-1, channels).contiguous(),
        counts.cumsum(0) - counts,
        mode="max" if maximum else "sum",
        per_sample_weights=None if maximum else weight[used].to(maps.dtype),
    )
    return bags.reshape(*index.shape[:-2], channels)
