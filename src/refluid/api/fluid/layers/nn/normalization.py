"""Normalization layers."""

from typing import Any

from refluid.build.initializers import Constant, Initializer
from refluid.build.names import skip_unnamed
from refluid.build.parameters import AttrLike, ParamAttr, bias
from refluid.build.parameters import weight as new_weight
from refluid.build.support import Activation, activate, layer_name, stopped
from refluid.build.windows import channel_count
from refluid.ir import AnyOp, Variable, VarType, emit, product
from refluid.ops.nn import batch_norm as batch_ops
from refluid.ops.nn import normalization as ops

__all__ = [
    "affine_channel",
    "batch_norm",
    "group_norm",
    "inplace_abn",
    "instance_norm",
    "l2_normalize",
    "layer_norm",
    "lrn",
]


def _parameter_dtype(x: Variable) -> VarType:
    return VarType.FP32 if x.dtype == VarType.FP16 else x.dtype


def _scale_and_shift(
    layer: str, x: Variable, size: int | None, param_attr: AttrLike, bias_attr: AttrLike
) -> tuple[Variable | None, Variable | None]:
    dtype = _parameter_dtype(x)
    scale = (
        None if param_attr is False else new_weight(layer, param_attr, [size], dtype, Constant(1.0))
    )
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
    return stopped(new_weight(layer, attr, [size], _parameter_dtype(x)))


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
    """act((x - mean) / √(variance + epsilon) · scale + shift), for each channel.

    In training the statistics are those of the batch, and when testing their moving averages.

    Args:
        input: [N, C, ...].
        act: the name of an activation to apply, such as "relu".
        is_test: use the moving averages.
        momentum: the share of a moving average that each training step keeps.
        epsilon: added to the variance.
        param_attr: a ParamAttr for the scale.
        bias_attr: a ParamAttr for the shift.
        data_layout: whether the channels come first, as in "NCHW", or last, as in "NHWC".
        in_place: changes no result.
        moving_mean_name, moving_variance_name: the names of the moving averages.
        do_model_average_for_mean_and_var: ModelAverage takes those too.
        use_global_stats: use the moving averages in training too.
        fuse_with_relu: changes no result.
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
    """act((x - mean) / √(variance + epsilon) · scale + shift), over each sample's last axes.

    Args:
        scale, shift: whether each is learned, or left out.
        begin_norm_axis: the first of those axes.
        epsilon: added to the variance.
        param_attr: a ParamAttr for the scale.
        bias_attr: a ParamAttr for the shift.
        act: the name of an activation to apply, such as "relu".
    """
    name = layer_name("layer_norm", name)
    axis = begin_norm_axis + input.ndim if begin_norm_axis < 0 else begin_norm_axis
    attrs = param_attr if scale else False, bias_attr if shift else False
    parameters = _scale_and_shift(name, input, product(input.spec.shape[axis:]), *attrs)
    y = emit(ops.layer_norm, input, *parameters, epsilon=epsilon, begin_norm_axis=axis, name=name)
    return activate(y, act, name)


def inplace_abn(
    input: Variable,
    act: str | None = None,
    is_test: bool = False,
    momentum: float | Variable = 0.9,
    epsilon: float = 1e-05,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    data_layout: str = "NCHW",
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
    act_alpha: float = 1.0,
) -> Variable:
    """`batch_norm` and then "leaky_relu" or "elu", written back to the variable `input`."""
    return _batch_norm(
        batch_ops.inplace_abn,
        input,
        layer_name("inplace_abn", name),
        (param_attr, bias_attr),
        (moving_mean_name, moving_variance_name, do_model_average_for_mean_and_var),
        momentum,
        in_place=True,
        activation=act,
        alpha=act_alpha,
        is_test=is_test,
        epsilon=epsilon,
        data_layout=data_layout,
        use_global_stats=use_global_stats,
    )


def group_norm(
    input: Variable,
    groups: int,
    epsilon: float = 1e-05,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    act: Activation = None,
    data_layout: str = "NCHW",
    name: str | None = None,
) -> Variable:
    """Normalize each sample within each of `groups` runs of channels.

    As on Fluid, there is a scale only if `param_attr` is given, and a shift only with `bias_attr`.
    """
    name, channels = layer_name("group_norm", name), channel_count(input, data_layout, "group_norm")
    given = input, *_scale_and_shift(name, input, channels, param_attr or False, bias_attr or False)
    skip_unnamed(3)
    y = emit(
        ops.group_norm, *given, groups=groups, epsilon=epsilon, data_layout=data_layout, name=name
    )
    return activate(y, act, name)


def instance_norm(
    input: Variable,
    epsilon: float = 1e-05,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    name: str | None = None,
) -> Variable:
    """(x - mean) / √(variance + epsilon) · scale + shift, for each channel of each sample.

    Args:
        epsilon: added to the variance.
        param_attr: a ParamAttr for the scale.
        bias_attr: a ParamAttr for the shift.
    """
    name, channels = (
        layer_name("instance_norm", name),
        channel_count(input, "NCHW", "instance_norm"),
    )
    parameters = _scale_and_shift(name, input, channels, param_attr, bias_attr)
    return emit(ops.instance_norm, input, *parameters, epsilon=epsilon, name=name)


def l2_normalize(
    x: Variable, axis: int | None, epsilon: float = 1e-12, name: str | None = None
) -> Variable:
    """x / sqrt(sum(x²) + epsilon), with the sum taken along `axis`."""
    axis = 0 if x.ndim == 1 else 1 if axis is None else axis
    return emit(ops.norm, x, axis=axis, epsilon=epsilon, name=layer_name("l2_normalize", name))


def lrn(
    input: Variable,
    n: int = 5,
    k: float = 1.0,
    alpha: float = 0.0001,
    beta: float = 0.75,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Variable:
    """Divide by (k + alpha * the sum of squares over `n` neighbouring channels) ** beta."""
    return emit(
        ops.lrn, input, n=n, k=k, alpha=alpha, beta=beta, data_format=data_format, name=name
    )


def affine_channel(
    x: Variable,
    scale: Variable | None = None,
    bias: Variable | None = None,
    data_layout: str = "NCHW",
    name: str | None = None,
    act: Activation = None,
) -> Variable:
    """x * scale + bias, with one scale and one bias for each channel."""
    name = layer_name("affine_channel", name)
    y = emit(batch_ops.affine_channel, x, scale, bias, data_layout=data_layout, name=name)
    return activate(y, act, name)
