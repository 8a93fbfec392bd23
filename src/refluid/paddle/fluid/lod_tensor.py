"""`paddle.fluid.lod_tensor`."""

from refluid.values import create_lod_tensor

__all__ = ["create_lod_tensor"]
