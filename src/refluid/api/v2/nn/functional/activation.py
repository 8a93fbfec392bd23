"""Activations, under Paddle 2's names and defaults."""

from collections.abc import Callable

from refluid.api.v2.nn.functional.support import named
from refluid.build.functions.support import in_place
from refluid.build.tensor import cast, split
from refluid.errors import ArgumentError
from refluid.ir import AnyOp, DTypeLike, Variable, emit
from refluid.ops.math import activation as ops
from refluid.ops.nn import features
from refluid.ops.nn.layout import is_last

__all__ = [
    "celu",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "maxout",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softmax_",
    "softplus",
    "softshrink",
    "softsign",
    "swish",
    "tanh",
    "tanh_",
    "tanhshrink",
    "thresholded_relu",
]


def _plain(title: str, op: AnyOp) -> Callable[..., Variable]:
    def function(x: Variable, name: str | None = None) -> Variable:
        return emit(op, x, name=name)

    return named(title, function)


hardswish = _plain("hardswish", ops.hard_swish)
log_sigmoid = _plain("log_sigmoid", ops.logsigmoid)
mish = _plain("mish", ops.mish)
relu = _plain("relu", ops.relu)
relu6 = _plain("relu6", ops.relu6)
sigmoid = _plain("sigmoid", ops.sigmoid)
silu = _plain("silu", ops.silu)
softsign = _plain("softsign", ops.softsign)
swish = _plain("swish", ops.swish)
tanh = _plain("tanh", ops.tanh)
tanhshrink = _plain("tanhshrink", ops.tanh_shrink)


def celu(x: Variable, alpha: float = 1.0, name: str | None = None) -> Variable:
    return emit(ops.celu, x, alpha=alpha, name=name)


def elu(x: Variable, alpha: float = 1.0, name: str | None = None) -> Variable:
    return emit(ops.elu, x, alpha=alpha, name=name)


def gelu(x: Variable, approximate: bool = False, name: str | None = None) -> Variable:
    return emit(ops.gelu, x, approximate=approximate, name=name)


def hardshrink(x: Variable, threshold: float = 0.5, name: str | None = None) -> Variable:
    return emit(ops.hard_shrink, x, threshold=threshold, name=name)


def hardsigmoid(
    x: Variable, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None
) -> Variable:
    return emit(ops.hard_sigmoid, x, slope=slope, offset=offset, name=name)


def hardtanh(x: Variable, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Variable:
    return emit(ops.brelu, x, t_min=min, t_max=max, name=name)


def leaky_relu(x: Variable, negative_slope: float = 0.01, name: str | None = None) -> Variable:
    return emit(ops.leaky_relu, x, alpha=negative_slope, piecewise=negative_slope > 1, name=name)


def selu(
    x: Variable,
    scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772,
    name: str | None = None,
) -> Variable:
    return emit(ops.selu, x, scale=scale, alpha=alpha, name=name)


def softplus(
    x: Variable, beta: float = 1, threshold: float = 20, name: str | None = None
) -> Variable:
    return emit(ops.softplus, x, beta=beta, threshold=threshold, name=name)


def softshrink(x: Variable, threshold: float = 0.5, name: str | None = None) -> Variable:
    if threshold < 0:
        raise ArgumentError(f"softshrink needs a `threshold` of 0 or more, but it is {threshold}")
    return emit(ops.softshrink, x, lambda_=threshold, name=name)


def thresholded_relu(x: Variable, threshold: float = 1.0, name: str | None = None) -> Variable:
    return emit(ops.thresholded_relu, x, threshold=threshold, name=name)


def maxout(x: Variable, groups: int, axis: int = 1, name: str | None = None) -> Variable:
    return emit(features.maxout, x, groups=groups, axis=3 if axis == -1 else axis, name=name)


def prelu(
    x: Variable, weight: Variable, data_format: str = "NCHW", name: str | None = None
) -> Variable:
    """A leaky ReLU whose slope is `weight`: one for all, or one for each channel."""
    mode = "all" if weight.shape[0] == 1 else "channel"
    layout = "NHWC" if is_last(data_format) else "NCHW"
    return emit(features.prelu, x, weight, mode=mode, data_format=layout, name=name)


def glu(x: Variable, axis: int = -1, name: str | None = None) -> Variable:
    """The first half of `x` along `axis`, gated by the sigmoid of the second."""
    value, gate = split(x, 2, axis, name)
    return value * sigmoid(gate)


def _normalizing(op: AnyOp) -> Callable[..., Variable]:
    def function(
        x: Variable, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None
    ) -> Variable:
        return emit(op, x if dtype is None else cast(x, dtype), axis=axis, name=name)

    return named(op.type, function)


softmax = _normalizing(ops.softmax)
log_softmax = _normalizing(ops.log_softmax)


elu_, relu_, softmax_, tanh_ = in_place(elu), in_place(relu), in_place(softmax), in_place(tanh)
