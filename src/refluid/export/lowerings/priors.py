"""Boxes that are laid over the cells of a feature map: priors, anchors and YOLO's head."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from refluid.export.graph import Sym, constant, op, vector
from refluid.export.lowerings.boxes import as_far_corners, corners
from refluid.export.support import (
    arange,
    concat,
    expand,
    move_axis,
    reshape,
    stack,
)
from refluid.export.table import lowers
from refluid.ops.detection.priors import anchor_shapes, prior_sizes


def _cells(x: Sym) -> Sym:
    """[height, width, 2]: the column and the row of each cell."""
    rows, columns = (arange(size, x.dtype) for size in x.sizes()[2:])
    return stack([expand(line, x.sizes()[2:]) for line in (columns, rows[:, None])], -1)


def _extent(x: Sym, like: Sym) -> Sym:
    return vector(x.sizes()[:1:-1]).to(like.dtype)


def _steps(x: Sym, image: Sym, step_w: float, step_h: float) -> Sym:
    return (
        constant([step_w, step_h], x.dtype)
        if step_w and step_h
        else _extent(image, x) / _extent(x, x)
    )


def _with_variances(boxes: Sym, variances: Sequence[float]) -> tuple[Sym, Sym]:
    return boxes, expand(constant(variances, boxes.dtype), boxes.sizes())


@lowers()
def prior_box(
    x: Sym,
    image: Sym,
    *,
    min_sizes: list[float],
    max_sizes: list[float],
    aspect_ratios: list[float],
    variances: list[float],
    flip: bool,
    clip: bool,
    step_w: float,
    step_h: float,
    offset: float,
    min_max_aspect_ratios_order: bool,
) -> tuple[Sym, Sym]:
    size = prior_sizes(min_sizes, max_sizes, aspect_ratios, flip, min_max_aspect_ratios_order)
    center = (_cells(x)[:, :, None] + offset) * _steps(x, image, step_w, step_h)
    boxes = corners(center, constant(size, x.dtype)) / concat([_extent(image, x)] * 2)
    return _with_variances(op.Clip(boxes, 0, 1) if clip else boxes, variances)


@lowers()
def density_prior_box(
    x: Sym,
    image: Sym,
    *,
    variances: list[float],
    clip: bool,
    flatten_to_2d: bool,
    step_w: float,
    step_h: float,
    offset: float,
    fixed_sizes: list[float],
    fixed_ratios: list[float],
    densities: list[int],
) -> tuple[Sym, Sym]:
    steps = _steps(x, image, step_w, step_h)
    span = op.Floor((steps[0] + steps[1]) / 2)
    layout = [
        (across + 0.5, down + 0.5, density, size * math.sqrt(ratio), size / math.sqrt(ratio))
        for size, density in zip(fixed_sizes, densities, strict=True)
        for ratio, down, across in itertools.product(fixed_ratios, range(density), range(density))
    ]
    table = constant(layout, x.dtype)
    shift = table[:, :2] * op.Floor(span / table[:, 2:3]) - span / 2
    boxes = corners((_cells(x)[:, :, None] + offset) * steps + shift, table[:, 3:])
    boxes = boxes / concat([_extent(image, x)] * 2)
    boxes = concat([op.Max(boxes[..., :2], 0), op.Min(boxes[..., 2:], 1)], -1)
    boxes = op.Clip(boxes, 0, 1) if clip else boxes
    return _with_variances(reshape(boxes, -1, 4) if flatten_to_2d else boxes, variances)


@lowers()
def anchor_generator(
    x: Sym,
    *,
    anchor_sizes: list[float],
    aspect_ratios: list[float],
    variances: list[float],
    stride: list[float],
    offset: float,
) -> tuple[Sym, Sym]:
    step = constant(stride, x.dtype)
    shapes = constant(anchor_shapes(anchor_sizes, aspect_ratios, stride), x.dtype)
    center = _cells(x)[:, :, None] * step + (step - 1) * offset
    return _with_variances(corners(center, shapes - 1), variances)


@lowers()
def polygon_box_transform(x: Sym) -> Sym:
    return (move_axis(_cells(x), -1, 0) * 4)[arange(x.size(1)) % 2] - x


@lowers()
def yolo_box(
    x: Sym,
    img_size: Sym,
    *,
    class_num: int,
    anchors: list[int],
    downsample_ratio: int,
    conf_thresh: float,
    clip_bbox: bool,
    scale_x_y: float,
    iou_aware: bool,
    iou_aware_factor: float,
) -> tuple[Sym, Sym]:
    count, (batch, _, *sides) = len(anchors) // 2, x.sizes()
    head = reshape(x[:, count:] if iou_aware else x, batch, count, 5 + class_num, *sides)
    head = move_axis(head, 2, -1)
    confidence = op.Sigmoid(head[..., 4:5])
    if iou_aware:
        quality = op.Pow(op.Sigmoid(x[:, :count, :, :, None]), iou_aware_factor)
        confidence = op.Pow(confidence, 1 - iou_aware_factor) * quality
    center = _cells(x) + op.Sigmoid(head[..., :2]) * scale_x_y - (scale_x_y - 1) / 2
    size = (
        op.Exp(head[..., 2:4]) * np.array(anchors, x.dtype).reshape(-1, 1, 1, 2) / downsample_ratio
    )
    extent = as_far_corners(reshape(img_size, -1, 1, 1, 1, 2)).to(x.dtype)
    boxes = corners(center / _extent(x, x), size / _extent(x, x)) * extent
    if clip_bbox:
        boxes = concat([op.Max(boxes[..., :2], 0), op.Min(boxes[..., 2:], extent[..., :2] - 1)], -1)
    faint = confidence < conf_thresh
    scores = op.Sigmoid(head[..., 5:]) * op.Where(faint, 0, confidence)
    return reshape(op.Where(faint, 0, boxes), batch, -1, 4), reshape(scores, batch, -1, class_num)
