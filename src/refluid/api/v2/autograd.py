"""`paddle.autograd`."""

from refluid.eager.autograd import (
    PyLayer,
    PyLayerContext,
    backward,
    grad,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)

__all__ = [
    "PyLayer",
    "PyLayerContext",
    "backward",
    "grad",
    "is_grad_enabled",
    "no_grad",
    "set_grad_enabled",
]
