"""Normalization layers."""

import math
from collections.abc import Sequence
from typing import Any

from refluid.api.common.normalization import Affine
from refluid.api.common.scoped import scoped
from refluid.api.fluid import layers
from refluid.build.parameters import AttrLike
from refluid.build.support import Activation, activate
from refluid.errors import ShapeError
from refluid.ir import DTypeLike, Variable, emit
from refluid.ops.nn import normalization

__all__ = [
    "GroupNorm",
    "InstanceNorm",
    "LayerNorm",
]


class LayerNorm(Affine):
    """act((x - mean) / √(variance + epsilon) · scale + shift), over each sample's last axes.

    Args:
        normalized_shape: the sizes of those axes.
        scale, shift: whether each is learned, or left out.
        epsilon: added to the variance.
        param_attr: a ParamAttr for the scale.
        bias_attr: a ParamAttr for the shift.
        act: the name of an activation to apply, such as "relu".
        dtype: the element type.
    """

    @scoped(layers.layer_norm)
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        scale: bool = True,
        shift: bool = True,
        epsilon: float = 1e-05,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        act: Activation = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype)
        sizes = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
        self._normalized_shape, self._epsilon, self._act = list(sizes), epsilon, act
        attrs = param_attr if scale else False, bias_attr if shift else False
        self.weight, self.bias = self._scale_and_shift(math.prod(sizes), *attrs)

    def forward(self, input: Variable) -> Variable:
        sizes = self._normalized_shape
        axis = input.ndim - len(sizes)
        if axis < 0 or any(
            a not in (b, None) for a, b in zip(input.spec.shape[axis:], sizes, strict=True)
        ):
            raise ShapeError(
                f"LayerNorm needs an input whose shape ends in {sizes}, but it is {input.spec}",
                fix="pass the input's last sizes as `normalized_shape`",
            )
        given = input, self.weight, self.bias
        y = emit(normalization.layer_norm, *given, epsilon=self._epsilon, begin_norm_axis=axis)
        return activate(y, self._act)


class GroupNorm(Affine):
    """Normalizes groups of channels. As on Fluid, it has only the parameters whose attr is given."""

    @scoped(layers.group_norm)
    def __init__(
        self,
        channels: int,
        groups: int,
        epsilon: float = 1e-05,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        act: Activation = None,
        data_layout: str = "NCHW",
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype)
        self._attrs: dict[str, Any] = {"groups": groups, "epsilon": epsilon}
        self._act, self._data_layout = act, data_layout
        attrs = param_attr or False, bias_attr or False
        self.weight, self.bias = self._scale_and_shift(channels, *attrs)

    def forward(self, input: Variable) -> Variable:
        given = input, self.weight, self.bias
        y = emit(normalization.group_norm, *given, data_layout=self._data_layout, **self._attrs)
        return activate(y, self._act)


class InstanceNorm(Affine):
    """(x - mean) / √(variance + epsilon) · scale + shift, for each channel of each sample.

    Args:
        num_channels: the number of channels.
        epsilon: added to the variance.
        param_attr: a ParamAttr for the scale.
        bias_attr: a ParamAttr for the shift.
        dtype: the element type.
    """

    def __init__(
        self,
        num_channels: int,
        epsilon: float = 1e-05,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(dtype)
        self._epsilon = epsilon
        self.scale, self.bias = self._scale_and_shift(num_channels, param_attr, bias_attr)

    def forward(self, input: Variable) -> Variable:
        return emit(
            normalization.instance_norm, input, self.scale, self.bias, epsilon=self._epsilon
        )
