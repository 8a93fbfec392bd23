"""`paddle.fluid.dygraph`."""

from refluid.imperative.layer import SUPPLIED
from refluid.paddle._lazy import on_demand
from refluid.paddle.fluid.layer_helper import LayerHelper

__getattr__ = on_demand(
    __name__,
    {
        "refluid.imperative": "Layer LayerList ParameterList Sequential grad guard no_grad "
        "to_variable enabled=in_dygraph_mode enable_dygraph=disable_static "
        "disable_dygraph=enable_static enable_imperative=disable_static "
        "disable_imperative=enable_static",
        "refluid.imperative.autograd": "BackwardStrategy",
    },
)

SUPPLIED["_helper"] = lambda layer: LayerHelper(layer.full_name(), name=layer.full_name())
