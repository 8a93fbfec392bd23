"""`paddle.fluid.contrib.extend_optimizer`."""

from refluid.api.fluid.training.wrappers import extend_with_decoupled_weight_decay

__all__ = ["extend_with_decoupled_weight_decay"]
