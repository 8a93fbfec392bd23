"""`paddle.fluid.param_attr`."""

from refluid.layers.parameters import ParamAttr

__all__ = ["ParamAttr"]
