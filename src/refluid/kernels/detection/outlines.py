"""Filling polygons as the COCO data set defines it: edges are traced on a grid five times finer."""

import math

import numpy as np

from refluid.kernels.compiler.decorators import exact, exact_inner
from refluid.kernels.tensors import (
    Array,
)

_FINE = 5


@exact_inner
def _crossing(x0: int, y0: int, x1: int, y1: int, column: int) -> int:
    """The fine row at which an edge steps from `column` to the next fine column."""
    if abs(x1 - x0) >= abs(y1 - y0):
        if x0 > x1:
            x0, y0, x1, y1 = x1, y1, x0, y0
        slope = (y1 - y0) / (x1 - x0)
        return int(y0 + slope * (column + (slope < 0) - x0) + 0.5)
    if y0 > y1:
        x0, y0, x1, y1 = x1, y1, x0, y0
    slope = (x1 - x0) / (y1 - y0)
    step = int((column + 0.5 - x0) / slope + 0.5)
    crossed = (int(x0 + slope * step + 0.5) > column) == (slope > 0)
    return y0 + step - crossed


@exact
def fill(
    points: Array,
    first_point: Array,
    first_polygon: Array,
    objects: Array,
    frames: Array,
    masks: Array,
) -> None:
    """Draw each object's polygons into its mask, which shows the frame (x, y, width, height)."""
    size = masks.shape[1]
    scale, flips = np.float32(size), np.zeros((size + 1, size), np.int32)
    for n in range(len(objects)):
        for polygon in range(first_polygon[objects[n]], first_polygon[objects[n] + 1]):
            start, count = first_point[polygon], first_point[polygon + 1] - first_point[polygon]
            x0 = y0 = 0
            for corner in range(count + 1 if count else 0):
                point = points[start + corner % count]
                x1 = int(_FINE * ((point[0] - frames[n, 0]) * scale / frames[n, 2]) + 0.5)
                y1 = int(_FINE * ((point[1] - frames[n, 1]) * scale / frames[n, 3]) + 0.5)
                for x in range(size if corner else 0):
                    middle = _FINE * x + _FINE // 2
                    if min(x0, x1) <= middle < max(x0, x1):
                        y = (_crossing(x0, y0, x1, y1, middle) + 0.5) / _FINE - 0.5
                        flips[min(max(math.ceil(y), 0), size), x] ^= 1
                x0, y0 = x1, y1
            for x in range(size):
                inside = 0
                for y in range(size):
                    inside ^= flips[y, x]
                    masks[n, y, x] |= inside
                    flips[y, x] = 0
