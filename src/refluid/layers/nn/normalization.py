"""Normalization layers."""

from typing import Any

from refluid.ir import AnyOp, Variable, VarType, emit, product
from refluid.layers.initializers import Constant, Initializer
from refluid.layers.nn.windows import channel_count
from refluid.layers.parameters import AttrLike, ParamAttr, bias, weight
from refluid.layers.support import Activation, activate, layer_name, stopped
from refluid.ops.nn import batch_norm as batch_ops
from refluid.ops.nn import normalization as ops

__all__ = ["batch_norm", "layer_norm"]


def _parameter_dtype(x: Variable) -> VarType:
    return VarType.FP32 if x.dtype == VarType.FP16 else x.dtype


def _scale_and_shift(
    layer: str, x: Variable, size: int | None, param_attr: AttrLike, bias_attr: AttrLike
) -> tuple[Variable | None, Variable | None]:
    dtype = _parameter_dtype(x)
    scale = None if param_attr is False else weight(layer, param_attr, [size], dtype, Constant(1.0))
    return scale, bias(layer, bias_attr, [size], dtype)


def _statistic(
    layer: str,
    x: Variable,
    size: int,
    start: Initializer,
    name: str | None = None,
    average: bool = True,
) -> Variable:
    """A parameter that the operator keeps up to date, and no optimizer touches."""
    attr = ParamAttr(name, start, trainable=False, do_model_average=average)
    return stopped(weight(layer, attr, [size], _parameter_dtype(x)))


def _batch_norm(
    op: AnyOp,
    x: Variable,
    name: str,
    attrs: tuple[AttrLike, AttrLike],
    statistics: tuple[str | None, str | None, bool],
    momentum: float | Variable,
    in_place: bool,
    **options: Any,
) -> Variable:
    channels = channel_count(x, options["data_layout"], op.type)
    scale, shift = _scale_and_shift(name, x, channels, *attrs)
    mean_name, variance_name, average = statistics
    mean = _statistic(name, x, channels, Constant(0.0), mean_name, average)
    variance = _statistic(name, x, channels, Constant(1.0), variance_name, average)
    options["momentum_tensor" if isinstance(momentum, Variable) else "momentum"] = momentum
    into = {"Y": x if in_place else None, "MeanOut": mean, "VarianceOut": variance}
    return emit(op, x, scale, shift, mean, variance, name=name, into=into, **options)


def batch_norm(
    input: Variable,
    act: Activation = None,
    is_test: bool = False,
    momentum: float | Variable = 0.9,
    epsilon: float = 1e-05,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
    *,
    fuse_with_relu: bool = False,
) -> Variable:
    """Normalize each channel by the batch's statistics, or when testing by their moving averages.

    `fuse_with_relu` was a hint to MKL-DNN up to Fluid 1.6, and changes nothing.
    """
    name = layer_name("batch_norm", name)
    y = _batch_norm(
        batch_ops.batch_norm,
        input,
        name,
        (param_attr, bias_attr),
        (moving_mean_name, moving_variance_name, do_model_average_for_mean_and_var),
        momentum,
        in_place,
        is_test=is_test,
        epsilon=epsilon,
        data_layout=data_layout,
        use_global_stats=use_global_stats,
    )
    return activate(y, act, name)


def layer_norm(
    input: Variable,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-05,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    act: Activation = None,
    name: str | None = None,
) -> Variable:
    """Normalize each sample over the axes from `begin_norm_axis` on, then scale and shift it."""
    name = layer_name("layer_norm", name)
    axis = begin_norm_axis + input.ndim if begin_norm_axis < 0 else begin_norm_axis
    attrs = param_attr if scale else False, bias_attr if shift else False
    parameters = _scale_and_shift(name, input, product(input.spec.shape[axis:]), *attrs)
    y = emit(ops.layer_norm, input, *parameters, epsilon=epsilon, begin_norm_axis=axis, name=name)
    return activate(y, act, name)
