"""`paddle.fluid.average`."""

from refluid.training.metrics import WeightedAverage

__all__ = ["WeightedAverage"]
