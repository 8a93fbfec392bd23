"""`paddle.fluid.dygraph_utils`: what hand-written Layers end their `forward` with."""

from refluid.api.fluid.layers import elementwise_add
from refluid.build.support import Activation, activate
from refluid.ir import Variable


def _append_activation_in_dygraph(
    input: Variable, act: Activation = None, use_cudnn: object = None, use_mkldnn: object = None
) -> Variable:
    return activate(input, act)


def _append_bias_in_dygraph(
    input: Variable, bias: Variable | None = None, axis: int = 1, use_mkldnn: object = False
) -> Variable:
    return input if bias is None else elementwise_add(input, bias, axis)
