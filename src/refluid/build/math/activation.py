"""Functions of one tensor, element by element."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from refluid.build.support import Activation, activate, layer_name
from refluid.build.tensor.creation import assign
from refluid.ir import INTEGERS, AnyOp, DTypeLike, Variable, VarType, as_dtype, emit
from refluid.ops.math import activation as ops
from refluid.ops.tensor.creation import cast

__all__ = [
    "abs",
    "acos",
    "asin",
    "atan",
    "brelu",
    "ceil",
    "clamp",
    "clip",
    "clip_by_norm",
    "cos",
    "cosh",
    "elu",
    "erf",
    "exp",
    "floor",
    "gelu",
    "hard_shrink",
    "hard_sigmoid",
    "hard_swish",
    "increment",
    "leaky_relu",
    "log",
    "log1p",
    "log_softmax",
    "logsigmoid",
    "mish",
    "pow",
    "reciprocal",
    "relu",
    "relu6",
    "round",
    "rsqrt",
    "scale",
    "selu",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "soft_relu",
    "softmax",
    "softplus",
    "softshrink",
    "softsign",
    "sqrt",
    "square",
    "stanh",
    "swish",
    "tanh",
    "tanh_shrink",
    "thresholded_relu",
]

Layer = TypeVar("Layer", bound=Callable[..., Variable])


def described(layer: Layer, op: AnyOp, text: str) -> Layer:
    """Give one of a family of layers its operator's name, and a docstring."""
    layer.__name__ = layer.__qualname__ = op.type
    layer.__doc__ = text
    return layer


def _unary(op: AnyOp, formula: str) -> Callable[..., Variable]:
    def layer(x: Variable, name: str | None = None) -> Variable:
        return emit(op, x, name=name)

    return described(layer, op, f"{formula}, element by element.")


abs = _unary(ops.abs, "|x|")
acos = _unary(ops.acos, "The arc cosine")
asin = _unary(ops.asin, "The arc sine")
atan = _unary(ops.atan, "The arc tangent")
ceil = _unary(ops.ceil, "x rounded up")
cos = _unary(ops.cos, "The cosine")
cosh = _unary(ops.cosh, "The hyperbolic cosine")
erf = _unary(ops.erf, "The error function")
exp = _unary(ops.exp, "e ** x")
floor = _unary(ops.floor, "x rounded down")
log = _unary(ops.log, "The natural logarithm")
logsigmoid = _unary(ops.logsigmoid, "log(sigmoid(x))")
reciprocal = _unary(ops.reciprocal, "1 / x")
relu = _unary(ops.relu, "max(x, 0)")
round = _unary(ops.round, "The nearest integer, with halves going away from zero")
rsqrt = _unary(ops.rsqrt, "1 / sqrt(x)")
sigmoid = _unary(ops.sigmoid, "1 / (1 + exp(-x))")
sin = _unary(ops.sin, "The sine")
sinh = _unary(ops.sinh, "The hyperbolic sine")
softplus = _unary(ops.softplus, "log(1 + exp(x))")
softsign = _unary(ops.softsign, "x / (1 + |x|)")
sqrt = _unary(ops.sqrt, "The square root")
square = _unary(ops.square, "x * x")
tanh = _unary(ops.tanh, "The hyperbolic tangent")
tanh_shrink = _unary(ops.tanh_shrink, "x - tanh(x)")


def brelu(
    x: Variable, t_min: float = 0.0, t_max: float = 24.0, name: str | None = None
) -> Variable:
    """x, kept between `t_min` and `t_max`."""
    return emit(ops.brelu, x, t_min=t_min, t_max=t_max, name=name)


def relu6(x: Variable, threshold: float = 6.0, name: str | None = None) -> Variable:
    """x, kept between 0 and `threshold`."""
    return emit(ops.relu6, x, threshold=threshold, name=name)


def leaky_relu(x: Variable, alpha: float = 0.02, name: str | None = None) -> Variable:
    """x where it is positive, and alpha * x elsewhere."""
    return emit(ops.leaky_relu, x, alpha=alpha, name=name)


def elu(x: Variable, alpha: float = 1.0, name: str | None = None) -> Variable:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    return emit(ops.elu, x, alpha=alpha, name=name)


def selu(
    x: Variable, scale: float | None = None, alpha: float | None = None, name: str | None = None
) -> Variable:
    """scale * elu(x, alpha), by default with the constants that keep the variance at 1."""
    return emit(ops.selu, x, scale=scale, alpha=alpha, name=name)


def swish(x: Variable, beta: float = 1.0, name: str | None = None) -> Variable:
    """x * sigmoid(beta * x)."""
    return emit(ops.swish, x, beta=beta, name=name)


def mish(x: Variable, threshold: float = 20, name: str | None = None) -> Variable:
    """x * tanh(softplus(x))."""
    return emit(ops.mish, x, threshold=threshold, name=name)


def hard_sigmoid(
    x: Variable, slope: float = 0.2, offset: float = 0.5, name: str | None = None
) -> Variable:
    """slope * x + offset, kept between 0 and 1."""
    return emit(ops.hard_sigmoid, x, slope=slope, offset=offset, name=name)


def hard_swish(
    x: Variable,
    threshold: float = 6.0,
    scale: float = 6.0,
    offset: float = 3.0,
    name: str | None = None,
) -> Variable:
    """x * relu6(x + offset, threshold) / scale."""
    return emit(ops.hard_swish, x, threshold=threshold, scale=scale, offset=offset, name=name)


def hard_shrink(x: Variable, threshold: float | None = None, name: str | None = None) -> Variable:
    """x where |x| is above `threshold` (0.5), and 0 elsewhere."""
    return emit(ops.hard_shrink, x, threshold=threshold, name=name)


def soft_relu(x: Variable, threshold: float = 40.0, name: str | None = None) -> Variable:
    """log(1 + exp(x)), with x first kept within `threshold` of 0."""
    return emit(ops.soft_relu, x, threshold=threshold, name=name)


def stanh(
    x: Variable, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None
) -> Variable:
    """scale_b * tanh(scale_a * x)."""
    return emit(ops.stanh, x, scale_a=scale_a, scale_b=scale_b, name=name)


def thresholded_relu(
    x: Variable, threshold: float | None = None, name: str | None = None
) -> Variable:
    """x where it is above `threshold` (1), and 0 elsewhere."""
    return emit(ops.thresholded_relu, x, threshold=threshold, name=name)


def gelu(x: Variable, approximate: bool = False, name: str | None = None) -> Variable:
    """x times the normal distribution function at x; `approximate` uses the tanh formula."""
    return emit(ops.gelu, x, approximate=approximate, name=name)


def softshrink(x: Variable, alpha: float | None = None) -> Variable:
    """x moved towards 0 by `alpha` (0.5), and no farther."""
    return emit(ops.softshrink, x, lambda_=alpha)


def log1p(x: Variable, out: Variable | None = None, name: str | None = None) -> Variable:
    """log(1 + x), exact for small x."""
    return emit(ops.log1p, x, into=out, name=name)


def number_or_tensor(given: object, number: str, tensor: str) -> dict[str, Any]:
    """An argument for `emit`, for a number that is an attribute or, as a Variable, an input."""
    return {tensor if isinstance(given, Variable) else number: given}


def _fit_for(x: Variable, *numbers: float | Variable) -> Variable:
    """x; as floats if it holds integers and a number has a fraction, which they would drop."""
    if not (isinstance(x, Variable) and x.dtype in INTEGERS):
        return x
    if any(isinstance(n, float | np.floating) and not float(n).is_integer() for n in numbers):
        return emit(cast, x, in_dtype=x.dtype, out_dtype=VarType.FP32)
    return x


def pow(x: Variable, factor: float | Variable = 1.0, name: str | None = None) -> Variable:
    """x ** factor."""
    x = _fit_for(x, factor)
    return emit(ops.pow, x, name=name, **number_or_tensor(factor, "factor", "factor_tensor"))


def softmax(
    input: Variable, use_cudnn: bool = False, name: str | None = None, axis: int = -1
) -> Variable:
    """exp(x) / sum(exp(x)) along an axis."""
    return emit(ops.softmax, input, axis=axis, name=name)


def log_softmax(
    input: Variable,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Variable:
    """log(softmax(x)) along an axis, the last by default, after a cast to `dtype`."""
    name = layer_name("log_softmax", name)
    if dtype is not None:
        input = emit(cast, input, in_dtype=input.dtype, out_dtype=as_dtype(dtype), name=name)
    return emit(ops.log_softmax, input, axis=axis, name=name)


def scale(
    x: Variable,
    scale: float | Variable = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: Activation = None,
    name: str | None = None,
) -> Variable:
    """act(scale · x + bias).

    Args:
        scale: a number, or a tensor of one.
        bias_after_scale: False gives act(scale · (x + bias)).
        act: the name of an activation to apply, such as "relu".
    """
    name, factor = layer_name("scale", name), number_or_tensor(scale, "scale", "scale_tensor")
    x = _fit_for(x, scale, bias)
    out = emit(ops.scale, x, bias=bias, bias_after_scale=bias_after_scale, name=name, **factor)
    return activate(out, act, name)


def increment(x: Variable, value: float = 1.0, in_place: bool = True) -> Variable:
    """x + value, written back to `x` unless `in_place` is False."""
    return emit(
        ops.increment, x, step=value, into=x if in_place else None, name=layer_name("increment")
    )


def clip(x: Variable, min: float, max: float, name: str | None = None) -> Variable:
    """x, kept between `min` and `max`."""
    return clamp(x, min, max, name=layer_name("clip", name))


def clamp(
    input: Variable,
    min: float | Variable | None = None,
    max: float | Variable | None = None,
    output: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """The input, kept between those of the two bounds that are given."""
    bounds = number_or_tensor(min, "min", "min_") | number_or_tensor(max, "max", "max_")
    return emit(ops.clip, input, into=output, name=layer_name("clamp", name), **bounds)


def clip_by_norm(x: Variable, max_norm: float, name: str | None = None) -> Variable:
    """x, scaled down if its L2 norm is above `max_norm`."""
    return emit(ops.clip_by_norm, x, max_norm=max_norm, name=name)


def sign(x: Variable | NDArray[Any], name: str | None = None) -> Variable:
    """-1, 0 or 1, element by element. Alone of these functions, it also takes an array."""
    return emit(ops.sign, assign(x) if isinstance(x, np.ndarray) else x, name=name)
