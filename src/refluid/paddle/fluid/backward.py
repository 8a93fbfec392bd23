"""`paddle.fluid.backward`."""

from refluid.training.backward import append_backward, calc_gradient, gradients

__all__ = ["append_backward", "calc_gradient", "gradients"]
