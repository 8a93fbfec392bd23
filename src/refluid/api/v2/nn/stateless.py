"""Layers without parameters. Each remembers the options of one function, and calls that."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from refluid.api.v2.nn import functional as F
from refluid.api.v2.nn.functional.support import LAYOUTS
from refluid.eager.layer import Layer
from refluid.errors import ArgumentError
from refluid.ir import Variable, emit
from refluid.ops.tensor.reshape import flatten_contiguous_range

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "SELU",
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool3D",
    "AlphaDropout",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "ChannelShuffle",
    "CosineSimilarity",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout2D",
    "Dropout3D",
    "Flatten",
    "Fold",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "Identity",
    "KLDivLoss",
    "L1Loss",
    "LeakyReLU",
    "LocalResponseNorm",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "MarginRankingLoss",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxUnPool2D",
    "Maxout",
    "Mish",
    "NLLLoss",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "PairwiseDistance",
    "PixelShuffle",
    "PixelUnshuffle",
    "ReLU",
    "ReLU6",
    "Sigmoid",
    "Silu",
    "SmoothL1Loss",
    "Softmax",
    "Softplus",
    "Softshrink",
    "Softsign",
    "Swish",
    "Tanh",
    "Tanhshrink",
    "ThresholdedReLU",
    "Unfold",
    "Upsample",
    "UpsamplingBilinear2D",
    "UpsamplingNearest2D",
    "ZeroPad2D",
]


class _Stateless(Layer):
    """An option is kept in the attribute that Paddle has for it, so that scripts may change it."""

    _function: ClassVar[Callable[..., Any]]
    _options: ClassVar[inspect.Signature]
    _attributes: ClassVar[dict[str, str]]
    _trains: ClassVar[bool]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        try:
            given = self._options.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentError(
                f"{type(self).__name__} cannot be made: {error}",
                fix=f"its arguments are {', '.join(self._options.parameters)}",
            ) from None
        given.apply_defaults()
        for option, attribute in self._attributes.items():
            setattr(self, attribute, given.arguments[option])

    def forward(self, *inputs: Any, **named: Any) -> Any:
        options = {option: getattr(self, key) for option, key in self._attributes.items()}
        if self._trains:
            options["training"] = self.training
        return type(self)._function(*inputs, **(options | named))

    def extra_repr(self) -> str:
        return ", ".join(
            f"{option}={value!r}"
            for option, key in self._attributes.items()
            if not isinstance(value := getattr(self, key), Variable | None)
        )


def _layer(
    title: str,
    function: Callable[..., Any],
    inputs: int = 1,
    order: str = "",
    private: bool = False,
    **defaults: Any,
) -> Any:
    """The constructor takes what `function` takes after its inputs, or what `order` lists."""
    known = inspect.signature(function).parameters
    names = order.split() or [name for name in list(known)[inputs:] if name != "training"]
    listed = [
        known[name].replace(default=defaults.get(name, known[name].default)) for name in names
    ]
    keys = {"kernel_size": "ksize"} if "Pool" in title else {}
    members = {
        "__doc__": f"`{function.__name__}` as a layer.",
        "__module__": __name__,
        "_function": function,
        "_options": inspect.Signature(listed),
        "_attributes": {name: "_" * private + keys.get(name, name) for name in names},
        "_trains": "training" in known,
    }
    return type(title, (_Stateless,), members)


def _activation(title: str, function: Callable[..., Any], order: str = "") -> Any:
    return _layer(title, function, order=order, private=True)


def _flatten(input: Variable, start_axis: int = 1, stop_axis: int = -1) -> Variable:
    return emit(flatten_contiguous_range, input, start_axis=start_axis, stop_axis=stop_axis)


def _pad(
    x: Variable,
    padding: Any,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Variable:
    margins = [padding] * (2 * x.ndim - 4) if isinstance(padding, int) else padding
    return F.pad(x, margins, mode, value, data_format, name)


def _upsampling(mode: str, align_corners: bool) -> Callable[..., Variable]:
    def upsample(
        x: Variable,
        size: Any = None,
        scale_factor: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> Variable:
        return F.upsample(x, size, scale_factor, mode, align_corners, 0, data_format, name)

    return upsample


CELU = _activation("CELU", F.celu)
ELU = _activation("ELU", F.elu)
GELU = _activation("GELU", F.gelu)
Hardshrink = _activation("Hardshrink", F.hardshrink)
Hardsigmoid = _activation("Hardsigmoid", F.hardsigmoid, "name")
Hardswish = _activation("Hardswish", F.hardswish)
Hardtanh = _activation("Hardtanh", F.hardtanh)
LeakyReLU = _activation("LeakyReLU", F.leaky_relu)
LogSigmoid = _activation("LogSigmoid", F.log_sigmoid)
LogSoftmax = _activation("LogSoftmax", F.log_softmax, "axis name")
Maxout = _activation("Maxout", F.maxout)
Mish = _activation("Mish", F.mish)
ReLU = _activation("ReLU", F.relu)
ReLU6 = _activation("ReLU6", F.relu6)
SELU = _activation("SELU", F.selu)
Sigmoid = _activation("Sigmoid", F.sigmoid)
Silu = _activation("Silu", F.silu)
Softmax = _activation("Softmax", F.softmax, "axis name")
Softplus = _activation("Softplus", F.softplus)
Softshrink = _activation("Softshrink", F.softshrink)
Softsign = _activation("Softsign", F.softsign)
Swish = _activation("Swish", F.swish)
Tanh = _activation("Tanh", F.tanh)
Tanhshrink = _activation("Tanhshrink", F.tanhshrink)
ThresholdedReLU = _activation("ThresholdedReLU", F.thresholded_relu)

AdaptiveAvgPool1D = _layer("AdaptiveAvgPool1D", F.adaptive_avg_pool1d, 1, "output_size name")
AdaptiveAvgPool2D = _layer("AdaptiveAvgPool2D", F.adaptive_avg_pool2d, private=True)
AdaptiveAvgPool3D = _layer("AdaptiveAvgPool3D", F.adaptive_avg_pool3d, private=True)
AdaptiveMaxPool1D = _layer("AdaptiveMaxPool1D", F.adaptive_max_pool1d)
AdaptiveMaxPool2D = _layer("AdaptiveMaxPool2D", F.adaptive_max_pool2d, private=True)
AdaptiveMaxPool3D = _layer("AdaptiveMaxPool3D", F.adaptive_max_pool3d, private=True)
AvgPool1D = _layer("AvgPool1D", F.avg_pool1d)
AvgPool2D = _layer("AvgPool2D", F.avg_pool2d)
AvgPool3D = _layer("AvgPool3D", F.avg_pool3d)
MaxPool1D = _layer("MaxPool1D", F.max_pool1d)
MaxPool2D = _layer("MaxPool2D", F.max_pool2d)
MaxPool3D = _layer("MaxPool3D", F.max_pool3d)
MaxUnPool2D = _layer("MaxUnPool2D", F.max_unpool2d, 2)

BCELoss = _layer("BCELoss", F.binary_cross_entropy, 2)
BCEWithLogitsLoss = _layer("BCEWithLogitsLoss", F.binary_cross_entropy_with_logits, 2)
CrossEntropyLoss = _layer("CrossEntropyLoss", F.cross_entropy, 2)
CTCLoss = _layer("CTCLoss", F.ctc_loss, 4)
KLDivLoss = _layer("KLDivLoss", F.kl_div, 2)
L1Loss = _layer("L1Loss", F.l1_loss, 2)
MarginRankingLoss = _layer("MarginRankingLoss", F.margin_ranking_loss, 3)
MSELoss = _layer("MSELoss", F.mse_loss, 2)
NLLLoss = _layer("NLLLoss", F.nll_loss, 2, private=True)
SmoothL1Loss = _layer("SmoothL1Loss", F.smooth_l1_loss, 2)
CosineSimilarity = _layer("CosineSimilarity", F.cosine_similarity, 2, private=True)
PairwiseDistance = _layer("PairwiseDistance", F.pairwise_distance, 2)

AlphaDropout = _layer("AlphaDropout", F.alpha_dropout)
Dropout = _layer("Dropout", F.dropout)
Dropout2D = _layer("Dropout2D", F.dropout2d)
Dropout3D = _layer("Dropout3D", F.dropout3d)

Flatten = _layer("Flatten", _flatten)
ChannelShuffle = _layer("ChannelShuffle", F.channel_shuffle, private=True)
Fold = _layer("Fold", F.fold, 1, "output_sizes kernel_sizes dilations paddings strides name")
LocalResponseNorm = _layer("LocalResponseNorm", F.local_response_norm)
Pad1D, Pad2D, Pad3D = (
    _layer(f"Pad{axes}D", _pad, private=True, data_format=first)
    for axes, (first, _) in LAYOUTS.items()
)
PixelShuffle = _layer("PixelShuffle", F.pixel_shuffle, private=True)
PixelUnshuffle = _layer("PixelUnshuffle", F.pixel_unshuffle, private=True)
Unfold = _layer("Unfold", F.unfold, 1, "kernel_sizes dilations paddings strides name")
Upsample = _layer("Upsample", F.upsample)
UpsamplingBilinear2D = _layer("UpsamplingBilinear2D", _upsampling("bilinear", True))
UpsamplingNearest2D = _layer("UpsamplingNearest2D", _upsampling("nearest", False))
ZeroPad2D = _layer("ZeroPad2D", _pad, 1, "padding data_format name", private=True)


class Identity(Layer):
    """Takes the place of a layer that is not wanted, whatever that one's arguments."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input
