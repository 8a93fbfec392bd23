"""Imperative mode: one eager Tensor and one Layer, over the same operators as Programs."""

from refluid.imperative import decays  # noqa: F401  Gives fluid.layers its imperative schedules.
from refluid.imperative.autograd import PyLayer, grad, no_grad, set_grad_enabled
from refluid.imperative.containers import LayerDict, LayerList, ParameterList, Sequential
from refluid.imperative.creation import to_tensor, to_variable
from refluid.imperative.layer import Layer
from refluid.imperative.mode import disable_static, enable_static, guard
from refluid.imperative.state import current_place, in_dygraph_mode, require_imperative
from refluid.imperative.tensor import Parameter, Tensor

__all__ = [
    "Layer",
    "LayerDict",
    "LayerList",
    "Parameter",
    "ParameterList",
    "PyLayer",
    "Sequential",
    "Tensor",
    "current_place",
    "disable_static",
    "enable_static",
    "grad",
    "guard",
    "in_dygraph_mode",
    "no_grad",
    "require_imperative",
    "set_grad_enabled",
    "to_tensor",
    "to_variable",
]
