"""Fusing a convolution with what follows it, in a program that takes no gradients."""

from typing import Any

from refluid.ir import Operator, Variable, emit
from refluid.ops.fused.convolution import fused_conv2d_act
from refluid.ops.math.activation import relu
from refluid.ops.math.elementwise import elementwise_add
from refluid.ops.nn.convolution import conv2d, depthwise_conv2d
from refluid.passes.matcher import attributes_of
from refluid.passes.patterns import Either, Maybe, Op, Param, Var, rewrite

_OPERANDS = (Var("x", rank=4), Param("filter"), Maybe("bias"))


@rewrite("conv_activation_fuse_pass", Op([conv2d, depthwise_conv2d], *_OPERANDS, bind="op"))
def compile_convolution(op: Operator, **inputs: Any) -> Variable | None:
    attrs = attributes_of(op)
    return None if attrs.pop("data_format") == "NHWC" else emit(fused_conv2d_act, **inputs, **attrs)


_PLAIN, _SHORTCUT = Op(fused_conv2d_act, *_OPERANDS, bind="op", relu=False), Var("z", rank=4)


@rewrite(
    "conv_elementwise_add_fuse_pass",
    Either(Op(elementwise_add, _SHORTCUT, _PLAIN), Op(elementwise_add, _PLAIN, _SHORTCUT)),
)
def fuse_shortcut(op: Operator, **inputs: Any) -> Variable | None:
    is_alike = op.block.resolve(op.outputs["Out"][0]).shape == inputs["z"].shape
    return emit(fused_conv2d_act, **inputs, **attributes_of(op)) if is_alike else None


@rewrite(
    "conv_activation_fuse_pass", Op(relu, Op(fused_conv2d_act, *_OPERANDS, Maybe("z"), bind="op"))
)
def fuse_relu(op: Operator, **inputs: Any) -> Variable:
    attrs: dict[str, Any] = {**attributes_of(op), "relu": True}
    return emit(fused_conv2d_act, **inputs, **attrs)


RULES = [compile_convolution, fuse_shortcut, fuse_relu]
