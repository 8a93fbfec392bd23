"""Dropout as layers."""

from refluid.api.v2.nn import functional as F
from refluid.api.v2.nn.stateless import Stateless
from refluid.build.windows import Size
from refluid.ir import Variable

__all__ = ["AlphaDropout", "Dropout", "Dropout2D", "Dropout3D"]


class AlphaDropout(Stateless):
    """`functional.alpha_dropout` as a layer."""

    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self.p = p
        self.name = name

    def forward(self, input: Variable) -> Variable:
        return F.alpha_dropout(input, self.p, self.training, self.name)


class Dropout(Stateless):
    """`functional.dropout` as a layer."""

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
    """`functional.dropout2d` as a layer."""

    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self.p = p
        self.data_format = data_format
        self.name = name

    def forward(self, input: Variable) -> Variable:
        return F.dropout2d(input, self.p, self.training, self.data_format, self.name)


class Dropout3D(Stateless):
    """`functional.dropout3d` as a layer."""

    def __init__(self, p: float = 0.5, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__()
        self.p = p
        self.data_format = data_format
        self.name = name

    def forward(self, input: Variable) -> Variable:
        return F.dropout3d(input, self.p, self.training, self.data_format, self.name)
