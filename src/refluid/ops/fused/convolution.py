"""A convolution with its bias, the shortcut that is added to it, and the relu after."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from refluid.ir import FLOATS, Spec
from refluid.kernels import gates, table
from refluid.kernels.constants import forms_of
from refluid.ops.define import operator
from refluid.ops.nn.convolution import conv2d
from refluid.ops.nn.windows import Algorithm, axes_of, windows


def _prepare(x: Tensor, filter: Tensor, bias: Tensor | None, relu: bool, attrs: Any) -> Any:
    """The compiled form for this shape, and the shape that it gives. None if there is none."""
    strides, paddings, algorithm, dilations, groups = attrs
    bias = filter.new_zeros(len(filter)) if bias is None else bias
    if x.ndim != 4:
        return None
    found = windows(x.shape[2:], filter.shape[2:], strides, paddings, algorithm, dilations)
    axes = axes_of(x, found)
    convolve = table.constant_convolution(x, filter, bias, axes, groups or 1, relu)
    return convolve and (convolve, (len(x), len(filter), *(axis.windows for axis in axes)))


@operator(dtypes=FLOATS, precision="low")
def fused_conv2d_act(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    z: Tensor | None = None,
    *,
    strides: Sequence[int] = (1, 1),
    paddings: Sequence[int] = (0, 0),
    padding_algorithm: Algorithm = "EXPLICIT",
    dilations: Sequence[int] = (1, 1),
    groups: int = 1,
    relu: bool = False,
) -> Tensor:
    forms = forms_of(filter)
    has_constant_bias = bias is None or forms_of(bias) is not None
    if forms is not None and has_constant_bias and gates.takes(x, z) and gates.are_on():
        attrs = strides, paddings, padding_algorithm, dilations, groups
        key, latest = (x.shape, id(bias), relu, attrs), forms.get("latest")
        if latest is None or latest[0] != key:
            latest = forms["latest"] = key, _prepare(x, filter, bias, relu, attrs)
        if latest[1] is not None and (z is None or z.shape == latest[1][1]):
            z = None if z is None else z.contiguous(memory_format=torch.channels_last)
            x = x.contiguous(memory_format=torch.channels_last)
            y: Tensor = latest[1][0](x, z)
            return y
    plain: Tensor = conv2d(
        x,
        filter,
        bias,
        strides=strides,
        paddings=paddings,
        padding_algorithm=padding_algorithm,
        dilations=dilations,
        groups=groups,
    )
    y = plain if z is None else plain + z
    return y.relu_() if relu else y


@fused_conv2d_act.shape_rule
def _fused_shape(
    x: Spec,
    filter: Spec,
    *,
    strides: Sequence[int],
    paddings: Sequence[int],
    padding_algorithm: str,
    dilations: Sequence[int],
    groups: int,
) -> Spec:
    result: Spec = conv2d.rule(
        x,
        filter,
        strides=strides,
        paddings=paddings,
        padding_algorithm=padding_algorithm,
        dilations=dilations,
        groups=groups,
        data_format="NCHW",
    )
    return result
