"""`paddle.fluid.backward`."""

from refluid.build.training.backward import append_backward, calc_gradient, gradients

__all__ = ["append_backward", "calc_gradient", "gradients"]
