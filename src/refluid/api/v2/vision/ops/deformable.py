"""Deformable convolution (Dai et al., 2017; Zhu et al., 2018)."""

from refluid.build.initializers import filter_default
from refluid.build.math import elementwise_add
from refluid.build.parameters import AttrLike
from refluid.build.support import repeated
from refluid.build.windows import Size
from refluid.eager import Layer
from refluid.errors import ArgumentError
from refluid.ir import Variable, emit
from refluid.ops.nn import warping

__all__ = ["DeformConv2D", "deform_conv2d"]


def deform_conv2d(
    x: Variable,
    offset: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """A convolution whose taps move: y[p] = Σₖ weight[k] · mask[k, p] · x[p + k + offset[k, p]].

    Args:
        x: [N, C, H, W], read between its pixels bilinearly.
        offset: [N, deformable_groups · taps · 2, out height, out width], a (y, x) for each tap.
        weight: [filters, C / groups, height, width].
        bias: [filters].
        stride, padding, dilation, groups: as in `conv2d`.
        deformable_groups: how many runs of channels have offsets of their own.
        mask: [N, deformable_groups · taps, out height, out width]. By default ones.
    """
    y = emit(
        warping.deformable_conv_v1 if mask is None else warping.deformable_conv,
        *(x, weight, offset, mask),
        strides=repeated(stride, 2, "stride"),
        paddings=repeated(padding, 2, "padding"),
        dilations=repeated(dilation, 2, "dilation"),
        groups=groups,
        deformable_groups=deformable_groups,
        name=name,
    )
    return y if bias is None else elementwise_add(y, bias, 1)


class DeformConv2D(Layer):
    """`deform_conv2d` with learned filters, of [out_channels, in_channels / groups, *kernel_size]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups:
            raise ArgumentError(
                f"DeformConv2D cannot split {in_channels} channels into {groups} groups"
            )
        self._in_channels, self._out_channels = in_channels, out_channels
        self._groups, self._deformable_groups = groups, deformable_groups
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self._kernel_size = repeated(kernel_size, 2, "kernel_size")
        self._stride, self._dilation = (
            repeated(stride, 2, "stride"),
            repeated(dilation, 2, "dilation"),
        )
        self._padding = padding
        self.weight = self.create_parameter(
            [out_channels, in_channels // groups, *self._kernel_size],
            weight_attr,
            default_initializer=filter_default(in_channels, self._kernel_size),
        )
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Variable, offset: Variable, mask: Variable | None = None) -> Variable:
        window = self._stride, self._padding, self._dilation
        groups = self._deformable_groups, self._groups
        return deform_conv2d(x, offset, self.weight, self.bias, *window, *groups, mask)
