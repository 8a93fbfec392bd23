"""`paddle.fluid.param_attr`."""

from refluid.build.parameters import ParamAttr
from refluid.build.weight_norm import WeightNormParamAttr

__all__ = ["ParamAttr", "WeightNormParamAttr"]
