"""`paddle.fluid.param_attr`."""

from refluid.api.fluid.weight_norm import WeightNormParamAttr
from refluid.build.parameters import ParamAttr

__all__ = ["ParamAttr", "WeightNormParamAttr"]
