"""`paddle.fluid.backward`."""

from refluid.training.backward import append_backward, gradients

__all__ = ["append_backward", "gradients"]
