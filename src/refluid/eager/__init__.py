"""Imperative mode: one eager Tensor and one Layer, over the same operators as Programs."""

from refluid.eager.autograd import PyLayer, grad, no_grad, set_grad_enabled
from refluid.eager.containers import LayerDict, LayerList, ParameterList, Sequential
from refluid.eager.creation import to_tensor, to_variable
from refluid.eager.layer import Layer
from refluid.eager.mode import disable_static, enable_static, guard
from refluid.eager.state import current_place, require_imperative
from refluid.eager.tensor import Parameter, Tensor
from refluid.ir import in_dygraph_mode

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
