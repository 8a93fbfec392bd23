"""Common combinations of layers."""

from collections.abc import Sequence, Sized
from typing import Any

from refluid.api.common import checked as _checked
from refluid.api.fluid import layers
from refluid.build.parameters import AttrLike
from refluid.build.support import Activation
from refluid.build.windows import Padding, Size
from refluid.errors import ArgumentError, ShapeError
from refluid.ir import Variable, show_shape

__all__ = [
    "glu",
    "img_conv_group",
    "scaled_dot_product_attention",
    "sequence_conv_pool",
    "simple_img_conv_pool",
]


def simple_img_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: Size,
    pool_size: Size,
    pool_stride: Size,
    pool_padding: Padding = 0,
    pool_type: str = "max",
    global_pooling: bool = False,
    conv_stride: Size = 1,
    conv_padding: Padding = 0,
    conv_dilation: Size = 1,
    conv_groups: int = 1,
    param_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    act: Activation = None,
    use_cudnn: bool = True,
) -> Variable:
    """`conv2d`, then `pool2d`.

    Args:
        input: [N, C, H, W].
        num_filters, filter_size: as in `conv2d`.
        pool_size, pool_stride, pool_padding, pool_type, global_pooling: as in `pool2d`.
        conv_stride, conv_padding, conv_dilation, conv_groups: as in `conv2d`.
        param_attr: a ParamAttr, a name or an initializer for the weight.
        bias_attr: the same for the bias. False leaves it out.
        act: the name of an activation to apply, such as "relu".
        use_cudnn: changes no result.
    """
    window = filter_size, conv_stride, conv_padding, conv_dilation
    x = layers.conv2d(
        input, num_filters, *window, conv_groups, param_attr, bias_attr, use_cudnn, act
    )
    y: Variable = layers.pool2d(x, pool_size, pool_type, pool_stride, pool_padding, global_pooling)
    return y


def img_conv_group(
    input: Variable,
    conv_num_filter: Sequence[int],
    pool_size: Size,
    conv_padding: Size = 1,
    conv_filter_size: Size = 3,
    conv_act: Activation = None,
    param_attr: AttrLike = None,
    conv_with_batchnorm: bool | Sequence[bool] = False,
    conv_batchnorm_drop_rate: float | Sequence[float] = 0.0,
    pool_stride: Size = 1,
    pool_type: str = "max",
    use_cudnn: bool = True,
) -> Variable:
    """A block of VGG: convolutions, each perhaps with batch norm and dropout, then one pooling.

    Args:
        input: [N, C, H, W].
        conv_num_filter: the channels of each convolution.
        pool_size: as in `pool2d`.
        conv_padding, conv_filter_size: one for all convolutions, or a list.
        conv_act: the activation after each.
        param_attr: one for all convolutions, or a list.
        conv_with_batchnorm: put a batch norm before that activation.
        conv_batchnorm_drop_rate: the probability of a dropout after that batch norm.
        pool_stride, pool_type: as in `pool2d`.
        use_cudnn: changes no result.
    """

    def each(option: Any) -> Any:
        count = len(conv_num_filter)
        if not isinstance(option, Sized) or isinstance(option, str):
            return [option] * count
        if len(option) != count:
            raise ArgumentError(
                f"img_conv_group has {count} convolutions, but is given the list {option!r}",
                fix=f"pass one value for all, or a list of {count}",
            )
        return option

    options = (
        conv_filter_size,
        conv_padding,
        param_attr,
        conv_with_batchnorm,
        conv_batchnorm_drop_rate,
    )
    x = input
    for filters, size, padding, attr, normalize, rate in zip(
        conv_num_filter, *map(each, options), strict=True
    ):
        act = None if normalize else conv_act
        x = layers.conv2d(
            x, filters, size, padding=padding, param_attr=attr, act=act, use_cudnn=use_cudnn
        )
        if normalize:
            x = layers.batch_norm(x, conv_act)
            x = layers.dropout(x, rate) if abs(rate) > 1e-5 else x
    y: Variable = layers.pool2d(x, pool_size, pool_type, pool_stride)
    return y


def sequence_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: int,
    param_attr: AttrLike = None,
    act: Activation = "sigmoid",
    pool_type: str = "max",
    bias_attr: AttrLike = None,
) -> Variable:
    """`sequence_conv`, then `sequence_pool`: [sequences, num_filters].

    Args:
        input: sequences of [steps, features].
        num_filters: the width of the result.
        filter_size: how many steps a filter spans.
        param_attr: a ParamAttr, a name or an initializer for the weight.
        act: the name of an activation to apply, such as "relu".
        pool_type: as in `sequence_pool`.
        bias_attr: the same for the bias. False leaves it out.
    """
    x = layers.sequence_conv(
        input, num_filters, filter_size, param_attr=param_attr, bias_attr=bias_attr, act=act
    )
    return layers.sequence_pool(x, pool_type)


def glu(input: Variable, dim: int = -1) -> Variable:
    """The first half along `dim`, gated by the sigmoid of the second."""
    values, gates = layers.split(input, 2, dim)
    y: Variable = layers.elementwise_mul(values, layers.sigmoid(gates))
    return y


def scaled_dot_product_attention(
    queries: Variable,
    keys: Variable,
    values: Variable,
    num_heads: int = 1,
    dropout_rate: float = 0.0,
) -> Variable:
    """softmax(Q Kᵀ / sqrt(width)) V. With several heads, each input first passes through an `fc`."""
    for x in (queries, keys, values):
        if x.ndim != 3 or x.shape[-1] % num_heads:
            raise ShapeError(
                f"attention with {num_heads} heads cannot take `{x.name}`, {show_shape(x.shape)}",
                fix="give it as [batch, length, width], with a width that the heads divide",
            )
    q, k, v = queries, keys, values
    if num_heads > 1:
        q, k, v = (_heads(x, num_heads) for x in (q, k, v))
    scaled = layers.scale(q, (keys.shape[-1] // num_heads) ** -0.5)
    weights = layers.softmax(layers.matmul(scaled, k, transpose_y=True))
    mixed = layers.matmul(layers.dropout(weights, dropout_rate) if dropout_rate else weights, v)
    if num_heads == 1:
        return mixed
    return layers.reshape(layers.transpose(mixed, [0, 2, 1, 3]), [0, 0, values.shape[-1]])


def _heads(x: Variable, count: int) -> Variable:
    width = x.shape[-1]
    parts = layers.reshape(layers.fc(x, width, 2), [0, 0, count, width // count])
    return layers.transpose(parts, [0, 2, 1, 3])


_checked.check_operands(globals())
