"""Rectifying quadrilaterals, as text recognizers do."""

import torch
from torch import Tensor

from refluid.ir import FLOATS, Spec, VarType
from refluid.ops.define import operator
from refluid.ops.detection.geometry import rounded
from refluid.ops.detection.groups import Rows, fixed
from refluid.ops.detection.roi import SLOTS, grid_shape, owners
from refluid.ops.detection.sampling import interpolating, pooled

_TOLERANCE = 1e-4


def _cross(one: Tensor, other: Tensor) -> Tensor:
    return one[..., 0] * other[..., 1] - one[..., 1] * other[..., 0]


def _homographies(quads: Tensor, height: int, width: int) -> Tensor:
    """[regions, 3, 3], from pixels of the result to the map. A region keeps its proportions."""
    sides = (quads.roll(-1, 1) - quads).norm(dim=2)
    rows = max(height, 2) - 1
    columns = rounded((sides[:, 0] + sides[:, 2]) * rows / (sides[:, 1] + sides[:, 3]))
    columns = columns.nan_to_num().clamp(max=width - 1).clamp(min=1)
    p0, p1, p2, p3 = quads.unbind(1)
    skew, scale = p0 - p1 + p2 - p3, _cross(p1 - p2, p3 - p2) + 1e-5
    across, down = (
        (_cross(skew, p3 - p2) / scale)[:, None],
        (_cross(p1 - p2, skew) / scale)[:, None],
    )
    per_column = torch.cat([p1 - p0 + across * p1, across], 1) / columns[:, None]
    per_row = torch.cat([p3 - p0 + down * p3, down], 1) / rows
    return torch.stack([per_column, per_row, torch.cat([p0, torch.ones_like(down)], 1)], 2)


def _within(points: Tensor, quads: Tensor) -> Tensor:
    """Whether each point is on an edge of its quadrilateral, or inside by the even-odd rule."""
    x, y = points[..., None].unbind(-2)
    x0, y0 = quads[:, None, None].unbind(-1)
    x1, y1 = x0.roll(-1, -1), y0.roll(-1, -1)
    level = (y0 - y1).abs() < _TOLERANCE
    low, high = y0.minimum(y1), y0.maximum(y1)
    ahead = (y - y0) * (x1 - x0) / (y1 - y0) + x0 - x
    beside = (y > low - _TOLERANCE) & (y < high + _TOLERANCE)
    between = (x > x0.minimum(x1) - _TOLERANCE) & (x < x0.maximum(x1) + _TOLERANCE)
    on_edge = beside & torch.where(level, between, ahead.abs() < _TOLERANCE)
    crossings = (~level & beside & (y >= low + _TOLERANCE) & (ahead > 0)).sum(-1)
    return on_edge.any(-1) | (crossings % 2 == 1)


@operator(
    outputs="Out Mask TransformMatrix ~Out2InIdx ~Out2InWeights",
    slots=SLOTS,
    dtypes=FLOATS,
    lod="rois",
)
def roi_perspective_transform(
    x: Tensor,
    rois: Rows,
    *,
    spatial_scale: float = 1.0,
    transformed_height: int = 1,
    transformed_width: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    quads = fixed(rois).unflatten(1, (4, 2)) * spatial_scale
    matrices = _homographies(quads, transformed_height, transformed_width)
    per_column, per_row, origin = matrices[:, None, None].unbind(-1)
    rows = torch.arange(transformed_height, device=x.device)[:, None, None]
    columns = torch.arange(transformed_width, device=x.device)[:, None]
    projected = per_column * columns + per_row * rows + origin
    points = projected[..., :2] / projected[..., 2:]
    far = points.new_tensor([x.shape[3], x.shape[2]]) - 0.5
    on_map = ((points >= _TOLERANCE - 0.5) & (points <= far - _TOLERANCE)).all(-1)
    mask = on_map & _within(points, quads)
    ys = interpolating(points[..., 1:], mask[..., None], x.shape[2])
    xs = interpolating(points[..., :1], mask[..., None], x.shape[3])
    result = pooled(x, owners(x, rois), ys, xs).movedim(-1, 1)
    return result, mask[:, None].int(), matrices.flatten(1)


@roi_perspective_transform.shape_rule
def _perspective_shape(
    x: Spec, rois: Spec, *, transformed_height: int, transformed_width: int
) -> tuple[Spec, Spec, Spec]:
    result = grid_shape(x, rois, [*x.shape[1:2], transformed_height, transformed_width], 8)
    return result, result.with_dim(1, 1).with_dtype(VarType.INT32), rois.with_dim(1, 9)
