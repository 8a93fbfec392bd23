"""Dropout as layers."""

from refluid.api.v2.nn import functional as F
from refluid.api.v2.nn.stateless import Stateless
from refluid.build.windows import Size
from refluid.ir import Variable

__all__ = ["AlphaDropout", "Dropout", "Dropout2D", "Dropout3D"]


class AlphaDropout(Stateless):
    """Dropout for SELU networks: it keeps a mean of 0 and a variance of 1.

    Args:
        p: the probability of dropping.
    """

    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self.p = p
        self.name = name

    def forward(self, input: Variable) -> Variable:
        return F.alpha_dropout(input, self.p, self.training, self.name)


class Dropout(Stateless):
    """In training, zero each value with the probability p.

    Args:
        p: the probability of dropping.
        axis: the axes along which the choice varies, by default all.
        mode: "upscale_in_train" divides the rest by 1 - p. "downscale_in_infer" multiplies by it in
            evaluation.
    """

    def __init__(
        self,
        p: float = 0.5,
        axis: Size | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.p = p
        self.axis = axis
        self.mode = mode
        self.name = name

    def forward(self, input: Variable) -> Variable:
        return F.dropout(input, self.p, self.axis, self.training, self.mode, self.name)


class Dropout2D(Stateless):
    """In training, zero whole channels of each sample, and divide the rest by 1 - p.

    Args:
        p: the probability of dropping.
        data_format: whether the channels come first, as in "NCHW", or last, as in "NHWC".
    """

    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self.p = p
        self.data_format = data_format
        self.name = name

    def forward(self, input: Variable) -> Variable:
        return F.dropout2d(input, self.p, self.training, self.data_format, self.name)


class Dropout3D(Stateless):
    """In training, zero whole channels of each sample, and divide the rest by 1 - p.

    Args:
        p: the probability of dropping.
        data_format: whether the channels come first, as in "NCHW", or last, as in "NHWC".
    """

    def __init__(self, p: float = 0.5, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__()
        self.p = p
        self.data_format = data_format
        self.name = name

    def forward(self, input: Variable) -> Variable:
        return F.dropout3d(input, self.p, self.training, self.data_format, self.name)
