"""Layers that simulate quantization: y = round(x / scale * top) * scale / top.

`top` is 2 ** (bits - 1) - 1, and the gradient passes straight through. The names of the parts are
Paddle's, as state dicts are keyed by them.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from refluid.api.v2.nn import functional as F
from refluid.build.initializers import Constant
from refluid.build.parameters import ParamAttr
from refluid.build.support import repeated
from refluid.build.windows import Size
from refluid.eager.layer import Layer
from refluid.errors import ArgumentError
from refluid.ir import FLOATS, OPERATORS, DTypeLike, Variable, emit, in_dygraph_mode, unique_name

__all__ = [
    "FakeQuantAbsMax",
    "FakeQuantChannelWiseAbsMax",
    "FakeQuantMAOutputScaleLayer",
    "FakeQuantMovingAverageAbsMax",
    "MAOutputScaleLayer",
    "MovingAverageAbsMaxScale",
    "QuantStub",
    "QuantizedConv2D",
    "QuantizedConv2DTranspose",
    "QuantizedLinear",
]

MakeLayer = Callable[[], Layer] | None


class _Scaled(Layer):
    def _statistic(self, name: str, first: float, dtype: DTypeLike, size: int = 1) -> Any:
        attr = ParamAttr(unique_name.generate(name), Constant(first), trainable=False)
        parameter = self.create_parameter([size], attr, dtype)
        parameter.stop_gradient = True
        return parameter


class FakeQuantAbsMax(_Scaled):
    """Rounds with the tensor's largest magnitude as the scale. For a weight, `_scale` keeps that."""

    _operator: ClassVar[str] = "fake_quantize_dequantize_abs_max"

    def __init__(
        self,
        name: str | None = None,
        quant_bits: int = 8,
        dtype: DTypeLike = "float32",
        quant_on_weight: bool = False,
        size: int = 1,
    ) -> None:
        super().__init__()
        self._attrs: dict[str, Any] = {"bit_length": quant_bits}
        key = f"{name or 'quant_dequant'}.scale"
        self._scale = self._statistic(key, 0, dtype, size) if quant_on_weight else None

    def forward(self, input: Variable) -> Variable:
        into = {"OutScale": self._scale}
        return emit(OPERATORS[self._operator], input, into=into, **self._attrs)


class FakeQuantChannelWiseAbsMax(FakeQuantAbsMax):
    """Rounds a weight with a scale for each of its `channel_num` indices along `quant_axis`."""

    _operator = "fake_channel_wise_quantize_dequantize_abs_max"

    def __init__(
        self,
        name: str | None = None,
        channel_num: int | None = None,
        quant_bits: int = 8,
        quant_axis: int = 0,
        dtype: DTypeLike = "float32",
        quant_on_weight: bool = False,
    ) -> None:
        if not (quant_on_weight and channel_num):
            raise ArgumentError(
                "only a weight can have a scale for each channel",
                fix="pass quant_on_weight=True and channel_num",
            )
        super().__init__(name, quant_bits, dtype, True, channel_num)
        self._attrs["quant_axis"] = quant_axis


class _Averaging(_Scaled):
    """In training, scale = accum / state, where each decays by `moving_rate` and gains peak or 1."""

    def __init__(
        self, name: str, moving_rate: float, dtype: DTypeLike, scale: float, sums: float
    ) -> None:
        super().__init__()
        self._moving_rate = moving_rate
        self._scale = self._statistic(f"{name}.scale", scale, dtype)
        self._state = self._statistic(f"{name}.state", sums, dtype)
        self._accum = self._statistic(f"{name}.accum", sums, dtype)

    def _emit(self, operator: str, *inputs: Variable, **attrs: Any) -> Variable:
        into, sums = {"OutScale": self._scale}, []
        if self.training:
            into |= {"OutState": self._state, "OutAccum": self._accum}
            sums = [self._accum, self._state]
        return emit(
            OPERATORS[operator],
            *inputs,
            *sums,
            into=into,
            moving_rate=self._moving_rate,
            is_test=not self.training,
            **attrs,
        )


class FakeQuantMovingAverageAbsMax(_Averaging):
    """Rounds with a moving average of the largest magnitudes as the scale, which `eval` fixes."""

    def __init__(
        self,
        name: str | None = None,
        moving_rate: float = 0.9,
        quant_bits: int = 8,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(name or "quant_dequant", moving_rate, dtype, scale=0.001, sums=1)
        self._quant_bits = quant_bits

    def forward(self, input: Variable) -> Variable:
        operator = "fake_quantize_dequantize_moving_average_abs_max"
        return self._emit(operator, input, self._scale, bit_length=self._quant_bits)


class MovingAverageAbsMaxScale(_Averaging):
    """Passes its input on, and in training keeps a moving average of its largest magnitudes."""

    def __init__(
        self, name: str | None = None, moving_rate: float = 0.9, dtype: DTypeLike = "float32"
    ) -> None:
        super().__init__(name or "outscale", moving_rate, dtype, scale=0, sums=0)

    def forward(self, input: Variable) -> Variable:
        if input.dtype not in FLOATS or (in_dygraph_mode() and not self.training):
            return input
        return self._emit("moving_average_abs_max_scale", input)


QuantStub = MovingAverageAbsMaxScale


def _rounding(
    kind: str, name: str, bits: int, rate: float, channels: tuple[int, int] | None
) -> Layer:
    """`channels` is a weight's count of output channels, and their axis."""
    if kind == "abs_max":
        return FakeQuantAbsMax(name, bits, quant_on_weight=channels is not None)
    if kind == "moving_average_abs_max":
        return FakeQuantMovingAverageAbsMax(name, rate, bits)
    if kind == "channel_wise_abs_max" and channels is not None:
        return FakeQuantChannelWiseAbsMax(
            name, channels[0], bits, channels[1], quant_on_weight=True
        )
    raise ArgumentError(
        f"a Layer's {'input' if channels is None else 'weight'} cannot be quantized by {kind!r}",
        fix="pass 'abs_max' or 'moving_average_abs_max'; for weights, also 'channel_wise_abs_max'",
    )


class QuantizedProduct(Layer):
    """Takes over a layer's weight and bias, and rounds that weight and the input.

    A `*_pre_layer` is the class of a Layer that comes before the rounding, and a `*_quant_layer` that
    of one that takes its place.
    """

    _channel_axis: ClassVar[int]
    _settings: ClassVar[str]  # The layer's attributes that this one takes over too.

    def __init__(
        self,
        layer: Any,
        weight_bits: int = 8,
        activation_bits: int = 8,
        moving_rate: float = 0.9,
        weight_quantize_type: str = "abs_max",
        activation_quantize_type: str = "abs_max",
        weight_pre_layer: MakeLayer = None,
        act_pre_layer: MakeLayer = None,
        weight_quant_layer: MakeLayer = None,
        act_quant_layer: MakeLayer = None,
    ) -> None:
        super().__init__()
        vars(self).update({name: getattr(layer, name) for name in self._settings.split()})
        self.weight, self.bias = layer.weight, layer.bias
        channels = self.weight.shape[self._channel_axis], self._channel_axis
        self._fake_quant_weight = (
            weight_quant_layer()
            if weight_quant_layer
            else _rounding(
                weight_quantize_type, self.weight.name, weight_bits, moving_rate, channels
            )
        )
        self._fake_quant_input = (
            act_quant_layer()
            if act_quant_layer
            else _rounding(
                activation_quantize_type, layer.full_name(), activation_bits, moving_rate, None
            )
        )
        self._act_preprocess = act_pre_layer and act_pre_layer()
        self._weight_preprocess = weight_pre_layer and weight_pre_layer()

    def _operands(self, x: Variable) -> tuple[Variable, Variable, Variable | None]:
        x = self._fake_quant_input(x if self._act_preprocess is None else self._act_preprocess(x))
        weight = (
            self.weight if self._weight_preprocess is None else self._weight_preprocess(self.weight)
        )
        return x, self._fake_quant_weight(weight), self.bias


class QuantizedLinear(QuantizedProduct):
    """A Linear whose input and weight are rounded."""

    _channel_axis, _settings = 1, "name"

    def forward(self, input: Variable) -> Variable:
        return F.linear(*self._operands(input), self.name)


class QuantizedConv2D(QuantizedProduct):
    """A Conv2D whose input and weight are rounded."""

    _channel_axis, _settings = 0, "_stride _padding _padding_mode _dilation _groups _data_format"

    def forward(self, input: Variable) -> Variable:
        (x, weight, bias), padding = self._operands(input), self._padding
        if self._padding_mode != "zeros":
            margins = [size for size in reversed(repeated(padding, 2, "padding")) for _ in range(2)]
            x, padding = F.pad(x, margins, self._padding_mode, 0.0, self._data_format), 0
        window = self._stride, padding, self._dilation, self._groups
        return F.conv2d(x, weight, bias, *window, self._data_format)


class QuantizedConv2DTranspose(QuantizedProduct):
    """A Conv2DTranspose whose input and weight are rounded."""

    _channel_axis, _settings = 1, "_stride _padding output_padding _dilation _groups _data_format"

    def forward(self, input: Variable, output_size: Size | None = None) -> Variable:
        return F.conv2d_transpose(
            *self._operands(input),
            stride=self._stride,
            padding=self._padding,
            output_padding=self.output_padding if output_size is None else 0,
            dilation=self._dilation,
            groups=self._groups,
            output_size=output_size,
            data_format=self._data_format,
        )


class MAOutputScaleLayer(Layer):
    """A layer, with a MovingAverageAbsMaxScale on its result if that is one tensor."""

    def __init__(
        self,
        layer: Layer,
        moving_rate: float = 0.9,
        name: str | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        self._layer = layer
        self._ma_output_scale = MovingAverageAbsMaxScale(
            name or layer.full_name(), moving_rate, dtype
        )

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        result = self._layer(*inputs, **kwargs)
        return self._ma_output_scale(result) if isinstance(result, Variable) else result


class FakeQuantMAOutputScaleLayer(Layer):
    """A layer whose result, if that is one tensor, is rounded by a moving average of its peaks."""

    def __init__(
        self,
        layer: Layer,
        weight_bits: int = 8,
        activation_bits: int = 8,
        moving_rate: float = 0.9,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._layer = layer
        self._fake_quant_output = FakeQuantMovingAverageAbsMax(
            name or layer.full_name(), moving_rate, activation_bits
        )

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        result = self._layer(*inputs, **kwargs)
        return self._fake_quant_output(result) if isinstance(result, Variable) else result
