"""The parts of suppression and matching in which each step depends on the one before."""

from typing import Any

import numpy as np

from refluid.kernels.compiler.decorators import exact, exact_inner
from refluid.kernels.tensors import (
    Array,
)


@exact_inner
def _area(boxes: Array, i: int, edge: Any) -> Any:
    width, height = boxes[i, 2] - boxes[i, 0], boxes[i, 3] - boxes[i, 1]
    return np.float32(0) if width < 0 or height < 0 else (width + edge) * (height + edge)


@exact_inner
def box_iou(boxes: Array, i: int, j: int, pixel: int) -> Any:
    """As on Fluid, a box that is inside out has no area, but it can still lie within another."""
    for low in range(2):
        if boxes[j, low] > boxes[i, low + 2] or boxes[j, low + 2] < boxes[i, low]:
            return np.float32(0)
    width = min(boxes[i, 2], boxes[j, 2]) - max(boxes[i, 0], boxes[j, 0])
    height = min(boxes[i, 3], boxes[j, 3]) - max(boxes[i, 1], boxes[j, 1])
    edge = np.float32(pixel)
    shared = (width + edge) * (height + edge)
    return np.float32(shared / (_area(boxes, i, edge) + _area(boxes, j, edge) - shared))


@exact_inner
def _signed_shared_area(polygons: Array, i: int, j: int) -> float:
    """A polygon is a signed sum of the regions under its edges, so intersect those in pairs."""
    size, total = polygons.shape[1], 0.0
    for a in range(0, size, 2):
        ax, ay = float(polygons[i, a - 2]), float(polygons[i, a - 1])
        a_run, a_rise = polygons[i, a] - ax, polygons[i, a + 1] - ay
        for b in range(0, size, 2):
            bx, by = float(polygons[j, b - 2]), float(polygons[j, b - 1])
            b_run, b_rise = polygons[j, b] - bx, polygons[j, b + 1] - by
            left = max(min(ax, ax + a_run), min(bx, bx + b_run))
            right = min(max(ax, ax + a_run), max(bx, bx + b_run))
            if left >= right:
                continue
            a0, a1 = ay + (left - ax) * a_rise / a_run, ay + (right - ax) * a_rise / a_run
            b0, b1 = by + (left - bx) * b_rise / b_run, by + (right - bx) * b_rise / b_run
            gap0, gap1 = abs(a0 - b0), abs(a1 - b1)
            crossing = (a0 - b0) * (a1 - b1) < 0
            gap = (gap0 * gap0 + gap1 * gap1) / (gap0 + gap1) if crossing else gap0 + gap1
            area = (a0 + a1 + b0 + b1 - gap) / 4 * (right - left)
            total += area if a_run * b_run > 0 else -area
    return total


@exact_inner
def polygon_iou(polygons: Array, i: int, j: int) -> Any:
    shared = abs(_signed_shared_area(polygons, i, j))
    if shared < 1e-9:
        return np.float32(0)
    both = _signed_shared_area(polygons, i, i) + _signed_shared_area(polygons, j, j)
    return np.float32(shared / (both - shared))


@exact_inner
def overlap(shapes: Array, i: int, j: int, pixel: int | None) -> Any:
    """`pixel` is None for polygons. Numba then compiles only the branch that is taken."""
    if pixel is None:
        return polygon_iou(shapes, i, j)
    return box_iou(shapes, i, j, pixel)


@exact
def suppress(
    shapes: Array,
    group: Array,
    threshold: float,
    eta: float,
    pixel: int | None,
    limit: int,
    kept: Array,
) -> int:
    """Keep each shape that overlaps no kept one of its group. Fills `kept`, and gives the count."""
    count, first, allowed = 0, 0, np.float32(threshold)
    for i in range(len(group)):
        if i and group[i] != group[i - 1]:
            first, allowed = count, np.float32(threshold)
        if 0 < limit <= count - first:
            continue
        for k in range(first, count):
            if not overlap(shapes, i, kept[k], pixel) <= allowed:
                break
        else:
            kept[count] = i
            count += 1
            if eta < 1 and allowed > 0.5:
                allowed *= np.float32(eta)
    return count


@exact
def merge_neighbours(shapes: Array, scores: Array, threshold: float, pixel: int | None) -> None:
    """Average each run of overlapping shapes into its first, whose score becomes the run's sum."""
    head, columns = 0, scores.shape[1]
    for i in range(len(shapes)):
        image = i // columns
        if i % columns and overlap(shapes, i, head, pixel) > np.float32(threshold):
            old, new = scores[image, head % columns], scores[image, i % columns]
            for k in range(shapes.shape[1]):
                shapes[head, k] = (shapes[head, k] * old + shapes[i, k] * new) / (old + new)
            scores[image, head % columns], scores[image, i % columns] = old + new, -np.inf
        else:
            head = i


@exact
def decay(
    boxes: Array,
    group: Array,
    pixel: int,
    gaussian: bool,
    sigma: float,
    worst: Array,
    factor: Array,
) -> None:
    """Matrix NMS: lower `factor` by the overlap with better boxes, less what those overlap."""
    first = 0
    for i in range(len(group)):
        if group[i] != group[first]:
            first = i
        for j in range(first, i):
            iou = box_iou(boxes, i, j, pixel)
            worst[i] = max(worst[i], iou)
            if gaussian:
                penalty = np.exp((worst[j] * worst[j] - iou * iou) * sigma)
            else:
                penalty = (1 - iou) / (1 - worst[j])
            if penalty < factor[i]:
                factor[i] = penalty


@exact
def match_greedily(similarity: Array, offsets: Array, matches: Array, taken: Array) -> None:
    """In each image, pair off the most similar free row and column until none is left."""
    for image in range(len(matches)):
        start, end = offsets[image], offsets[image + 1]
        for _ in range(start, end):
            best, row, column = 1e-6, -1, -1
            for i in range(start, end):
                if taken[i]:
                    continue
                for j in range(similarity.shape[1]):
                    value = similarity[i, j]
                    if matches[image, j] < 0 and (value > best or (value == best and j < column)):
                        best, row, column = value, i, j
            if row < 0:
                break
            matches[image, column], taken[row] = row - start, True
