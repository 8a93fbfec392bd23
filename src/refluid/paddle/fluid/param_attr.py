"""`paddle.fluid.param_attr`."""

from refluid.layers.parameters import ParamAttr
from refluid.layers.weight_norm import WeightNormParamAttr

__all__ = ["ParamAttr", "WeightNormParamAttr"]
