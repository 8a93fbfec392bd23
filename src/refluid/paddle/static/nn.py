"""`paddle.static.nn`: the layers of Fluid that Paddle 2 kept, two of them with new parameters."""

from collections.abc import Sequence

from refluid.api.fluid import layers
from refluid.build.parameters import AttrLike
from refluid.ir import Variable
from refluid.paddle._lazy import on_demand

_SEQUENCE_LAYERS = (
    "concat conv enumerate expand expand_as first_step last_step pad pool reshape reverse scatter "
    "slice softmax unpad"
)
__getattr__ = on_demand(
    __name__,
    {
        "refluid.api.fluid.layers": "batch_norm bilinear_tensor_product case cond conv2d conv2d_transpose "
        "conv3d conv3d_transpose create_parameter crf_decoding data_norm group_norm instance_norm "
        "layer_norm multi_box_head nce prelu py_func row_conv spectral_norm switch_case while_loop "
        "StaticRNN " + " ".join(f"sequence_{name}" for name in _SEQUENCE_LAYERS.split()),
        "refluid.paddle.fluid": "embedding",
    },
)


def fc(
    x: Variable | Sequence[Variable],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    activation: str | None = None,
    name: str | None = None,
) -> Variable:
    """`fluid.layers.fc`."""
    return layers.fc(x, size, num_flatten_dims, weight_attr, bias_attr, activation, name=name)


def deform_conv2d(
    x: Variable,
    offset: Variable,
    mask: Variable | None,
    num_filters: int,
    filter_size: int | Sequence[int],
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    deformable_groups: int = 1,
    im2col_step: int = 1,
    weight_attr: AttrLike = None,
    bias_attr: AttrLike = None,
    name: str | None = None,
) -> Variable:
    """`fluid.layers.deformable_conv`, modulated if there is a mask."""
    window = filter_size, stride, padding, dilation
    grouping = groups, deformable_groups, im2col_step
    return layers.deformable_conv(
        x,
        offset,
        mask,
        num_filters,
        *window,
        *grouping,
        weight_attr,
        bias_attr,
        mask is not None,
        name,
    )
