"""A temporal shift and the 1x1 convolution after it, without the shifted copy."""

from torch import Tensor

from refluid.ir import FLOATS, Spec
from refluid.kernels import table
from refluid.ops.define import operator
from refluid.ops.nn.convolution import conv2d
from refluid.ops.nn.temporal import shifted_channels, temporal_shift


def _shifted_shape(x: Spec, filter: Spec) -> Spec:
    return x.with_dim(1, filter.shape[0])


@operator(dtypes=FLOATS, shape_rule=_shifted_shape, precision="low")
def fused_shift_conv2d(x: Tensor, filter: Tensor, *, seg_num: int, shift_ratio: float) -> Tensor:
    y = table.shifted_convolution(x, filter, seg_num, *shifted_channels(x.shape[1], shift_ratio))
    if y is None:
        y = conv2d(temporal_shift(x, seg_num=seg_num, shift_ratio=shift_ratio), filter)
    return y
