"""Pooling a grid of bins from each box."""

from typing import Any

from refluid.api.v2.nn.stateless import Stateless
from refluid.build.support import repeated
from refluid.build.windows import Size
from refluid.ir import Variable, emit
from refluid.ops.detection import roi as ops

__all__ = ["PSRoIPool", "RoIAlign", "RoIPool", "psroi_pool", "roi_align", "roi_pool"]


def _bins(boxes_num: Variable, output_size: Size, spatial_scale: float) -> dict[str, Any]:
    height, width = repeated(output_size, 2, "output_size")
    grid = {"pooled_height": height, "pooled_width": width}
    return {"rois_num": boxes_num, "spatial_scale": spatial_scale, **grid}


def roi_pool(
    x: Variable,
    boxes: Variable,
    boxes_num: Variable,
    output_size: Size,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Variable:
    """The largest value in each bin of each box.

    Args:
        x: feature maps, [N, C, H, W].
        boxes: [boxes, 4], as (x1, y1, x2, y2) in the image.
        boxes_num: [N], how many of the boxes each image has.
        output_size: the bins' (height, width), or one number for both.
        spatial_scale: the size of the map over that of the image.

    Returns:
        [boxes, C, height, width].
    """
    return emit(ops.roi_pool, x, boxes, name=name, **_bins(boxes_num, output_size, spatial_scale))


def roi_align(
    x: Variable,
    boxes: Variable,
    boxes_num: Variable,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Variable:
    """The mean of bilinear samples in each bin of each box.

    Args:
        x: feature maps, [N, C, H, W].
        boxes: [boxes, 4], as (x1, y1, x2, y2) in the image.
        boxes_num: [N], how many of the boxes each image has.
        output_size: the bins' (height, width), or one number for both.
        spatial_scale: the size of the map over that of the image.
        sampling_ratio: the samples along a bin's side, or -1 for one in each pixel.
        aligned: a pixel's centre is at its index plus a half.

    Returns:
        [boxes, C, height, width].
    """
    bins = _bins(boxes_num, output_size, spatial_scale)
    return emit(
        ops.roi_align, x, boxes, sampling_ratio=sampling_ratio, aligned=aligned, name=name, **bins
    )


def psroi_pool(
    x: Variable,
    boxes: Variable,
    boxes_num: Variable,
    output_size: Size,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Variable:
    """R-FCN's position-sensitive pooling: each bin averages channels of its own.

    Args:
        x: feature maps, [N, C, H, W].
        boxes: [boxes, 4], as (x1, y1, x2, y2) in the image.
        boxes_num: [N], how many of the boxes each image has.
        output_size: the bins' (height, width), or one number for both.
        spatial_scale: the size of the map over that of the image.

    Returns:
        [boxes, C / (height · width), height, width].
    """
    bins = _bins(boxes_num, output_size, spatial_scale)
    channels = x.shape[1] // max(bins["pooled_height"] * bins["pooled_width"], 1)
    return emit(ops.psroi_pool, x, boxes, output_channels=channels, name=name, **bins)


class _Regions(Stateless):
    def __init__(self, output_size: Size, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size = self.output_size = output_size
        self._spatial_scale = self.spatial_scale = spatial_scale


class RoIPool(_Regions):
    """`roi_pool` as a layer."""

    def forward(self, x: Variable, boxes: Variable, boxes_num: Variable) -> Variable:
        return roi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)


class RoIAlign(_Regions):
    """`roi_align` as a layer."""

    def forward(
        self, x: Variable, boxes: Variable, boxes_num: Variable, aligned: bool = True
    ) -> Variable:
        return roi_align(
            x, boxes, boxes_num, self._output_size, self._spatial_scale, aligned=aligned
        )


class PSRoIPool(_Regions):
    """`psroi_pool` as a layer."""

    def forward(self, x: Variable, boxes: Variable, boxes_num: Variable) -> Variable:
        return psroi_pool(x, boxes, boxes_num, self.output_size, self.spatial_scale)
