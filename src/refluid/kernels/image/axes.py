"""How a window slides along one axis of an image."""

from typing import NamedTuple


class Axis(NamedTuple):
    size: int
    windows: int
    length: int  # Of a window.
    stride: int
    padding: int  # Before the image. What comes after follows from the number of windows.


def is_pointwise(*axes: Axis) -> bool:
    return all(axis == Axis(axis.size, axis.size, 1, 1, 0) for axis in axes)
