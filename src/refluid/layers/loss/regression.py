"""Distances between predictions and targets."""

from refluid.ir import Variable, emit
from refluid.layers.support import layer_name
from refluid.ops.loss import regression as ops
from refluid.ops.math import activation, elementwise

__all__ = ["cos_sim", "smooth_l1", "square_error_cost"]


def square_error_cost(input: Variable, label: Variable) -> Variable:
    """(input - label)², element by element."""
    name = layer_name("square_error_cost")
    error = emit(elementwise.elementwise_sub, input, label, name=name)
    return emit(activation.square, error, name=name)


def smooth_l1(
    x: Variable,
    y: Variable,
    inside_weight: Variable | None = None,
    outside_weight: Variable | None = None,
    sigma: float | None = None,
) -> Variable:
    """For each sample, a sum that is quadratic in errors below 1 / sigma², and linear beyond."""
    return emit(ops.smooth_l1_loss, x, y, inside_weight, outside_weight, sigma=sigma)


def cos_sim(X: Variable, Y: Variable) -> Variable:
    """The cosine between each row of X and the same row, or the only row, of Y."""
    return emit(ops.cos_sim, X, Y)
