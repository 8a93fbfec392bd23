"""`paddle.fluid.input`."""

from refluid.layers.tensor.inputs import checked_data as data

__all__ = ["data"]
