"""`paddle.fluid.average`."""

from refluid.api.fluid.training.metrics import WeightedAverage

__all__ = ["WeightedAverage"]
