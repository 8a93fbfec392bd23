"""A scale and a shift for each channel become part of the convolution or product before them."""

import torch
from torch import Tensor

from refluid.ir import OPERATORS, AnyOp, Operator, Variable, emit
from refluid.ops.fused.linear import fc
from refluid.ops.math.activation import scale
from refluid.ops.math.elementwise import elementwise_add, placed
from refluid.ops.math.products import mul
from refluid.ops.nn.batch_norm import affine_channel, batch_norm, sync_batch_norm
from refluid.ops.nn.convolution import conv2d, conv2d_transpose, conv3d, depthwise_conv2d
from refluid.ops.nn.layout import is_last
from refluid.passes.inference.frozen import FrozenGraph
from refluid.passes.matcher import attributes_of
from refluid.passes.patterns import Either, Maybe, Op, Param, Pattern, Rewrite, Var

_ARITHMETIC = [OPERATORS[f"elementwise_{name}"] for name in ("add", "sub", "mul", "div")]


def _scale_and_shift(
    op: Operator, operands: dict[str, Tensor], rank: int, axis: int
) -> tuple[Tensor, Tensor] | None:
    """`op` as x * scale + shift, where both vary only along `axis` of an input of this rank."""
    given, one, zero = attributes_of(op), torch.ones(1), torch.zeros(1)
    if op.type == scale.type:
        factor = one.double() * given["scale"]
        return factor, given["bias"] * (one.double() if given["bias_after_scale"] else factor)
    if "y" in operands:
        sizes, y = placed(operands["y"].shape, rank, given["axis"]), operands["y"].flatten()
        if len(sizes) != rank or sizes[axis] != len(y):
            return None
        forms = {"add": (one, y), "sub": (one, -y), "mul": (y, zero), "div": (1 / y, zero)}
        return forms[op.type.removeprefix("elementwise_")]
    if axis != (rank - 1 if is_last(given["data_layout"]) else 1):
        return None
    factor, shift = operands["gain"].flatten(), operands["offset"].flatten()
    if op.type == affine_channel.type:
        return factor, shift
    if not (given["use_global_stats"] or (given["is_test"] and not given["trainable_statistics"])):
        return None
    factor = factor * (operands["variance"] + given["epsilon"]).rsqrt()
    return factor, shift - operands["mean"] * factor


def _fold(
    graph: FrozenGraph, linear: Operator, affine: Operator, x: Variable, **named: Variable | None
) -> Variable | None:
    values = {
        name: graph.value(variable) for name, variable in named.items() if variable is not None
    }
    known = {name: value for name, value in values.items() if value is not None}
    if len(known) < len(values) or len({value.dtype for value in known.values()}) > 1:
        return None
    weight, bias, attrs = known.pop("weight"), known.pop("bias", None), attributes_of(linear)
    if linear.type in (fc.type, mul.type):
        split = attrs.get("in_num_col_dims") or attrs["x_num_col_dims"]
        definition, attrs, outputs, rank, axis = fc, {"in_num_col_dims": split}, 1, split + 1, split
    else:
        definition, rank, axis = linear.definition, weight.ndim, 1
        outputs = int(linear.type == conv2d_transpose.type)
        if is_last(attrs["data_format"]) or (outputs and attrs["groups"] != 1):
            return None
    # In float64: a shift is the difference of two terms, which may nearly cancel.
    found = _scale_and_shift(affine, {k: v.double() for k, v in known.items()}, rank, axis)
    channels = weight.shape[outputs]
    if found is None or not weight.is_floating_point():
        return None
    factor, shift = (part.to(weight.dtype) for part in found)
    sizes = {len(factor), len(shift), 1 if bias is None else bias.numel()}
    if not sizes <= {1, channels} or not factor.isfinite().all():
        return None
    if bias is not None:
        shift = shift + bias.flatten() * factor
    if not factor.eq(1).all():
        weight = weight * factor.reshape(-1, *[1] * (weight.ndim - outputs - 1))
        if not weight.sum().isfinite():  # The two steps need not overflow, as their product has.
            return None
    return emit(
        definition, x, graph.constant(weight), graph.constant(shift.expand(channels)), **attrs
    )


def _convolution(types: AnyOp | list[AnyOp], bias: Pattern | None) -> Op:
    return Op(types, Var("x"), Param("weight"), bias, bind="linear")


_FORWARD = [conv2d, depthwise_conv2d, conv3d]
_ANY_CONVOLUTION = _convolution([*_FORWARD, conv2d_transpose], Maybe("bias"))
_WEIGHT = Param("weight", rank=2)
_PRODUCT = Either(
    Op(fc, Var("x"), _WEIGHT, Maybe("bias"), activation_type="", bind="linear"),
    Op(mul, Var("x"), _WEIGHT, y_num_col_dims=1, bind="linear"),
)


def _normalized(linear: Pattern) -> Op:
    statistics = map(Param, ("gain", "offset", "mean", "variance"))
    return Op([batch_norm, sync_batch_norm], linear, *statistics, bind="affine")


def _per_channel(linear: Pattern) -> Op:
    return Op(affine_channel, linear, Param("gain"), Param("offset"), bind="affine")


def _arithmetic(linear: Pattern) -> list[Op]:
    return [Op(_ARITHMETIC, linear, Param("y"), bind="affine"), Op(scale, linear, bind="affine")]


_PATTERNS: dict[str, Pattern] = {
    "conv_bias_mkldnn_fuse_pass": Op(elementwise_add, _ANY_CONVOLUTION, Param("y"), bind="affine"),
    "conv_bn_fuse_pass": _normalized(_convolution(_FORWARD, None)),
    "conv_eltwiseadd_bn_fuse_pass": _normalized(_convolution(_FORWARD, Var("bias"))),
    "conv_transpose_bn_fuse_pass": _normalized(_convolution(conv2d_transpose, Maybe("bias"))),
    "conv_affine_channel_fuse_pass": _per_channel(_ANY_CONVOLUTION),
    "conv_scale_fuse_pass": Either(*_arithmetic(_ANY_CONVOLUTION)),
    "fc_scale_fuse_pass": Either(_normalized(_PRODUCT), *_arithmetic(_PRODUCT)),
}
RULES = {name: Rewrite(name, pattern, _fold) for name, pattern in _PATTERNS.items()}
