"""`paddle.fluid.initializer`."""

from refluid.layers.initializers import Constant, Initializer, Normal, Uniform, Xavier

__all__ = ["Constant", "Initializer", "Normal", "Uniform", "Xavier"]
