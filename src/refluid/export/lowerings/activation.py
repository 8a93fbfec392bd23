"""Functions of one tensor, element by element."""

import math
from collections.abc import Callable

import numpy as np

from refluid.export.graph import Sym, op
from refluid.export.support import reshape, round_half_away
from refluid.export.table import lowers
from refluid.ir import Operator
from refluid.ops.math.softmax import LARGEST_GAP, LEAST_RATIO

_SAME_NAME = """abs acos acosh asin asinh atan atanh cos cosh erf exp log reciprocal relu sigmoid
    sign sin sinh softsign sqrt tan tanh"""


def _on_floats(function: Callable[[Sym], Sym]) -> Callable[[Sym], Sym]:
    return lambda x: function(x) if x.is_float else x


def _truncated(x: Sym) -> Sym:
    return op.Sign(x) * op.Floor(op.Abs(x))


UNARY: dict[str, Callable[[Sym], Sym]] = {
    **{name: getattr(op, name.title()) for name in _SAME_NAME.split()},
    "ceil": _on_floats(op.Ceil),
    "floor": _on_floats(op.Floor),
    "round": _on_floats(round_half_away),
    "trunc": _on_floats(_truncated),
    "expm1": lambda x: op.Exp(x) - 1,
    "log10": lambda x: op.Log(x) / math.log(10),
    "log1p": lambda x: op.Log(x + 1),
    "log2": lambda x: op.Log(x) / math.log(2),
    "logsigmoid": lambda x: -op.Softplus(-x),
    "rsqrt": lambda x: op.Reciprocal(op.Sqrt(x)),
    "silu": lambda x: x * op.Sigmoid(x),
    "square": lambda x: x * x,
    "tanh_shrink": lambda x: x - op.Tanh(x),
    "logical_not": lambda x: ~x.to(bool),
    "bitwise_not": lambda x: ~x if x.dtype == bool else -1 - x,
    "isnan_v2": lambda x: ~op.Equal(x, x),
    "isinf_v2": lambda x: op.IsInf(x.to(np.float64)),
    "isfinite_v2": lambda x: op.Abs(x.to(np.float64)) < math.inf,
}


def _unary(name: str) -> None:
    lowers(name)(lambda x: UNARY[name](x))


for _name in UNARY:
    _unary(_name)


def activate(x: Sym, name: str) -> Sym:
    """For operators that take their activation by name."""
    return x if name in ("", "identity", "linear") else UNARY[name](x)


lowers("brelu")(lambda x, *, t_min, t_max: op.Clip(x, t_min, t_max))
lowers("relu6")(lambda x, *, threshold: op.Clip(x, 0, threshold))
lowers("elu")(lambda x, *, alpha: op.Elu(x, alpha=alpha))
lowers("celu")(lambda x, *, alpha: op.Celu(x, alpha=alpha))
lowers("selu")(lambda x, *, scale, alpha: op.Selu(x, alpha=alpha, gamma=scale))
lowers("swish")(lambda x, *, beta: x * op.Sigmoid(x * beta))
lowers("hard_sigmoid")(lambda x, *, slope, offset: op.HardSigmoid(x, alpha=slope, beta=offset))
lowers("hard_shrink")(lambda x, *, threshold: op.Shrink(x, lambd=threshold))
lowers("softshrink")(lambda x, *, lambda_: op.Shrink(x, lambd=lambda_, bias=lambda_))
lowers("soft_relu")(lambda x, *, threshold: op.Softplus(op.Clip(x, -threshold, threshold)))
lowers("stanh")(lambda x, *, scale_a, scale_b: op.Tanh(x * scale_a) * scale_b)
lowers("thresholded_relu")(lambda x, *, threshold: op.ThresholdedRelu(x, alpha=threshold))
lowers("increment")(lambda x, *, step: x + step)


@lowers()
def leaky_relu(x: Sym, *, alpha: float, piecewise: bool) -> Sym:
    return op.LeakyRelu(x, alpha=alpha) if piecewise or alpha <= 1 else op.Max(x, x * alpha)


def _only_weighs_a_sum(operator: Operator) -> bool:
    """Whether all that reads the result is a product, as in attention."""
    (name,) = operator.output("Out")
    readers = [later for later in operator.block.ops if name in later.input_arg_names]
    return bool(readers) and all(later.definition.precision == "low" for later in readers)


def bounded_softmax(x: Sym, axis: int) -> Sym:
    y = op.Softmax(x, axis=axis)
    return op.Max(y, op.ReduceMax(y, axes=[axis]) * LEAST_RATIO)


@lowers()
def softmax(x: Sym, *, axis: int, operator: Operator) -> Sym:
    """In a weighted sum the bound changes no digit, and would only cost time."""
    is_attention = x.ndim > 2 and _only_weighs_a_sum(operator)
    return op.Softmax(x, axis=axis) if is_attention else bounded_softmax(x, axis)


@lowers()
def log_softmax(x: Sym, *, axis: int) -> Sym:
    y = op.LogSoftmax(x, axis=axis)
    return op.Max(y, op.ReduceMax(y, axes=[axis]) - LARGEST_GAP)


@lowers()
def gelu(x: Sym, *, approximate: bool) -> Sym:
    """Each form is spelled as ONNX Runtime expects, and becomes one kernel there."""
    if not approximate:
        return x * (op.Erf(x / math.sqrt(2)) + 1) * 0.5
    return x * 0.5 * (op.Tanh((x + op.Pow(x, 3) * 0.044715) * math.sqrt(2 / math.pi)) + 1)


@lowers()
def hard_swish(x: Sym, *, threshold: float, scale: float, offset: float) -> Sym:
    gate = op.HardSigmoid(x, alpha=1 / threshold, beta=offset / threshold)
    return x * gate * (threshold / scale)


@lowers()
def softplus(x: Sym, *, beta: float, threshold: float) -> Sym:
    soft = op.Softplus(x * beta) / beta
    return soft if threshold >= 20 else op.Where(x * beta > threshold, x, soft)


@lowers()
def mish(x: Sym, *, threshold: float) -> Sym:
    soft = op.Softplus(x)
    if 0 < threshold < 20:
        soft = op.Where(x < -threshold, op.Exp(x), op.Where(x > threshold, x, soft))
    return x * op.Tanh(soft)


@lowers()
def logit(x: Sym, *, eps: float) -> Sym:
    x = op.Clip(x, eps, 1 - eps) if eps else x
    return op.Log(x / (1 - x))


@lowers()
def pow_(x: Sym, factor_tensor: Sym | None, *, factor: float) -> Sym:
    return op.Pow(x, factor if factor_tensor is None else factor_tensor.to(x.dtype))


@lowers()
def scale(x: Sym, tensor: Sym | None, *, scale: float, bias: float, bias_after_scale: bool) -> Sym:
    if x.dtype == bool and (scale, bias, tensor) != (1, 0, None):
        x = x.to(np.int64)
    factor = scale if tensor is None else tensor.to(x.dtype)
    return x * factor + bias if bias_after_scale else (x + bias) * factor


@lowers()
def clip(x: Sym, min_: Sym | None, max_: Sym | None, *, min: float, max: float) -> Sym:
    most = float((np.finfo if x.is_float else np.iinfo)(x.dtype).max)
    low, high = (
        reshape(tensor.to(x.dtype)) if tensor else bound if abs(bound) < most else None
        for tensor, bound in ((min_, min), (max_, max))
    )
    return op.Clip(x, low, high)


@lowers()
def clip_by_norm(x: Sym, *, max_norm: float) -> Sym:
    return x * (max_norm / op.Max(op.ReduceL2(x), max_norm))
